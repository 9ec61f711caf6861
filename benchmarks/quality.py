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
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

import torch
from torch.nn.functional import normalize

import headzoo
from benchmarks.common import DEVICE, ROOT, as_flags, data_parser, encoder_of, print_table, read_settings, read_splits
from benchmarks.peers import stock_model
from headzoo.models.hierarchy import HierarchyModel
from headzoo.planning.candidates import candidates
from headzoo.planning.facts import row_facts
from headzoo.settings.recipes import load_recipe
from headzoo.splits.loading import Splits, load_splits
from headzoo.tasks import TASKS
from headzoo.tasks.baselines import linear

UNSEEN = "unseen_accuracy"
Result = tuple[dict[str, float], dict[str, float], str]  # validation scores, test scores, settings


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
    return scores["validation"] or defaultdict(lambda: math.nan), scores["test"], flags or "none"


def unseen_paths(folder: str, splits: Splits) -> dict[str, float]:
    """On the test rows whose path no training row has."""
    assert splits.test is not None
    seen = set(map(str, splits.train["target"][:]))
    rows = splits.test.filter(lambda row: str(row["target"]) not in seen)
    scores = headzoo.evaluate(folder, rows, text_columns=["input"], label_columns=["target"])
    return {UNSEEN: scores["path_accuracy"], "unseen_rows": len(rows)}


def best(results: Sequence[Result], options: Namespace) -> Result:
    task = TASKS[options.task]
    return max(results, key=lambda result: task.scorer.merit(result[0]))


def baseline(kind: str, options: Namespace) -> Result:
    """Those of `headzoo compare`, or its linear model on the frozen encoder's vectors."""
    task, splits = TASKS[options.task], cast(Any, read_splits(options.task, data_flags(options)))
    config = task.spec_class.of(task.labels.fit(splits.train["target"][:], splits.columns))
    if kind == "frozen":
        encoder = HierarchyModel.from_encoder(encoder_of(options), paths=[["a"], ["b"]]).to(DEVICE)
        predict = linear(
            task, config, splits.train, splits.validation, lambda texts: normalize(encoder.embed(texts)).numpy()
        )
    else:
        predict = list(resolve_name(task.baselines)(task, config, splits.train, splits.validation).values())[
            kind == "linear"
        ]()
    validation, test = (
        task.scorer.score(config, predict(r["input"][:]), r["target"][:]) for r in (splits.validation, splits.test)
    )
    return validation, test, ""


def stock_trainer(options: Namespace) -> Result:
    splits, results = read_splits(options.task, data_flags(options)), []
    for rate in options.stock_rates:
        torch.manual_seed(0)
        stock = stock_model(encoder_of(options), options.task, splits, attn_implementation="eager")
        with tempfile.TemporaryDirectory() as folder:
            trainer = stock.trainer(folder, learning_rate=rate, num_train_epochs=options.stock_epochs, warmup_steps=0.1)
            trainer.train()
            validation, test = stock.score(trainer, splits.validation, True), stock.score(trainer, splits.test, False)
        results.append((validation, test, f"{options.stock_epochs} epochs, rate {rate}"))
    return best(results, options)


SYSTEMS: dict[str, Callable[[Namespace], Result]] = {
    "headzoo": partial(ours, ""),
    "headzoo-frozen": partial(ours, "--freeze_encoder"),
    "tfidf-svm": partial(baseline, "linear"),
    "frozen-svm": partial(baseline, "frozen"),
    "stock-trainer": stock_trainer,
    "most-common": partial(baseline, "commonest"),
}


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--test_file", type=Path, required=True)
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--variant", action="append", default=[], help="Also run headzoo as in --variant='--flag X'.")
    parser.add_argument("--metrics", nargs="+", help="Keys of `evaluate` to show (default: the task's main metric).")
    parser.add_argument("--stock_rates", nargs="+", type=float, default=[3e-4], help="The best on validation counts.")
    parser.add_argument("--stock_epochs", type=int, default=3)
    parser.epilog = (
        "Other flags, such as --max_train_samples, are those of `headzoo train` that say which rows to read."
    )
    options, other_flags = parser.parse_known_args()
    options.data_flags = other_flags
    task = TASKS[options.task]
    if task.has_encoder and not (options.encoder or "model_name_or_path" in load_recipe(options.task)[1]):
        # The peers get the small encoder for the language, and so does headzoo.
        given = read_settings(options.task, data_flags(options))
        options.encoder = candidates(given, row_facts(given, load_splits(given, {})))[-1].name
    metrics = options.metrics or [task.scorer.main_metric]
    runs = [(name, SYSTEMS[name]) for name in options.systems]
    rows = []
    for name, run in runs + [("headzoo", partial(ours, flags)) for flags in options.variant]:
        start = time.perf_counter()
        with redirect_stdout(sys.stderr):
            validation, test, settings = run(options)
        row = {"system": name, "settings": settings, f"validation {metrics[0]}": f"{validation[metrics[0]]:.3f}"}
        row |= {metric: f"{test.get(metric, math.nan):.3f}" for metric in metrics}
        rows.append(row | {"seconds": f"{time.perf_counter() - start:.0f}"})
        print(rows[-1], file=sys.stderr)
    print_table(rows)


if __name__ == "__main__":
    main()
