"""The command line. Results go to stdout; progress, logs and errors go to stderr."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import Field
from pathlib import Path
from typing import Any

from headzoo.api import evaluate, model_columns, run_training
from headzoo.columns import cell_text
from headzoo.errors import UserError, suggestion
from headzoo.folders import check_output_dir, load_model, save_folder
from headzoo.models.config import check_options, option_fields
from headzoo.options import Parser, Settings, make_settings, train_parser
from headzoo.process import configure_process
from headzoo.recipes import BUNDLED, load_recipe
from headzoo.tasks import TASKS, task_of
from headzoo.writing import write_splits

INPUT_COLUMN_OPTIONS = ("text_columns", "column_names", "backslash_escapes")
USAGE = f"""\
usage: headzoo train TASK|RECIPE|FILE.yaml [--train_file F] [--test_file F] [--output_dir D] [options]
       headzoo evaluate MODEL --test_file F
       headzoo predict MODEL (--input_file F | --text T [T ...]) [--top_k K]
       headzoo split TASK|RECIPE|FILE.yaml --train_file F --output_dir D [options of train]
       headzoo extend MODEL --taxonomy_file F --output_dir D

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


def _settings(command: str, words: list[str]) -> Settings:
    if not words or words[0].startswith("-"):
        raise UserError(f"{command} needs a task or recipe first: {', '.join(BUNDLED)} or a .yaml file")
    task, recipe = load_recipe(words[0])
    return make_settings(task, recipe, train_parser(task).parse_words(words[1:]))


def _train(words: list[str]) -> None:
    _, scores = run_training(_settings("train", words), {})
    if scores is not None:
        _print(scores)


def _split(words: list[str]) -> None:
    _print(write_splits(_settings("split", words)))


def _evaluate(words: list[str]) -> None:
    parser = _model_parser("evaluate", "Print a model's scores on labelled rows, as one JSON object.")
    parser.add_argument("--test_file", "--test-file", required=True, metavar="F", help="Labelled rows.")
    columns = [item for item in _of_any_task("columns_class") if not item.name.endswith("_file")]
    parser.add_fields("column options (default: as in training)", columns)
    options = parser.parse_words(words)
    _print(evaluate(options.pop("model"), options.pop("test_file"), **options))


def _predict(words: list[str]) -> None:
    parser = _model_parser("predict", "Print one JSON line for each input, in order.")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--input_file", "--input-file", metavar="F", help="Rows to predict; they need no labels.")
    source.add_argument("--text", nargs="+", action="extend", type=cell_text, metavar="T", help="Texts to predict.")
    column_fields = [item for item in _of_any_task("columns_class") if item.name in INPUT_COLUMN_OPTIONS]
    parser.add_fields("column options (default: as in training)", column_fields)
    parser.add_fields("options of some tasks", _of_any_task("predict_options"))
    options = parser.parse_words(words)
    texts, file = options.pop("text", None), options.pop("input_file", None)
    columns = {name: options.pop(name) for name in INPUT_COLUMN_OPTIONS if name in options}
    if columns and texts:
        raise UserError(f"--{min(columns)} does not apply with --text")
    model = load_model(options.pop("model"))
    task = task_of(model)
    for name in options.keys() - {item.name for item in option_fields(task.predict_options)}:
        raise UserError(f"--{name} does not apply to a {task.name} model")
    try:
        check_options(task.predict_options(**options))
        if texts:
            predictions = task.predict_texts(model, texts, **options)
        else:
            predictions = task.predict_file(model, file, model_columns(model, columns), **options)
        for prediction in predictions:
            _print(prediction)
    except ValueError as error:  # how a model refuses an input or an option
        raise UserError(str(error)) from error


def _extend(words: list[str]) -> None:
    parser = _model_parser("extend", "Save a retrieval model with more labels, without training.")
    parser.add_argument("--taxonomy_file", "--taxonomy-file", required=True, metavar="F", help="The labels to add.")
    parser.add_argument("--output_dir", "--output-dir", required=True, metavar="D", type=Path)
    parser.add_argument("--overwrite_output_dir", "--overwrite-output-dir", action="store_true", default=False)
    options = parser.parse_words(words)
    folder = options["output_dir"].expanduser()
    check_output_dir(folder, overwrite=options["overwrite_output_dir"], resume=False)
    model = load_model(options["model"])
    counts = task_of(model).add_labels(model, options["taxonomy_file"], model_columns(model, {}))
    save_folder(model, folder, {})
    _print(counts)


def _of_any_task(attribute: str) -> list[Field[Any]]:
    items = (item for task in TASKS.values() for item in option_fields(getattr(task, attribute)))
    return list({item.name: item for item in items}.values())


def _model_parser(command: str, description: str) -> Parser:
    parser = Parser(f"headzoo {command}", description)
    parser.add_argument("model", metavar="MODEL", help="A trained model: its folder or its Hub id.")
    return parser


def _print(result: dict[str, Any] | str) -> None:
    escaped = (sys.stdout.encoding or "").lower() != "utf-8"
    print(result if isinstance(result, str) else json.dumps(result, ensure_ascii=escaped))


COMMANDS: dict[str, Callable[[list[str]], None]] = {
    "train": _train,
    "evaluate": _evaluate,
    "predict": _predict,
    "split": _split,
    "extend": _extend,
}
