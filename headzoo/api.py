"""Training and evaluating from Python."""

import os
import time
from typing import TYPE_CHECKING, Any

from headzoo.data.storage import Rows
from headzoo.data.tables import Sources
from headzoo.evaluation.evaluating import evaluate_table, rows_for
from headzoo.folders.stored import stored_spec
from headzoo.models.runtime.predictor import Predictor
from headzoo.settings.flags import OptionValue, convert_values
from headzoo.settings.recipes import load_recipe
from headzoo.settings.run_settings import make_settings, train_flags
from headzoo.splits.loading import SPLITS
from headzoo.training.runs import run_training

if TYPE_CHECKING:  # torch is imported only once the options and the rows have been checked
    from headzoo.models.base import HeadzooModel
    from headzoo.models.saving.portable import PortableModel


def train(
    recipe: str | os.PathLike[str],
    train: "Sources | None" = None,
    validation: "Sources | None" = None,
    test: "Sources | None" = None,
    **options: OptionValue,
) -> "PortableModel":
    """Train a model, save it in `output_dir` with its scores in `metrics.json`, and return it.

    Args:
        recipe: A task's name, a bundled recipe's name, or a YAML file.
        train: Labelled rows: a path, a list of paths, a DataFrame or a Dataset. By default, the bundled sample.
        validation: Rows that choose and calibrate the model. By default some training rows are held out.
        test: Rows that are scored once, at the end.
        options: The flags of `headzoo train`, such as `output_dir="out"`.

    Raises:
        UserError: If an option or a row is at fault.
    """
    started, (task, values) = time.monotonic(), load_recipe(recipe)
    sources = {name: rows for name, rows in zip(SPLITS, (train, validation, test), strict=True) if rows is not None}
    for name, rows in list(sources.items()):
        values.pop(f"{name}_file", None)
        if name == "validation":
            values = {key: value for key, value in values.items() if key not in ("validation_fraction", "group_column")}
        if isinstance(rows, str | os.PathLike | list) and f"{name}_file" not in options:
            options[f"{name}_file"] = rows  # so that the saved recipe names it
            del sources[name]
    return run_training(make_settings(task, values, convert_values(train_flags(task), options)), sources, started)[0]


def evaluate(
    model: "PortableModel | str | os.PathLike[str]",
    test: Sources,
    *,
    min_precision: float | None = None,
    report: str | os.PathLike[str] | None = None,
    device: str | None = None,
    **columns: OptionValue,
) -> dict[str, float]:
    """A model's scores on labelled rows.

    Args:
        model: A model, its folder or its Hub id.
        test: A path, a list of paths, a DataFrame or a Dataset.
        min_precision: Add the scores of abstaining at this.
        report: Where to write a page of details.
        device: Where to run. By default a folder is loaded on the GPU if there is one, and a model stays where it is.
        columns: Column options, such as `text_columns`, in place of those that the model remembers.

    Raises:
        UserError: If an option or a row is at fault.
    """

    def load() -> Predictor[Any, Any]:
        from headzoo.devices import choose_device, keep_within_cpu_quota
        from headzoo.folders.model_folder import load_model

        keep_within_cpu_quota()
        if isinstance(model, str | os.PathLike):
            return load_model(model, device).predictor()
        return (model if device is None else model.to(choose_device(device))).predictor()

    spec = stored_spec(model) if isinstance(model, str | os.PathLike) else model.config
    return evaluate_table(spec, load, test, min_precision, report, columns)


def make_dataset(model: "HeadzooModel", rows: Sources, **columns: OptionValue) -> Rows:
    """A `datasets.Dataset` for a plain `transformers.Trainer` whose `data_collator` is `model.collate`.

    Args:
        model: The model to train, whose tokenizer and labels are used.
        rows: A path, a list of paths, a DataFrame or a Dataset.
        columns: As for `evaluate`.
    """
    from headzoo.training.features import tokenized

    return tokenized(model, rows_for(model.config, rows, "the data", columns)[1])
