"""A task is a reader, a label space and a scorer. Shared code asks these, and never which task it serves.

An *input* is what `model.predict` takes for one row. A *target* is the row's label in the user's terms. Both must be
values that Arrow can hold.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from headzoo import samples
from headzoo.defaults import Tuning
from headzoo.models.runtime.predictor import PredictOptions
from headzoo.models.specs.base import EncoderSpec, ModelSpec
from headzoo.tasks.labels import LabelSpace
from headzoo.tasks.reader import Reader
from headzoo.tasks.scorer import Scorer


@dataclass
class Printer:
    """How `headzoo predict` prints a task's predictions. A subclass's fields are flags."""

    @property
    def prints_text(self) -> bool:
        """Whether `line` gives strings, which have no escapes as JSON has."""
        return False

    def predict_keywords(self, given: dict[str, Any], has_columns: bool) -> dict[str, Any]:
        """What to ask of the model, from the user's flags. `has_columns` tells of CSV or of columns to keep."""
        return given

    def line(self, prediction: Mapping[str, Any]) -> Mapping[str, Any] | str:
        """A string is printed as it is, and a dict as JSON."""
        return prediction

    def cells(self, prediction: Mapping[str, Any]) -> Mapping[str, Any]:
        """For CSV."""
        return prediction


@dataclass(frozen=True)
class Task:
    name: str
    spec_class: type[ModelSpec]
    reader: Reader[Any]
    labels: LabelSpace[Any]
    scorer: Scorer[Any]
    predict_options: type[PredictOptions] = PredictOptions
    printer_class: type[Printer] = Printer
    tuning: Tuning = field(default_factory=Tuning)
    sample_name: str = "{task}_{split}.csv"
    # These are named as `module:function`, since they import torch or scikit-learn.
    baselines: str = "headzoo.tasks.baselines:simple_baselines"
    fit: str | None = None  # without an encoder, it makes the model in place of the Trainer
    # By the name of a field of the spec, the task to use in place of this one where that is true. It has the same
    # name, spec class and reader.
    variants: Mapping[str, "Task"] = field(default_factory=dict)

    def variant(self, fields: Mapping[str, Any]) -> "Task":
        return next((task for name, task in self.variants.items() if fields.get(name)), self)

    @property
    def has_encoder(self) -> bool:
        return issubclass(self.spec_class, EncoderSpec)

    def sample_file(self, split: str) -> Path:
        return Path(samples.__file__).with_name(self.sample_name.format(task=self.name, split=split))
