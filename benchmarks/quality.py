"""Scores on a test file, and the time they took, beside linear models and the stock Trainer on the same rows."""

import json
import math
import shlex
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

import torch

import headzoo
from benchmarks.common import ROOT, Result, as_flags, data_parser, encoder_of, print_table, read_settings, read_splits
from benchmarks.linear import on_frozen_vectors, on_tfidf
from benchmarks.peers import BATCH, stock_model
from headzoo.planning.candidates import candidates
from headzoo.planning.facts import row_facts
from headzoo.settings.recipes import load_recipe
from headzoo.splits.loading import Splits, load_splits
from headzoo.tasks import TASKS

UNSEEN = "unseen_accuracy"
LEAST_EPOCHS, LEAST_STEPS = 3, 150  # of the stock Trainer


def data_flags(options: Namespace) -> list[str]:
    return [*as_flags({"train_file": options.train_file, "test_file": options.test_file}), *options.data_flags]


def ours(flags: str, options: Namespace) -> Result:
    """The whole command, as a user types it."""
    with tempfile.TemporaryDirectory() as folder:
        named = as_flags({"model_name_or_path": options.encoder, "output_dir": folder})
        words = ["train", options.task, *data_flags(options), *named, *shlex.split(flags)]
        command: list[str | Path] = [
            Path(sys.executable).with_name("accelerate"),
            "launch",
            ROOT / "run_task.py",
            *words,
        ]
        scores = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        if UNSEEN in (options.metrics or ()):
            scores["test"] |= unseen_paths(folder, read_splits(options.task, data_flags(options)))
    return Result(scores["validation"] or defaultdict(lambda: math.nan), scores["test"], flags or "none")


def unseen_paths(folder: str, splits: Splits) -> dict[str, float]:
    """On the test rows whose path no training row has."""
    assert splits.test is not None
    seen = set(map(str, splits.train["target"][:]))
    rows = splits.test.filter(lambda row: str(row["target"]) not in seen)
    scores = headzoo.evaluate(folder, rows, text_columns=["input"], label_columns=["target"])
    return {UNSEEN: scores["path_accuracy"], "unseen_rows": len(rows)}


def splits_of(options: Namespace) -> Splits:
    return read_splits(options.task, data_flags(options))


def small_encoder(options: Namespace) -> str:
    """The one that suits the language of the rows."""
    given = read_settings(options.task, data_flags(options))
    return candidates(given, row_facts(given, load_splits(given, {})))[-1].name


def most_common(options: Namespace) -> Result:
    splits = cast(Any, splits_of(options))
    task = splits.task
    config = task.spec_class.of(splits.survey | task.labels.fit(splits.train["target"][:], splits.columns))
    fit, *_ = resolve_name(task.baselines)(task, config, splits.train, splits.validation).values()
    predict = fit()
    validation, test = (
        task.scorer.score(config, predict(r["input"][:]), r["target"][:]) for r in (splits.validation, splits.test)
    )
    return Result(validation, test, "")


def stock_trainer(options: Namespace) -> Result:
    splits, results = splits_of(options), []
    epochs = options.stock_epochs or max(LEAST_EPOCHS, math.ceil(LEAST_STEPS / math.ceil(len(splits.train) / BATCH)))
    for rate in options.stock_rates:
        torch.manual_seed(0)
        stock = stock_model(encoder_of(options), splits, attn_implementation="eager")
        with tempfile.TemporaryDirectory() as folder:
            trainer = stock.trainer(folder, learning_rate=rate, num_train_epochs=epochs, warmup_steps=0.1)
            trainer.train()
            validation, test = stock.score(trainer, splits.validation, True), stock.score(trainer, splits.test, False)
        results.append(Result(validation, test, f"{epochs} epochs, rate {rate}"))
    return max(results, key=lambda result: splits.task.scorer.merit(result.validation))


SYSTEMS: dict[str, Callable[[Namespace], Result]] = {
    "headzoo": partial(ours, ""),
    "headzoo-frozen": partial(ours, "--freeze_encoder"),
    "tfidf-linear": lambda options: on_tfidf(splits_of(options)),
    "frozen-linear": lambda options: on_frozen_vectors(splits_of(options), encoder_of(options)),
    "stock-trainer": stock_trainer,
    "most-common": most_common,
}


def run_system(name: str, options: Namespace) -> Result:
    """One of `SYSTEMS`, or `headzoo` followed by flags."""
    with redirect_stdout(sys.stderr):
        return SYSTEMS.get(name, partial(ours, name.removeprefix("headzoo ")))(options)


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--test_file", type=Path, required=True)
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--variant", action="append", default=[], help="Also run headzoo as in --variant='--flag X'.")
    parser.add_argument("--metrics", nargs="+", help="Keys of `evaluate` to show (default: the task's main metric).")
    parser.add_argument("--stock_rates", nargs="+", type=float, default=[3e-4], help="The best on validation counts.")
    parser.add_argument("--stock_epochs", type=int, help="Default: 3, or enough for 150 steps.")
    parser.epilog = (
        "Other flags, such as --max_train_samples, are those of `headzoo train` that say which rows to read."
    )
    options, other_flags = parser.parse_known_args()
    options.data_flags = other_flags
    task = TASKS[options.task]
    if task.has_encoder and not (options.encoder or "model_name_or_path" in load_recipe(options.task)[1]):
        options.encoder = small_encoder(options)  # for the peers and for headzoo alike
    metrics = options.metrics or [splits_of(options).task.scorer.main_metric]
    rows = []
    for name in [*options.systems, *(f"headzoo {flags}" for flags in options.variant)]:
        start = time.perf_counter()
        validation, test, settings = run_system(name, options)
        row = {
            "system": name.split()[0],
            "settings": settings,
            f"validation {metrics[0]}": f"{validation[metrics[0]]:.3f}",
        }
        row |= {metric: f"{test.get(metric, math.nan):.3f}" for metric in metrics}
        rows.append(row | {"seconds": f"{time.perf_counter() - start:.0f}"})
        print(rows[-1], file=sys.stderr)
    print_table(rows)


if __name__ == "__main__":
    main()
