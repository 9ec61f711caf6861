"""The commands that run a trained model: `evaluate` and `predict`."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import chain, islice, repeat, tee
from pathlib import Path
from typing import Any, TextIO

from headzoo.data.columns import cell_text
from headzoo.data.files import file_type
from headzoo.data.output import utf8_stdout, write_csv, write_json_lines, writing
from headzoo.data.tables import Row
from headzoo.errors import UserError, as_user_error
from headzoo.evaluation.evaluating import evaluate_table
from headzoo.folders.stored import stored_spec
from headzoo.models.runtime.lengths import CHUNK_ROWS
from headzoo.models.runtime.predictions import Input
from headzoo.models.runtime.predictor import PredictOptions, Predictor
from headzoo.models.specs.base import ModelSpec
from headzoo.models.specs.options import check_options
from headzoo.process import process_count
from headzoo.settings.flags import Parser, flags_of
from headzoo.settings.run_settings import stored_columns
from headzoo.tasks import TASKS, task_of
from headzoo.tasks.base import Printer

COLUMN_FLAGS = flags_of(*(task.reader.columns_class for task in TASKS.values()))
INPUT_COLUMN_OPTIONS = ("text_columns", "column_names", "backslash_escapes", "encoding")
FILES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "F"}
Load = Callable[[], Predictor[Any, Any]]


def model_parser(command: str, description: str) -> Parser:
    parser = Parser(f"headzoo {command}", description)
    parser.add_argument("model", metavar="MODEL", help="A trained model: its folder or its Hub id.")
    return parser


def _running_parser(command: str, description: str) -> Parser:
    parser = model_parser(command, description)
    where = "Such as cpu, cuda or cuda:1 (default: the GPU, if there is one)."
    parser.add_flag("device", metavar="D", default=None, help=where)
    return parser


@contextmanager
def _model(name: str, device: str | None) -> Iterator[Load | None]:
    """A function that gives the predictor. Under a launcher, the other processes only help the first, and get None."""

    def load() -> Predictor[Any, Any]:
        from headzoo.folders.model_folder import load_model  # torch waits until the flags and the rows are checked

        return load_model(name, device).predictor()

    if process_count() == 1:
        yield load
        return
    from headzoo.ranks import shared_predictor

    with shared_predictor(name, device) as predictor:
        yield None if predictor is None else lambda: predictor


def evaluate(words: list[str]) -> dict[str, float] | None:
    parser = _running_parser("evaluate", "Print a model's scores on labelled rows, as one JSON object.")
    parser.add_flag("test_file", required=True, help="Labelled rows.", **FILES)
    parser.add_flag("report", metavar="F", help="Also write a page of details, which quotes some rows.")
    parser.add_flags("abstaining", flags_of(PredictOptions).values())
    columns = [flag for name, flag in COLUMN_FLAGS.items() if not name.endswith("_file")]
    parser.add_flags("column options (default: as in training)", columns)
    options = parser.parse_words(words)
    name, device, files = (options.pop(key) for key in ("model", "device", "test_file"))
    min_precision, report = (options.pop(key, None) for key in ("min_precision", "report"))
    spec = stored_spec(name)
    with _model(name, device) as load:
        return None if load is None else evaluate_table(spec, load, files, min_precision, report, options)


def _predict_parser() -> Parser:
    parser = _running_parser("predict", "Print one JSON line for each input, in order.")
    source = parser.add_mutually_exclusive_group(required=True)
    parser.add_flag("input_file", source, help="Rows, or one text a line; - for stdin.", **FILES)
    parser.add_flag("text", source, nargs="+", action="extend", type=cell_text, metavar="T", help="Texts to predict.")
    parser.add_flag("keep_columns", nargs="+", metavar="C", help="Copy these columns, such as an id, to the output.")
    parser.add_flag("output_file", type=lambda name: Path(name).expanduser(), metavar="F", help="In place of stdout.")
    parser.add_flag("output_format", choices=("jsonl", "csv"), help="Default: csv for a file so named, else jsonl.")
    parser.add_flag("overwrite_output_file", action="store_true")
    parser.add_flags("column options (default: as in training)", map(COLUMN_FLAGS.__getitem__, INPUT_COLUMN_OPTIONS))
    owners = (owner for task in TASKS.values() for owner in (task.predict_options, task.printer_class))
    parser.add_flags("options of some tasks", flags_of(*owners).values())
    return parser


def predict(words: list[str]) -> None:
    options = _predict_parser().parse_words(words)
    name, device = options.pop("model"), options.pop("device")
    texts, files, output = options.pop("text", None), options.pop("input_file", []), options.pop("output_file", None)
    if texts and (unused := options.keys() & {*INPUT_COLUMN_OPTIONS, "keep_columns"}):
        raise UserError(f"--{min(unused)} does not apply with --text")
    keep = options.pop("keep_columns", [])
    columns = {name: options.pop(name) for name in INPUT_COLUMN_OPTIONS if name in options}
    as_csv = options.pop("output_format", output and file_type(output)[1:]) == "csv"
    if output and output.suffix.lower() in (".gz", ".xlsx", ".parquet", ".tsv"):
        raise UserError(f"cannot write {output}: the formats are JSON Lines and CSV")
    overwrite = options.pop("overwrite_output_file", False)
    spec = stored_spec(name)
    printer, keywords = _task_options(spec, options, has_columns=as_csv or bool(keep))

    with ExitStack() as stack:
        if (load := stack.enter_context(_model(name, device))) is None:
            return
        stream = stack.enter_context(writing(output, as_csv)) if output else sys.stdout
        if output and output.exists() and not overwrite:
            raise UserError(f"{output} already exists. Choose another --output_file, or add --overwrite_output_file.")
        if not output and (as_csv or printer.prints_text):
            utf8_stdout()
        files = stack.enter_context(_with_stdin(files))
        inputs, cells = _inputs(spec, texts, files, columns, keep)
        predictor = load()
        run: Any = predictor.predict if isinstance(inputs, str) else predictor.iter_predictions
        _print(stream, printer, zip(run(inputs, **keywords), cells, strict=False), as_csv, spec.read_limit is not None)


def _task_options(spec: ModelSpec, given: dict[str, Any], has_columns: bool) -> tuple[Printer, dict[str, Any]]:
    """The model's printer, and the keywords for its `predict`."""
    task = task_of(spec)
    for name in given.keys() - flags_of(task.predict_options, task.printer_class).keys():
        raise UserError(f"--{name} does not apply to a {task.name} model")
    printer = task.printer_class(**{name: given.pop(name) for name in flags_of(task.printer_class) if name in given})
    with as_user_error():
        check_options(task.predict_options(**given))
    return printer, printer.predict_keywords(given, has_columns)


def _inputs(
    spec: ModelSpec, texts: Sequence[str] | None, files: list[str], changes: Mapping[str, Any], keep: Sequence[str]
) -> tuple[str | Iterable[Input], Iterable[Row]]:
    """The inputs, or one running text; and for each prediction, the cells to keep beside it."""
    task = task_of(spec)
    if texts:
        return task.reader.typed_inputs(texts), repeat({})
    columns = stored_columns(task, spec.columns, changes)
    if (whole := task.reader.running_text(files, columns, spec)) is not None:
        if keep:
            raise UserError(f"{files[0]} is a transcript: it has no columns to keep")
        return whole, repeat({})
    rows = task.reader.read_inputs(files, columns, keep)
    first_rows = list(islice(rows, CHUNK_ROWS))  # a fault among these is told before the model loads
    inputs, cells = tee(chain(first_rows, rows))
    return (value for value, _ in inputs), (kept for _, kept in cells)


def _print(stream: TextIO, printer: Printer, rows: Iterable[tuple[Row, Row]], as_csv: bool, may_truncate: bool) -> None:
    """Each row is a prediction, and the cells to keep beside it."""

    def joined(prediction: Row, kept: Row) -> Row:
        taken = {*prediction, "truncated"} if may_truncate else prediction
        return {f"input_{name}" if name in taken else name: cell for name, cell in kept.items()} | prediction

    def cells(row: Row) -> Row:
        return {**printer.cells(row)} | ({"truncated": row.get("truncated", False)} if may_truncate else {})

    if as_csv:
        write_csv(stream, (cells(joined(*row)) for row in rows))
    else:
        write_json_lines(stream, (printer.line(joined(*row)) for row in rows))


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
