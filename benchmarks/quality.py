"""Path accuracy on a test file, and the time it took, beside linear models and the stock Trainer on the same rows."""

import json
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from benchmarks.common import DEVICE, Stock, classes, data_parser, print_table, read_splits
from headzoo.models.hierarchy import HierarchyModel

RUN_TASK = Path(__file__).parent.parent / "run_task.py"
SVM_COSTS = (0.3, 1, 3)
Result = tuple[float, float, str]  # validation accuracy, test accuracy, settings


def files(options: Namespace) -> dict[str, Any]:
    given = {name: getattr(options, name) for name in ("train_file", "test_file", "max_train_samples", "seed")}
    return {name: value for name, value in given.items() if value is not None}


def ours(flags: list[str], options: Namespace) -> Result:
    """The whole command, as a user types it."""
    with tempfile.TemporaryDirectory() as folder:
        named = files(options) | {"model_name_or_path": options.encoder, "output_dir": folder}
        words = ["train", "hierarchy", *flags, *(f"--{name}={value}" for name, value in named.items())]
        command: list[str | Path] = [Path(sys.executable).with_name("accelerate"), "launch", RUN_TASK, *words]
        scores = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return scores["validation"]["path_accuracy"], scores["test"]["path_accuracy"], " ".join(flags) or "none"


def linear_svm(frozen: bool, options: Namespace) -> Result:
    splits = read_splits(**files(options))
    parts = [rows for rows in (splits.train, splits.validation, splits.test) if rows is not None]
    if frozen:
        encoder = HierarchyModel.from_encoder(options.encoder, paths=[["a"], ["b"]]).to(DEVICE)
        vectors = [torch.nn.functional.normalize(encoder.embed(rows["input"][:])).numpy() for rows in parts]
    else:
        tfidf = TfidfVectorizer(sublinear_tf=True).fit(splits.train["input"][:])
        vectors = [tfidf.transform(rows["input"][:]) for rows in parts]
    train, validation, test = zip(vectors, map(classes, parts), strict=True)
    fitted = [LinearSVC(C=cost, dual=True, random_state=0).fit(*train) for cost in SVM_COSTS]
    best = max(fitted, key=lambda svm: svm.score(*validation))
    return best.score(*validation), best.score(*test), f"C={best.C}, best of {len(fitted)}"


def stock_trainer(options: Namespace) -> Result:
    splits = read_splits(**files(options))
    assert splits.validation is not None and splits.test is not None
    results = []
    for rate in options.stock_rates:
        torch.manual_seed(0)
        stock = Stock(options.encoder, splits.train, attn_implementation="eager")
        with tempfile.TemporaryDirectory() as folder:
            arguments = {"learning_rate": rate, "num_train_epochs": options.stock_epochs, "warmup_steps": 0.1}
            trainer = stock.trainer(folder, **arguments)
            trainer.train()
            outputs = [trainer.predict(stock.features(rows)) for rows in (splits.validation, splits.test)]
        validation, test = (float(np.mean(np.argmax(out.predictions, axis=1) == out.label_ids)) for out in outputs)
        results.append((validation, test, f"{options.stock_epochs} epochs, rate {rate}"))
    return max(results, key=lambda result: result[0])


SYSTEMS: dict[str, Callable[[Namespace], Result]] = {
    "headzoo": partial(ours, []),
    "headzoo-frozen": partial(ours, ["--freeze_encoder"]),
    "tfidf-svm": partial(linear_svm, False),
    "frozen-svm": partial(linear_svm, True),
    "stock-trainer": stock_trainer,
}


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--test_file", type=Path, required=True)
    parser.add_argument("--max_train_samples", type=int)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--stock_rates", nargs="+", type=float, default=[3e-4], help="The best on validation counts.")
    parser.add_argument("--stock_epochs", type=int, default=3)
    options = parser.parse_args()
    rows = []
    for name in options.systems:
        start = time.perf_counter()
        with redirect_stdout(sys.stderr):
            validation, test, settings = SYSTEMS[name](options)
        seconds = round(time.perf_counter() - start)
        rows.append(
            {
                "system": name,
                "settings": settings,
                "validation": f"{validation:.3f}",
                "test": f"{test:.3f}",
                "seconds": seconds,
            }
        )
        print(rows[-1], file=sys.stderr)
    print_table(rows)


if __name__ == "__main__":
    main()
