"""Variants of a model and the task's baselines, trained on the same split and scored on the same rows."""

import logging
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from headzoo.errors import UserError
from headzoo.evaluation.report import text_table
from headzoo.planning.facts import row_facts
from headzoo.search.space import TRAINING_ROW_OPTIONS, Variants
from headzoo.splits.loading import Splits, load_splits
from headzoo.splits.unknown_labels import UnknownLabels
from headzoo.tasks.baselines import Predict
from headzoo.tasks.metrics import bootstrap
from headzoo.training.fitting import fit_model

log = logging.getLogger(__name__)


def compare(variants: Variants, splits: Splits, metrics: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
    """One result for each system as it finishes; then a table in the log. The first metric gets the interval."""
    task, points, metrics = splits.task, variants.grid(), metrics or [splits.task.scorer.main_metric]
    split, scored = ("validation", splits.validation) if splits.test is None else ("test", splits.test)
    if scored is None or not len(splits.train):
        raise UserError("compare needs training rows, and validation or test rows")
    inputs, targets, table = scored["input"][:], scored["target"][:], []

    def result(name: str, config: Any, predict: Predict, start: float, size: float | None) -> dict[str, Any]:
        seconds, predictions = time.perf_counter() - start, predict(inputs)
        scores = task.scorer.score(config, predictions, targets)
        if unknown := [metric for metric in metrics if metric not in scores]:
            raise UserError(f"--metrics takes {', '.join(list(scores)[:20])}, not {unknown[0]}")
        low, high = bootstrap(
            task.scorer.metric_rows(config, predictions, targets), task.scorer.metrics(config), metrics[0]
        )
        shown = {"system": name} | {metric: scores[metric] for metric in metrics}
        table.append(
            shown | {f"95% of {metrics[0]}": f"{low:.3f} to {high:.3f}", "seconds": round(seconds), "MB": size or ""}
        )
        return shown | {"split": split, "interval": [low, high], "seconds": seconds, "megabytes": size} | caveats

    config = task.spec_class.of(row_facts(variants.settings(), splits).fields)
    unknown_rows = UnknownLabels(task, config, targets).rows
    caveats = splits.caveats(split) | ({"unknown_label_rows": unknown_rows} if unknown_rows else {})
    for name, fit in resolve_name(task.baselines)(task, config, splits.train, splits.validation).items():
        start = time.perf_counter()
        yield result(name, config, fit(), start, None)
    for point in points:
        log.info("Training %s", name := " ".join(f"{key}={value}" for key, value in point.items()) or "as given")
        settings = variants.settings(point)
        own = load_splits(settings, {}, with_test=False) if point.keys() & TRAINING_ROW_OPTIONS else splits
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            fitted = fit_model(settings, own, row_facts(settings, own), Path(folder))
            fitted.end_tracking({"validation": fitted.validation and fitted.validation.scores})
        model = fitted.model
        size = sum(tensor.nbytes for tensor in model.state_dict().values()) / 1e6
        yield result(name, model.config, model.predict, start, round(size, 1))
    log.info("On %d %s rows:\n%s", len(scored), split, text_table(table))
