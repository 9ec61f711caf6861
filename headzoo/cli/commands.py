"""Each command's flags, and what it calls. What needs torch is imported only once the flags have been checked."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from headzoo.cli.predicting import evaluate, model_parser, predict
from headzoo.cli.process import configure_process
from headzoo.data.output import write_json_lines
from headzoo.errors import UserError
from headzoo.folders.claiming import claimed
from headzoo.folders.hub import check_access, push_folder
from headzoo.folders.stored import stored_spec
from headzoo.hub_configs import BUNDLED
from headzoo.planning.facts import row_facts
from headzoo.planning.folding import folded
from headzoo.process import is_first_process
from headzoo.search.space import Variants
from headzoo.settings.flags import Parser, flags_of
from headzoo.settings.options import DataOptions, ExportOptions
from headzoo.settings.recipes import load_recipe
from headzoo.settings.run_settings import Settings, make_settings, stored_columns, train_parser
from headzoo.splits.loading import load_splits
from headzoo.splits.writing import write_splits
from headzoo.tasks import task_of
from headzoo.tasks.base import Task
from headzoo.training.runs import run_training

ON_ALL_PROCESSES = ("train", "evaluate", "predict")
LAUNCH_SECONDS = 3  # of a time limit, for what comes before a command and after it, such as the launcher


def run(command: str, words: list[str]) -> None:
    configure_process()
    if command in ON_ALL_PROCESSES or is_first_process():
        result = HANDLERS[command](words)
        write_json_lines(sys.stdout, [] if result is None else [result])


def _recipe(command: str, words: list[str]) -> tuple[Task, dict[str, Any], Parser]:
    if not words or words[0].startswith("-"):
        raise UserError(f"{command} needs a task or recipe first: {', '.join(BUNDLED)} or a .yaml file")
    task, recipe = load_recipe(words[0])
    return task, recipe, train_parser(task, with_help="--help" in words or "-h" in words)


def _settings(command: str, words: list[str]) -> Settings:
    task, recipe, parser = _recipe(command, words)
    return make_settings(task, recipe, parser.parse_words(words[1:]))


def _train(words: list[str]) -> dict[str, Any] | None:
    started = time.monotonic() - LAUNCH_SECONDS
    return run_training(_settings("train", words), {}, started)[1]


def _plan(words: list[str]) -> dict[str, Any]:
    started = time.monotonic() - LAUNCH_SECONDS
    settings = _settings("plan", words)
    splits = folded(settings, load_splits(settings, {}))
    rows = row_facts(settings, splits)
    from headzoo.training.previewing import preview

    return preview(splits.settled(settings), rows, time.monotonic() - started)


def _variants(command: str, words: list[str], **own: dict[str, Any]) -> tuple[Variants, list[Any]]:
    """`own` has the command's flags beyond those of `train`; their values are returned in order."""
    task, recipe, parser = _recipe(command, words)
    parser.add_flag("vary", nargs="+", action="extend", default=[], metavar="NAME=VALUES", help="A,B,C or LOW..HIGH.")
    for name, settings in own.items():
        parser.add_flag(name, **settings)
    flags = parser.parse_words(words[1:])
    vary, *values = (flags.pop(name) for name in ("vary", *own))
    for name in flags.keys() & {"push_to_hub", "resume_from_checkpoint", *["output_dir"] * (command == "compare")}:
        raise UserError(f"--{name} does not apply: {command} saves no model")
    return Variants.parse(task, recipe, flags, vary), values


def _compare(words: list[str]) -> None:
    metrics = {"nargs": "+", "default": [], "metavar": "M", "help": "Keys of `evaluate` (default: the main one)."}
    variants, [names] = _variants("compare", words, metrics=metrics)
    splits = load_splits(variants.settings(), {})
    from headzoo.search.compare import compare

    write_json_lines(sys.stdout, compare(variants, splits, names))


def _sweep(words: list[str]) -> dict[str, Any]:
    variants, [search, trials, spread] = _variants(
        "sweep",
        words,
        search={"choices": ("grid", "random", "tpe"), "default": "tpe", "help": "Default: tpe."},
        trials={"type": int, "default": 20, "help": "For random and tpe. Default: 20."},
        spread={"type": float, "default": 0.15, "help": "For random: as a share of a range. Default: 0.15."},
    )
    if trials < 1 or not spread > 0:
        raise UserError("--trials and --spread must be above 0")
    folder = Path(variants.settings().run.output_dir or f"outputs/{variants.task.name}-sweep").expanduser()
    with claimed(folder, overwrite=True):  # the sweep looks at what is there
        splits = load_splits(variants.settings(), {}, with_test=False)
        from headzoo.search.sweep import sweep

        return sweep(variants, splits, folder, search, trials, spread)


def _push(words: list[str]) -> dict[str, str]:
    parser = model_parser("push", "Upload a model folder: its weights, config, tokenizer, code and card.")
    parser.add_argument("repo", nargs="?", metavar="ID", help="The same as --hub_model_id.")
    parser.add_flags("options", [flag for name, flag in flags_of(DataOptions).items() if name.startswith("hub_")])
    options = parser.parse_words(words)
    folder, repo = Path(options.pop("model")).expanduser(), options.pop("repo", None)
    settings = DataOptions(**{"hub_model_id": repo} | options)
    check_access(folder, settings)
    return {"url": push_folder(folder, settings)}


def _export(words: list[str]) -> dict[str, Any]:
    parser = _saving_parser("export", "Save a model whose encoder runs on ONNX Runtime, if it agrees with its source.")
    parser.add_flags("options of the export", flags_of(ExportOptions).values())
    options = parser.parse_words(words)
    model, folder, overwrite = (options.pop(name) for name in ("model", "output_dir", "overwrite_output_dir"))
    (chosen := ExportOptions(**options)).check()
    from headzoo.export.exporting import export

    return export(model, folder, chosen, overwrite)


def _extend(words: list[str]) -> dict[str, int]:
    parser = _saving_parser("extend", "Save a model that knows its labels by name with more of them, without training.")
    parser.add_flag("taxonomy_file", required=True, metavar="F", help="The labels to add.")
    options = parser.parse_words(words)
    with claimed(options["output_dir"], overwrite=options["overwrite_output_dir"]):
        task = task_of(spec := stored_spec(options["model"]))
        described = task.labels.read_more_labels(options["taxonomy_file"], stored_columns(task, spec.columns, {}))
        from headzoo.folders.model_folder import load_model, replacing, save_with_card

        model: Any = load_model(options["model"], "cpu")
        model.add_labels(described, {path: text for path, text in described.items() if text})
        with replacing(options["output_dir"]) as staging:
            save_with_card(model, staging)
    return {"added": len(model.label_names()) - len(spec.label_names()), "labels": len(model.label_names())}


def _saving_parser(command: str, description: str) -> Parser:
    parser = model_parser(command, description)
    parser.add_flag("output_dir", required=True, metavar="D", type=lambda name: Path(name).expanduser())
    parser.add_flag("overwrite_output_dir", action="store_true", default=False)
    return parser


HANDLERS: dict[str, Callable[[list[str]], Any]] = {
    "train": _train,
    "plan": _plan,
    "evaluate": evaluate,
    "predict": predict,
    "compare": _compare,
    "sweep": _sweep,
    "push": _push,
    "export": _export,
    "split": lambda words: write_splits(_settings("split", words)),
    "extend": _extend,
}
