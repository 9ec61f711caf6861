"""What a task tells the shared code: its columns, its labels and its metrics."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import torch
from datasets import Dataset
from torch import Tensor

from headzoo import samples
from headzoo.data.columns import Columns, cell_text, find_columns, missing_column, usual_columns
from headzoo.data.files import file_type
from headzoo.data.spreadsheets import Layout
from headzoo.data.tables import TABLE_TYPES, Row, Source, Sources, Table, joined, open_lines, open_table
from headzoo.defaults import Tuning
from headzoo.errors import UserError
from headzoo.models.base import HeadzooModel
from headzoo.models.config import option
from headzoo.models.encoders.windows import check_length
from headzoo.models.predictor import Predictor
from headzoo.models.runtime.names import path_key
from headzoo.tasks.baselines import Baseline, linear, most_common

ColumnsT = TypeVar("ColumnsT", bound=Columns)
USUAL_TEXT_COLUMNS = ("text", "sentence", "document", "content", "review")
THRESHOLD_HELP = "In place of the model's own. pair: the rarer class's probability; paths: a share of the best score."
CONTEXT_HELP = "In running text, let the model read this many more sentences on each side."
Predictions = Iterable[dict[str, Any] | str]  # a string is printed as it is


@dataclass
class PredictOptions:
    """The flags of `headzoo predict` that a task has: the keyword arguments of its model's `predict`."""

    min_precision: float | None = option(
        None, "Flag answers that are less sure than this; in a tree, answer with a node that is.", within=(1e-9, 1)
    )


@dataclass
class RankOptions(PredictOptions):
    top_k: int | None = option(None, "Add this many of the likeliest answers.", within=(1, 1 << 30))


class Verdict(NamedTuple):
    """A label is a path of names. An empty one is no answer, or nothing there to find."""

    score: float
    given: tuple[str, ...]
    true: tuple[str, ...]
    unsure: bool = False

    @property
    def right(self) -> bool:
        return path_key(self.given) == path_key(self.true)


class Task(ABC, Generic[ColumnsT]):
    """An *input* is what `model.predict` takes for one row. A *target* is the row's label in the user's terms.

    Both must be values that Arrow can hold. Methods that read a row raise ValueError with the cause alone; the caller
    adds the file and the line.
    """

    name: ClassVar[str]
    model_class: ClassVar[type[Predictor]]
    columns_class: type[ColumnsT]
    predict_options: ClassVar[type[PredictOptions]] = PredictOptions
    main_metric: ClassVar[str]  # a key of `score`; it chooses the best model
    tuning: ClassVar[Tuning] = Tuning()
    usual_label_columns: ClassVar[tuple[str, ...]] = ("label",)
    usual_group_columns: ClassVar[tuple[str, ...]] = ()
    rehearsal_shape: ClassVar[tuple[int, ...]] = ()  # where features are sequences: the length of a rehearsed one

    @property
    def has_encoder(self) -> bool:
        """If not, `fit` makes the model in place of the Trainer, and no option of either applies."""
        return issubclass(self.model_class, HeadzooModel)

    def fit(self, config: Any, train: Dataset, validation: Dataset | None, columns: ColumnsT, seed: int) -> Predictor:
        raise NotImplementedError

    def sample_file(self, split: str) -> Path:
        return Path(samples.__file__).with_name(f"{self.name}_{split}.csv")

    def open(self, source: Source, name: str, columns: ColumnsT) -> Table:
        """Override this to read a format of the task's own."""
        return open_table(source, name, self.layout(columns))

    def open_all(self, sources: Sources, name: str, columns: ColumnsT) -> Table:
        """One source, or a list of files."""
        several = list(sources) if isinstance(sources, list) else [sources]
        if not several or any(isinstance(source, str) and not source for source in several):
            raise UserError(f"{name}: no file is named")
        return joined([self.open(source, name, columns) for source in several])

    def layout(self, columns: ColumnsT) -> Layout:
        asked = {name.strip().casefold() for name in (*(columns.text_columns or ()), *(columns.label_columns or ()))}
        return Layout(
            lambda name: name in asked or self.is_usual(name), columns.column_names, columns.backslash_escapes
        )

    def is_usual(self, column: str) -> bool:
        """Whether a column with this name, in lower case, needs no flag. Such names show which line is the header."""
        return column in USUAL_TEXT_COLUMNS or column in self.usual_label_columns

    def text_columns(self, table: Table, columns: ColumnsT) -> list[str]:
        if columns.text_columns is not None:
            return find_columns(table, columns.text_columns, "text_columns")
        return _usual_column(table, USUAL_TEXT_COLUMNS, "text")

    def label_columns(self, table: Table, columns: ColumnsT) -> list[str]:
        """The table's columns that hold the label: those asked for, or else the usual one."""
        if columns.label_columns is None:
            return _usual_column(table, self.usual_label_columns, "label")
        if len(columns.label_columns) > 1:
            raise UserError(f"--label_columns takes one column for the {self.name} task")
        return find_columns(table, columns.label_columns, "label_columns")

    def read_input(self, row: Row, columns: ColumnsT) -> Any:
        names = columns.text_columns or []
        if not any(name in row for name in names):
            raise ValueError(f"no key {names[0]!r}")
        return check_length("\n".join(filter(None, (cell_text(row.get(name)) for name in names))))

    def input_text(self, value: Any) -> str:
        """An input as one string."""
        return value if isinstance(value, str) else "\n".join(value)

    @abstractmethod
    def read_target(self, row: Row, columns: ColumnsT) -> Any | None:
        """None if the row has no label."""

    @abstractmethod
    def strata(self, targets: Sequence[Any]) -> list[Any]:
        """A hashable class for each target. The validation split leaves each class at least one training row."""

    def class_counts(self, targets: Sequence[Any]) -> Counter[str]:
        """For the summary before training."""
        return Counter(map(str, self.strata(targets)))

    def survey(self, rows: Dataset, columns: ColumnsT) -> dict[str, Any]:
        """Defaults for the model's options, from all rows of the training table, in their order."""
        return {}

    def needs_examples(self, columns: ColumnsT) -> bool:
        """If not, the model can give a label that no training row has, and can even be built without rows."""
        return True

    def in_sequence(self, rows: Dataset, columns: ColumnsT) -> bool:
        """Whether each row shares text with its neighbours, so that holding out single rows would leak."""
        return False

    @abstractmethod
    def label_space(self, targets: Sequence[Any], columns: ColumnsT) -> dict[str, Any]:
        """The fields of the model's config that the training targets determine."""

    def known_targets(self, config: Any) -> list[Any]:
        """Targets that, between them, have every label of a trained model."""
        return []

    def label_test(self, config: Any) -> Callable[[Any], dict[str, bool]]:
        """A function from a target to the names of its labels, each with whether the model can give it."""
        known = self.class_counts(self.known_targets(config))
        return lambda target: {name: name in known or not known for name in self.class_counts([target])}

    def wider_space(self, config: Any, targets: Sequence[Any], columns: ColumnsT) -> dict[str, Any]:
        """`label_space` for training a model further: it keeps the labels that it has."""
        return self.label_space([*targets, *self.known_targets(config)], columns)

    @abstractmethod
    def encode_targets(self, config: Any, targets: Sequence[Any]) -> list[Any]:
        """The model's `labels`. A target that the model cannot give becomes IGNORED_LABEL."""

    def label_texts(self, config: Any) -> list[str]:
        """What the encoder must be able to read besides the inputs."""
        return []

    def add_labels(self, model: Any, file: str, columns: ColumnsT) -> dict[str, int]:
        """For `headzoo extend`: change the model in place, and return what to print."""
        raise UserError(f"a {self.name} model cannot take new labels without training")

    def majority_ratio(self, config: Any) -> float:
        """Above 0, fine-tuning with validation rows uses a `MajoritySampler`, and `finish` must undo its bias."""
        return 0

    @abstractmethod
    def metrics(self, config: Any) -> list[Any]:
        """`LocalMetric`s. Import them here: `evaluate` is slow to import, and `predict` needs none."""

    @abstractmethod
    def metric_rows(
        self, config: Any, predictions: Iterable[dict[str, Any]], targets: Iterable[Any]
    ) -> Iterable[tuple[Any, Any]]:
        """For each dict of `model.predict`, the prediction and the reference that those take. A stream."""

    def score(self, config: Any, predictions: Iterable[dict[str, Any]], targets: Iterable[Any]) -> dict[str, float]:
        from headzoo.tasks.metrics import score_stream

        return score_stream(self.metric_rows(config, predictions, targets), *self.metrics(config))

    def merit(self, scores: Mapping[str, float]) -> float:
        """The main metric, signed so that more is better."""
        return scores[self.main_metric] * (1 if is_better_higher(self.main_metric) else -1)

    @abstractmethod
    def verdicts(self, config: Any, prediction: dict[str, Any], target: Any) -> list[Verdict]:
        """The row's answer, or each of its answers, against the truth."""

    def marked(self, value: Any, prediction: dict[str, Any], target: Any) -> list[list[tuple[str, str]]]:
        """For the report: the input as one line of (text, label or ''), or as a true line and a given one."""
        return [[(self.input_text(value), "")]]

    def as_prediction(self, config: Any, target: Any) -> dict[str, Any]:
        """The prediction of a baseline that answers with this target."""
        raise NotImplementedError

    def baselines(self, config: Any, train: Dataset, validation: Dataset | None) -> dict[str, Baseline]:
        return {
            "most common": lambda: most_common(self, config, train),
            "TF-IDF linear": lambda: linear(self, config, train, validation),
        }

    def finish(self, model: Any, train: Dataset, validation: Dataset | None, logits: Tensor | None) -> Tensor | None:
        """Fit whatever gradients do not, once training is over.

        Takes the model's logits for the validation rows, and returns them as the finished model gives them.
        """
        return logits

    def trained_targets(self, config: Any) -> list[Any]:
        """Targets for the labels that a model has learnt from rows, and so could forget."""
        return self.known_targets(config)

    def rehearsal_targets(self, model: Any, config: Any, logits: Tensor, generator: torch.Generator) -> list[Any]:
        """The model's answers, drawn by their probabilities.

        They are targets for a model with `config`, which may have more labels.
        """
        known = self.known_targets(model.config)
        return [known[number] for number in drawn_classes(logits.softmax(1), generator)]

    def keep_fitted(
        self, old: Any, model: Any, train: Dataset, validation: Dataset | None, logits: Tensor | None
    ) -> Tensor | None:
        """In place of `finish`, after a rehearsal: carry over from the `old` model what that fitted on its own rows."""
        return logits

    def predict_inputs(self, model: Any, inputs: Iterable[Any], **options: Any) -> Predictions:
        """What `headzoo predict` prints for these inputs."""
        return model.iter_predictions(inputs, **options)

    def predict_texts(self, model: Any, texts: Sequence[str], **options: Any) -> Predictions:
        """The same for the words after `--text`."""
        return self.predict_inputs(model, texts, **options)

    def open_inputs(self, file: str, columns: ColumnsT) -> Table:
        """`open` for `predict`, which also takes one text a line."""
        path = Path(file).expanduser()
        if path.is_file() and file_type(path) not in TABLE_TYPES:
            return open_lines(path, self.layout(columns), (columns.text_columns or USUAL_TEXT_COLUMNS)[0])
        return self.open(file, file, columns)

    def read_inputs(
        self, files: Sequence[str], columns: ColumnsT, keep: Sequence[str]
    ) -> Iterator[tuple[Any, dict[str, Any]]]:
        """The input of each row, labelled or not, and its cells in the columns to `keep`."""
        table = joined([self.open_inputs(file, columns) for file in files])
        columns = replace(columns, text_columns=self.text_columns(table, columns))
        keep = find_columns(table, keep, "keep_columns") if keep else []
        rows = table.parse(lambda row: (self.read_input(row, columns), {name: row.get(name) for name in keep}))
        return (row for _, row in rows)

    def predict_files(
        self, model: Any, files: Sequence[str], columns: ColumnsT, keep: Sequence[str], **options: Any
    ) -> Predictions:
        """What `headzoo predict --input_file` prints: here one prediction for each row."""
        inputs, cells = tee(self.read_inputs(files, columns, keep))
        predictions = self.predict_inputs(model, (value for value, _ in inputs), **options)
        for prediction, (_, kept) in zip(predictions, cells, strict=True):
            if isinstance(prediction, dict):
                taken = {*prediction, *["truncated"] * model.may_truncate}
                prediction = {f"input_{k}" if k in taken else k: cell for k, cell in kept.items()} | prediction
            yield prediction


def drawn_classes(probabilities: Tensor, generator: torch.Generator) -> list[int]:
    return torch.multinomial(probabilities, 1, generator=generator)[:, 0].tolist()


def rarest_labels(rows: Sequence[Sequence[Any]], default: Any = None) -> list[Any]:
    """Strata for rows with several labels: each stands for its rarest."""
    counts = Counter(label for row in rows for label in row)
    return [min(row, key=lambda label: (counts[label], label), default=default) for row in rows]


def is_better_higher(metric: str) -> bool:
    return metric.removeprefix("eval_").removeprefix("label_") not in ("loss", "mae", "mse", "ece")


def _usual_column(table: Table, names: Sequence[str], role: str) -> list[str]:
    """The column with the first of the names or, failing that, the only one with any of them."""
    usual = usual_columns(table, names[:1]) or usual_columns(table, names)
    if len(usual) != 1:
        raise missing_column(table, f"cannot tell which column holds the {role}.", f"{role}_columns")
    return usual
