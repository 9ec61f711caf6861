"""headzoo and its peers in turn on the same rows: ratios of speed, with their spread, memory and quality."""

import tempfile
from argparse import ArgumentParser, Namespace
from itertools import product
from pathlib import Path

from benchmarks.common import as_flags, encoder_of, own_process, print_hardware
from benchmarks.prediction import PREDICTORS, prediction_tables
from benchmarks.texts import LENGTHS
from benchmarks.training import TRAINERS, train_once, training_table
from headzoo.evaluation.report import text_table
from headzoo.tasks import TASKS

ENCODER_TASKS = [name for name, task in TASKS.items() if task.has_encoder]


def cell(word: str) -> tuple[str, int]:
    length, _, rows = word.partition(":")
    if length not in LENGTHS or int(rows) < 1:
        raise ValueError(word)
    return length, int(rows)


def parse() -> Namespace:
    parser = ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--tasks", nargs="+", choices=ENCODER_TASKS, default=ENCODER_TASKS)
    parser.add_argument("--train_file", type=Path, help="For one task. Default: its bundled sample.")
    parser.add_argument("--test_file", type=Path)
    parser.add_argument("--encoder", help="Default: the task's.")
    parser.add_argument("--test_rows", type=int, default=1000, help="Scores are of this many, drawn at random.")
    group = parser.add_argument_group("training")
    group.add_argument("--trainers", nargs="*", choices=TRAINERS, default=TRAINERS)
    group.add_argument("--train_rows", type=int, default=1400, help="Validation rows included.")
    group.add_argument("--epochs", type=int, default=3, help="Of the stock Trainer, and of same-work.")
    group.add_argument("--stock_rate", type=float, default=2e-4)
    group.add_argument("--training_repeats", type=int, default=1)
    group = parser.add_argument_group("prediction")
    group.add_argument("--predictors", nargs="*", choices=PREDICTORS, default=PREDICTORS)
    group.add_argument("--model", help="A model of the task on the same encoder. Default: one trained here.")
    cells = list(product(LENGTHS, (1, 100, 10_000)))
    cells_help = "Such as short:1 mixed:100 long:10000. The commands run once, on those of the first length."
    group.add_argument("--cells", nargs="+", type=cell, default=cells, help=cells_help)
    group.add_argument("--repeats", type=int, default=3)
    group.add_argument("--cell_seconds", type=float, default=60, help="After this long, no more repeats begin.")
    group.add_argument("--layers", type=int, help="Of the distilled export. Default: two thirds.")
    group.add_argument("--distilling_epochs", type=float)
    parser.epilog = "Other flags, such as --label_separator, are those of `headzoo train` that say how to read rows."
    options, other_flags = parser.parse_known_args()
    options.data_flags = other_flags
    if bool(options.train_file) != bool(options.test_file) or (options.train_file and len(options.tasks) > 1):
        parser.error("--train_file and --test_file go together, and with one task")
    return options


def run_task(task: str, given: Namespace) -> None:
    options = Namespace(**vars(given), task=task)
    options.encoder = encoder_of(options)
    files = {
        f"{split}_file": vars(given)[f"{split}_file"] or TASKS[task].sample_file(split) for split in ("train", "test")
    }
    vars(options).update(files, data_flags=[*as_flags(files), *given.data_flags])
    print(f"## {task}, {options.encoder}\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model")
        if options.trainers:
            print(text_table(training_table(options, model)), end="\n\n", flush=True)
        if options.predictors:
            if not options.model and not model.exists():
                with own_process() as call:
                    call(train_once, "defaults", options, model)
            for table in filter(None, prediction_tables(options, options.model or str(model), Path(folder))):
                print(text_table(table), end="\n\n", flush=True)


def main() -> None:
    options = parse()
    print_hardware()
    for task in options.tasks:
        run_task(task, options)


if __name__ == "__main__":
    main()
