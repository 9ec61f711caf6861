"""Each command's flags, and what it calls."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import Field
from pathlib import Path
from typing import Any

from headzoo.api import evaluate, model_columns
from headzoo.data.columns import cell_text
from headzoo.data.files import file_type
from headzoo.data.output import utf8_stdout, write_predictions, writing
from headzoo.errors import UserError
from headzoo.export.exporting import ExportOptions, export
from headzoo.folders.hub import check_access, push_folder
from headzoo.folders.model_folder import claimed, load_model, replacing, save_with_card
from headzoo.hub_configs import BUNDLED
from headzoo.models.config import check_options, option_fields
from headzoo.process import configure_process, is_first_process
from headzoo.ranks import shared_model
from headzoo.search.compare import compare
from headzoo.search.space import Variants
from headzoo.settings.options import DataOptions, Parser, Settings, make_settings, train_parser
from headzoo.settings.recipes import load_recipe
from headzoo.splits.writing import write_splits
from headzoo.tasks import TASKS, task_of
from headzoo.tasks.base import PredictOptions, Task
from headzoo.training.runs import run_training

INPUT_COLUMN_OPTIONS = ("text_columns", "column_names", "backslash_escapes")
ON_ALL_PROCESSES = ("train", "evaluate", "predict")
DEVICE_HELP = "Such as cpu, cuda or cuda:1 (default: the GPU, if there is one)."
FILES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "F"}


def run(command: str, words: list[str]) -> None:
    configure_process()
    if command in ON_ALL_PROCESSES or is_first_process():
        result = HANDLERS[command](words)
        write_predictions(sys.stdout, [] if result is None else [result], as_csv=False)


def _recipe(command: str, words: list[str]) -> tuple[Task[Any], dict[str, Any]]:
    if not words or words[0].startswith("-"):
        raise UserError(f"{command} needs a task or recipe first: {', '.join(BUNDLED)} or a .yaml file")
    return load_recipe(words[0])


def _settings(command: str, words: list[str]) -> Settings:
    task, recipe = _recipe(command, words)
    return make_settings(task, recipe, train_parser(task).parse_words(words[1:]))


def _variants(command: str, words: list[str], **own: dict[str, Any]) -> tuple[Variants, list[Any]]:
    """`own` has the command's flags beyond those of `train`; their values are returned in order."""
    task, recipe = _recipe(command, words)
    parser = train_parser(task)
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
    write_predictions(sys.stdout, compare(variants, names), as_csv=False)


def _sweep(words: list[str]) -> dict[str, Any]:
    from headzoo.search.sweep import sweep  # Optuna is an extra

    variants, [search, trials, spread] = _variants(
        "sweep",
        words,
        search={"choices": ("grid", "random", "tpe"), "default": "tpe", "help": "Default: tpe."},
        trials={"type": int, "default": 20, "help": "For random and tpe. Default: 20."},
        spread={"type": float, "default": 0.15, "help": "For random: as a share of a range. Default: 0.15."},
    )
    if trials < 1 or not spread > 0:
        raise UserError("--trials and --spread must be above 0")
    return sweep(variants, search, trials, spread)


def _evaluate(words: list[str]) -> dict[str, float] | None:
    parser = _model_parser("evaluate", "Print a model's scores on labelled rows, as one JSON object.")
    parser.add_flag("test_file", required=True, help="Labelled rows.", **FILES)
    parser.add_flag("report", metavar="F", help="Also write a page of details, which quotes some rows.")
    parser.add_flag("device", metavar="D", default=None, help=DEVICE_HELP)
    parser.add_fields("abstaining", option_fields(PredictOptions))
    columns = [item for item in _of_any_task("columns_class") if not item.name.endswith("_file")]
    parser.add_fields("column options (default: as in training)", columns)
    options = parser.parse_words(words)
    with shared_model(options.pop("model"), options.pop("device")) as model:
        return None if model is None else evaluate(model, options.pop("test_file"), **options)


def _predict(words: list[str]) -> None:
    parser = _model_parser("predict", "Print one JSON line for each input, in order.")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--input_file", "--input-file", help="Rows, or one text a line; - for stdin.", **FILES)
    source.add_argument("--text", nargs="+", action="extend", type=cell_text, metavar="T", help="Texts to predict.")
    parser.add_flag("keep_columns", nargs="+", metavar="C", help="Copy these columns, such as an id, to the output.")
    parser.add_flag("output_file", type=lambda name: Path(name).expanduser(), metavar="F", help="In place of stdout.")
    parser.add_flag("output_format", choices=("jsonl", "csv"), help="Default: csv for a file so named, else jsonl.")
    parser.add_flag("overwrite_output_file", action="store_true")
    parser.add_flag("device", metavar="D", default=None, help=DEVICE_HELP)
    column_fields = [item for item in _of_any_task("columns_class") if item.name in INPUT_COLUMN_OPTIONS]
    parser.add_fields("column options (default: as in training)", column_fields)
    parser.add_fields("options of some tasks", _of_any_task("predict_options"))
    options = parser.parse_words(words)
    texts, files, output = options.pop("text", None), options.pop("input_file", []), options.pop("output_file", None)
    if texts and (unused := options.keys() & {*INPUT_COLUMN_OPTIONS, "keep_columns"}):
        raise UserError(f"--{min(unused)} does not apply with --text")
    keep = options.pop("keep_columns", [])
    columns = {name: options.pop(name) for name in INPUT_COLUMN_OPTIONS if name in options}
    as_csv = options.pop("output_format", output and file_type(output)[1:]) == "csv"
    if options.get("conll") and (as_csv or keep or "min_precision" in options):
        raise UserError("--conll has columns of its own: it does not go with CSV, --keep_columns or --min_precision")
    if output and output.suffix.lower() in (".gz", ".xlsx", ".parquet", ".tsv"):
        raise UserError(f"cannot write {output}: the formats are JSON Lines and CSV")
    overwrite = options.pop("overwrite_output_file", False)

    with ExitStack() as stack:
        stream = sys.stdout
        if output and is_first_process():
            stream = stack.enter_context(writing(output, as_csv))
            if output.exists() and not overwrite:
                raise UserError(
                    f"{output} already exists. Choose another --output_file, or add --overwrite_output_file."
                )
        elif as_csv or options.get("conll"):
            utf8_stdout()
        model = stack.enter_context(shared_model(options.pop("model"), options.pop("device")))
        if model is None:
            return
        task = task_of(model)
        for name in options.keys() - {item.name for item in option_fields(task.predict_options)}:
            raise UserError(f"--{name} does not apply to a {task.name} model")
        files = stack.enter_context(_with_stdin(files))
        check_options(task.predict_options(**options))
        if texts:
            predictions = task.predict_texts(model, texts, **options)
        else:
            predictions = task.predict_files(model, files, model_columns(model, columns), keep, **options)
        write_predictions(stream, predictions, as_csv, model.may_truncate)


@contextmanager
def _with_stdin(files: list[str]) -> Iterator[list[str]]:
    """A pipe is copied to a file, since readers go over their input more than once. A model's refusals become ours."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "stdin")
        if pipes := [file for file in files if file == "-" or Path(file).is_fifo() or file == "/dev/stdin"]:
            with copy.open("wb") as target:
                for pipe in pipes:
                    with nullcontext(sys.stdin.buffer) if pipe == "-" else Path(pipe).open("rb") as source:
                        shutil.copyfileobj(source, target)
        try:
            yield [str(copy) if file in pipes else file for file in files if file not in pipes[1:]]
        except ValueError as error:
            raise UserError(str(error).replace(str(copy), "stdin")) from error


def _push(words: list[str]) -> dict[str, str]:
    parser = _model_parser("push", "Upload a model folder: its weights, config, tokenizer, code and card.")
    parser.add_argument("repo", nargs="?", metavar="ID", help="The same as --hub_model_id.")
    parser.add_fields("options", [item for item in option_fields(DataOptions) if item.name.startswith("hub_")])
    options = parser.parse_words(words)
    folder, repo = Path(options.pop("model")).expanduser(), options.pop("repo", None)
    settings = DataOptions(**{"hub_model_id": repo} | options)
    check_access(folder, settings)
    return {"url": push_folder(folder, settings)}


def _export(words: list[str]) -> dict[str, Any]:
    parser = _saving_parser("export", "Save a model whose encoder runs on ONNX Runtime, if it agrees with its source.")
    parser.add_fields("options of the export", option_fields(ExportOptions))
    options = parser.parse_words(words)
    model, folder, overwrite = (options.pop(name) for name in ("model", "output_dir", "overwrite_output_dir"))
    return export(model, folder, ExportOptions(**options), overwrite)


def _extend(words: list[str]) -> dict[str, int]:
    parser = _saving_parser("extend", "Save a retrieval model with more labels, without training.")
    parser.add_flag("taxonomy_file", required=True, metavar="F", help="The labels to add.")
    options = parser.parse_words(words)
    with claimed(options["output_dir"], overwrite=options["overwrite_output_dir"]):
        model = load_model(options["model"], "cpu")
        counts = task_of(model).add_labels(model, options["taxonomy_file"], model_columns(model, {}))
        with replacing(options["output_dir"]) as staging:
            save_with_card(model, staging)
    return counts


def _of_any_task(attribute: str) -> list[Field[Any]]:
    items = (item for task in TASKS.values() for item in option_fields(getattr(task, attribute)))
    return list({item.name: item for item in items}.values())


def _model_parser(command: str, description: str) -> Parser:
    parser = Parser(f"headzoo {command}", description)
    parser.add_argument("model", metavar="MODEL", help="A trained model: its folder or its Hub id.")
    return parser


def _saving_parser(command: str, description: str) -> Parser:
    parser = _model_parser(command, description)
    parser.add_flag("output_dir", required=True, metavar="D", type=lambda name: Path(name).expanduser())
    parser.add_flag("overwrite_output_dir", action="store_true", default=False)
    return parser


HANDLERS: dict[str, Callable[[list[str]], Any]] = {
    "train": lambda words: run_training(_settings("train", words), {})[1],
    "evaluate": _evaluate,
    "predict": _predict,
    "compare": _compare,
    "sweep": _sweep,
    "push": _push,
    "export": _export,
    "split": lambda words: write_splits(_settings("split", words)),
    "extend": _extend,
}
