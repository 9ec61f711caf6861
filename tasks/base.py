"""What a task tells the shared code: its columns, its labels and its metrics."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from datasets import Dataset
from torch import Tensor

from headzoo import samples
from headzoo.columns import Columns, cell_text, find_columns, missing_column, usual_columns
from headzoo.models.base import HeadzooModel
from headzoo.tables import Row, Table

ColumnsT = TypeVar("ColumnsT", bound=Columns)
USUAL_TEXT_COLUMNS = ("text", "sentence", "document", "content", "review")


class Task(ABC, Generic[ColumnsT]):
    """An *input* is what `model.predict` takes for one row. A *target* is the row's label in the user's terms.

    Both must be values that Arrow can hold. Methods that read a row raise ValueError with the cause alone; the caller
    adds the file and the line.
    """

    name: ClassVar[str]
    model_class: ClassVar[type[HeadzooModel]]
    columns_class: type[ColumnsT]
    main_metric: ClassVar[str]  # a key of `score`; it chooses the best model
    greater_is_better: ClassVar[bool] = True

    def sample_file(self, split: str) -> Path:
        return Path(samples.__file__).with_name(f"{self.name}_{split}.csv")

    def text_columns(self, table: Table, columns: ColumnsT) -> list[str]:
        if columns.text_columns is not None:
            return find_columns(table, columns.text_columns, "text_columns")
        usual = usual_columns(table, ["text"]) or usual_columns(table, USUAL_TEXT_COLUMNS)
        if len(usual) != 1:
            raise missing_column(table, "cannot tell which column holds the text.", "text_columns")
        return usual

    def read_input(self, row: Row, columns: ColumnsT) -> Any:
        names = columns.text_columns or []
        if not any(name in row for name in names):
            raise ValueError(f"no key {names[0]!r}")
        return "\n".join(filter(None, (cell_text(row.get(name)) for name in names)))

    @abstractmethod
    def label_columns(self, table: Table, columns: ColumnsT) -> list[str]:
        """The table's columns that hold the label: those asked for, or else the usual ones."""

    @abstractmethod
    def read_target(self, row: Row, columns: ColumnsT) -> Any | None:
        """None if the row has no label."""

    @abstractmethod
    def stratum(self, target: Any) -> Any:
        """A hashable class. The validation split leaves each class at least one training row."""

    @abstractmethod
    def label_space(self, targets: Sequence[Any]) -> dict[str, Any]:
        """The fields of the model's config that the training targets determine."""

    @abstractmethod
    def encode_targets(self, config: Any, targets: Sequence[Any]) -> list[Any]:
        """The model's `labels`. A target that the model cannot give becomes IGNORED_LABEL."""

    @abstractmethod
    def score(self, predictions: Sequence[dict[str, Any]], targets: Sequence[Any]) -> dict[str, float]:
        """Metrics of the dicts that `model.predict` returns."""

    def finish(self, model: Any, train: Dataset, validation: Dataset | None, logits: Tensor | None) -> Tensor | None:
        """Fit whatever gradients do not, once training is over.

        Takes the model's logits for the validation rows, and returns them as the finished model gives them.
        """
        return logits
