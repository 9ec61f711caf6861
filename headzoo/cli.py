"""The command line. Results go to stdout; progress, logs and errors go to stderr."""

import inspect
import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from headzoo.api import evaluate, model_columns, run_training
from headzoo.columns import cell_text
from headzoo.errors import UserError, suggestion
from headzoo.folders import load_model
from headzoo.models.config import option_fields
from headzoo.options import Parser, make_settings, train_parser
from headzoo.process import configure_process
from headzoo.recipes import BUNDLED, load_recipe
from headzoo.rows import read_inputs
from headzoo.tables import open_table
from headzoo.tasks import TASKS, task_of

USAGE = f"""\
usage: headzoo train TASK|RECIPE|FILE.yaml [--train_file F] [--test_file F] [--output_dir D] [options]
       headzoo evaluate MODEL --test_file F
       headzoo predict MODEL (--input_file F | --text T [T ...]) [--top_k K]

tasks:   {", ".join(TASKS)}
recipes: {", ".join(name for name in BUNDLED if name not in TASKS)}

`headzoo train TASK --help` lists a task's options; `evaluate` and `predict` take --help too."""


def main(argv: Sequence[str] | None = None) -> int:
    command, *words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help") or (command, words) in (("train", ["-h"]), ("train", ["--help"])):
        print(USAGE)
        return 0
    try:
        if command not in COMMANDS:
            raise UserError(f"unknown command {command}.{suggestion(command, COMMANDS)} See headzoo --help.")
        configure_process()
        COMMANDS[command](words)
        sys.stdout.flush()
    except UserError as error:
        print(f"headzoo: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough; keep the flush at exit from failing too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _train(words: list[str]) -> None:
    if not words or words[0].startswith("-"):
        raise UserError(f"train needs a task or recipe first: {', '.join(BUNDLED)} or a .yaml file")
    task, recipe = load_recipe(words[0])
    _, scores = run_training(make_settings(task, recipe, train_parser(task).parse_words(words[1:])), {})
    if scores is not None:
        _print(scores)


def _evaluate(words: list[str]) -> None:
    parser = _model_parser("evaluate", "Print a model's scores on labelled rows, as one JSON object.")
    parser.add_argument("--test_file", "--test-file", required=True, metavar="F", help="Labelled rows.")
    columns = {item.name: item for task in TASKS.values() for item in option_fields(task.columns_class)}
    parser.add_fields("column options (default: as in training)", list(columns.values()))
    options = parser.parse_words(words)
    _print(evaluate(options.pop("model"), options.pop("test_file"), **options))


def _predict(words: list[str]) -> None:
    parser = _model_parser("predict", "Print one JSON line for each input, in order.")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--input_file", "--input-file", metavar="F", help="Rows to predict; they need no labels.")
    source.add_argument("--text", nargs="+", action="extend", type=cell_text, metavar="T", help="Texts to predict.")
    parser.add_argument("--text_columns", "--text-columns", nargs="+", metavar="C", help="Default: as in training.")
    parser.add_argument("--top_k", "--top-k", type=int, metavar="K", help="Add the K likeliest answers.")
    options = parser.parse_words(words)
    if options.get("top_k", 1) < 1:
        raise UserError("--top_k must be at least 1")
    texts, file = options.pop("text", None), options.pop("input_file", None)
    columns = {"text_columns": options.pop("text_columns")} if "text_columns" in options else {}
    if columns and texts:
        raise UserError("--text_columns does not apply with --text")
    table = None if texts else open_table(file, file)
    model = load_model(options.pop("model"))
    task = task_of(model)
    for name in options.keys() - inspect.signature(model.postprocess).parameters:
        raise UserError(f"--{name} does not apply to a {task.name} model")
    inputs = texts if table is None else read_inputs(task, table, model_columns(model, columns))
    for prediction in model.iter_predictions(inputs, **options):
        _print(prediction)


def _model_parser(command: str, description: str) -> Parser:
    parser = Parser(f"headzoo {command}", description)
    parser.add_argument("model", metavar="MODEL", help="A trained model: its folder or its Hub id.")
    return parser


def _print(result: dict[str, Any]) -> None:
    print(json.dumps(result, ensure_ascii=(sys.stdout.encoding or "").lower() != "utf-8"))


COMMANDS: dict[str, Callable[[list[str]], None]] = {"train": _train, "evaluate": _evaluate, "predict": _predict}
