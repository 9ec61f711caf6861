"""The command line. Results go to stdout; progress, logs and errors go to stderr."""

import os
import sys
from collections.abc import Sequence

from headzoo.errors import UserError, first_line, suggestion
from headzoo.hub_configs import BUNDLED

COMMANDS = {
    "train": "TASK|RECIPE|FILE.yaml [--train_file F ...] [--test_file F ...] [--output_dir D] [options]",
    "plan": "TASK|RECIPE|FILE.yaml [options of train]",
    "evaluate": "MODEL --test_file F ... [--report F] [--min_precision P] [--device D]",
    "predict": "MODEL (--input_file F ... | --text T ...) [--keep_columns C ...] [--output_file F] [--device D]",
    "compare": "TASK|RECIPE|FILE.yaml --vary NAME=A,B ... [options of train]",
    "sweep": "TASK|RECIPE|FILE.yaml --vary NAME=LOW..HIGH ... [--search grid|random|tpe] [options of train]",
    "push": "FOLDER --hub_model_id ID",
    "export": "MODEL --output_dir D [--int8] [--test_file F] [--layers N --train_file F]",
    "split": "TASK|RECIPE|FILE.yaml --train_file F --output_dir D [options of train]",
    "extend": "MODEL --taxonomy_file F --output_dir D",
}
USAGE = "\n".join(
    [
        "usage: " + "\n       ".join(f"headzoo {command} {words}" for command, words in COMMANDS.items()),
        f"\ntasks and recipes: {', '.join(BUNDLED)}",
        "\n`headzoo train TASK --help` lists a task's options; the other commands take --help too.",
    ]
)


def main(argv: Sequence[str] | None = None) -> int:
    command, *words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help") or (
        command in ("train", "plan", "split", "compare", "sweep") and words in (["-h"], ["--help"])
    ):
        print(USAGE)
        return 0
    try:
        if command not in COMMANDS:
            raise UserError(f"unknown command {command}.{suggestion(command, COMMANDS)} See headzoo --help.")
        from headzoo.cli.commands import run  # the usage above needs none of its imports

        run(command, words)
        sys.stdout.flush()
    except UserError as error:
        print(f"headzoo: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        return 141
    except OSError as error:  # such as a full disk under stdout
        print(f"headzoo: {first_line(error)}", file=sys.stderr)
        return 2
    finally:
        _flush_or_drop_stdout()
    return 0


def _flush_or_drop_stdout() -> None:
    """Python flushes again at exit, and would print that failure too."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
