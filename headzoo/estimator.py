"""Any task as a scikit-learn estimator."""

import tempfile
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from headzoo.api import evaluate
from headzoo.data.tables import open_table
from headzoo.errors import UserError
from headzoo.planning.facts import row_facts
from headzoo.planning.folding import folded
from headzoo.settings.flags import OptionValue, convert_values
from headzoo.settings.recipes import load_recipe
from headzoo.settings.run_settings import make_settings, stored_columns, train_flags
from headzoo.splits.loading import load_splits
from headzoo.tasks import task_of
from headzoo.tasks.rating.labels import Scale
from headzoo.training.fitting import fit_model

LABEL = "label"


class Estimator(BaseEstimator):
    """It is a regressor on a scale of numbers, and else a classifier. Fitting saves nothing: `model_` can be saved.

    Args:
        task: A task's name, a bundled recipe's name, or a YAML file.
        options: The flags of `headzoo train`, such as `freeze_encoder=True`. Any of them can be searched.
    """

    def __init__(self, task: str = "classify", **options: OptionValue) -> None:
        self.task, self.options = task, options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"task": self.task, **self.options}

    def set_params(self, **params: Any) -> Self:
        self.task = params.pop("task", self.task)
        self.options = self.options | params
        return self

    def fit(self, X: Iterable[Any], y: Iterable[Any]) -> Self:
        """Train a model.

        Args:
            X: Texts, or pairs of texts. The columns of a table are joined, or are the two texts of a pair.
            y: A label for each. Several labels are lists of names, or the rows of a matrix of 0 and 1.
        """
        task, recipe = load_recipe(self.task)
        if "output_dir" in self.options or self.options.get("push_to_hub"):
            raise UserError("an estimator saves nothing: use model_.save_pretrained or model_.push_to_hub")
        self._texts_per_input = getattr(task.spec_class, "texts_per_input", 1)
        self._is_matrix = _is_matrix(y := y.toarray() if hasattr(y, "toarray") else y)
        rows, flags = self._rows(X, y), train_flags(task)
        usual = {"disable_tqdm": True} | ({"several_labels": True} if self._is_matrix else {})
        columns = {"text_columns": list(rows.columns[:-1]), "label_columns": [LABEL]}
        settings = make_settings(task, recipe, convert_values(flags, {**usual, **self.options, **columns}))
        splits = folded(settings, load_splits(settings, {"train": rows}))
        with tempfile.TemporaryDirectory() as folder:
            self.model_ = fit_model(settings, splits, row_facts(settings, splits), Path(folder)).model
        self._find_classes(rows[LABEL])
        return self

    def predict(self, X: Iterable[Any]) -> np.ndarray:
        """Answers in the form that `y` had."""
        check_is_fitted(self, "model_")
        spec = self.model_.config
        predictions = self.model_.predict(self._inputs(X))
        if self._is_regressor():
            return np.array([prediction["rating"] for prediction in predictions])
        answers = [task_of(spec).scorer.answer(spec, prediction) for prediction in predictions]
        if self._is_matrix:
            return np.array([np.isin(spec.output_names(), list(map(str, own))) for own in answers], int)
        if self._places is None:
            return np.fromiter(answers, object)
        return self.classes_[[self._places[self._key(answer)] for answer in answers]]

    def predict_proba(self, X: Iterable[Any]) -> np.ndarray:
        """A column for each of `classes_`."""
        check_is_fitted(self, "model_")
        return self.model_.predict_proba(self._inputs(X))[:, self._outputs]

    def score(self, X: Iterable[Any], y: Iterable[Any]) -> float:
        """R² or accuracy, as scikit-learn's own give. Where `y` holds lists, the task's main metric."""
        if self._is_regressor():
            return float(r2_score(y, self.predict(X)))
        if self._is_matrix or self._places is not None:
            return float(accuracy_score(y, self.predict(X)))
        return evaluate(self.model_, self._rows(X, y))[task_of(self.model_.config).scorer.main_metric]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.target_tags.required = True, True
        if self._is_regressor():
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        else:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags(multi_label=True)
        return tags

    def _is_regressor(self) -> bool:
        task = task_of(self.model_.config) if hasattr(self, "model_") else load_recipe(self.task)[0]
        return isinstance(task.labels, Scale) and not self.options.get("label_order")

    def _rows(self, X: Any, y: Any = None) -> pd.DataFrame:
        if isinstance(X, str):
            raise TypeError("X must hold a text for each row, and is a single string")
        is_table = self._texts_per_input > 1 or getattr(X, "ndim", 1) > 1
        rows = pd.DataFrame(X).reset_index(drop=True) if is_table else pd.DataFrame({0: list(X)})
        rows.columns = ["text", "text_pair", *(f"text {n + 1}" for n in range(2, rows.shape[1]))][: rows.shape[1]]
        if y is not None:
            labels = np.asarray(y).tolist() if getattr(y, "ndim", 1) > 1 else list(y)
            check_consistent_length(rows, labels)
            rows[LABEL] = pd.Series(labels, dtype=object)
        return rows

    def _inputs(self, X: Any) -> list[Any]:
        task, rows = task_of(self.model_.config), self._rows(X)
        columns = stored_columns(task, self.model_.config.columns, {})
        return [value for _, value in open_table(rows, "X").parse(lambda row: task.reader.read_input(row, columns))]

    def _key(self, target: Any) -> Hashable:
        return tuple(task_of(self.model_.config).labels.class_counts([target]))

    def _find_classes(self, labels: pd.Series) -> None:
        """`_outputs` has the model's column for each of `classes_`, and `_places` the place there of a single label."""
        spec, task = self.model_.config, task_of(self.model_.config)
        self._places: dict[Hashable, int] | None = None
        if self._is_regressor() or spec.independent_labels or not labels.map(pd.api.types.is_scalar).all():
            self._outputs = list(range(len(spec.output_names())))
            self.classes_ = np.array(self._outputs if self._is_matrix else spec.output_names())
            return
        columns, values = stored_columns(task, spec.columns, {}), dict[Hashable, Any]()
        for value in sorted(labels.dropna().unique()):
            if (target := task.reader.read_target({"text": "", LABEL: value}, columns)) is not None:
                values.setdefault(self._key(target), value)
        outputs = {self._key(target): number for number, (target, _) in enumerate(task.labels.known(spec))}
        # The model may also have labels that no row had.
        values |= {key: spec.output_names()[number] for key, number in outputs.items() if key not in values}
        self.classes_, self._outputs = np.array(list(values.values())), [outputs[key] for key in values]
        self._places = {key: place for place, key in enumerate(values)}


def _is_matrix(y: Any) -> bool:
    return getattr(y, "ndim", 1) == 2 and y.shape[1] > 1 and bool(np.isin(y, (0, 1)).all())
