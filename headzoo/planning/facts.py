"""All that a plan may depend on, besides the flags: facts about the rows, the encoder and the hardware."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean
from typing import Any

from headzoo.data.storage import evenly_spaced, values
from headzoo.errors import UserError
from headzoo.models.specs.base import DEFAULT_SEQ_LENGTH, ModelSpec
from headzoo.planning.languages import language_shares
from headzoo.settings.run_settings import Settings
from headzoo.splits.loading import Splits
from headzoo.tasks.labels import LabelSpace

MEASURED_ROWS = 500
BYTES_A_TOKEN = 4.2


@dataclass(frozen=True)
class RowFacts:
    training: int
    validation: int
    labels: int
    tokens: float = 0  # in a row, on average; guessed from its bytes, since no tokenizer is chosen yet
    tokens_when_cut: float = 0  # the same, if only the first window of each is read
    test: int = 0
    folds: int = 0
    run_on: bool = False  # whether the training rows, as they were sampled, follow one another in a text
    fields: Mapping[str, Any] = field(default_factory=dict)  # of the new model's spec: from the rows, then the flags
    language_shares: Mapping[str, float] = field(default_factory=dict)  # other than English, if no encoder is named
    old: ModelSpec | None = None  # a trained model of the same task, to go on from
    missing_share: float = 0  # of its rows, those with a label that these rows lack


@dataclass(frozen=True)
class EncoderFacts:
    name: str
    width: int
    vocabulary: int
    layers: int  # that can be frozen one by one
    is_pretrained: bool = True
    own_options: Mapping[str, Any] = field(default_factory=dict)  # the model's options that it asks for

    @property
    def is_sentence_encoder(self) -> bool:
        return "pooling" in self.own_options

    @property
    def layer_weights(self) -> int:
        """Those that each token passes, as in BERT."""
        return 12 * self.width**2 * max(1, self.layers)

    @property
    def weights(self) -> int:
        return self.layer_weights + self.vocabulary * self.width


@dataclass(frozen=True)
class Hardware:
    has_accelerator: bool
    has_bf16: bool = True
    flops: float = 0  # as measured, over all processes. Only a time limit or an estimate may depend on it


def row_facts(settings: Settings, splits: Splits) -> RowFacts:
    """It refuses rows that give no model, or that the model could not be scored on."""
    task, encoder, targets, old = splits.task, settings.run.model_name_or_path, splits.train["target"][:], splits.old
    try:
        labels = task.labels.fit(targets, splits.columns, old)
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"{splits.name}: {error}") from error
    fields = {"columns": splits.columns.remembered(), **splits.survey, **labels, **settings.model}
    spec = task.spec_class.of(fields)
    splits.check_labels(spec)
    is_ours_to_choose = task.has_encoder and encoder is None
    sample = splits.train.select(evenly_spaced(len(splits.train), MEASURED_ROWS))["input"][:] if targets else []
    lengths = [2 + len(task.reader.input_text(value).encode()) / BYTES_A_TOKEN for value in sample] or [0]
    return RowFacts(
        tokens=fmean(lengths),
        tokens_when_cut=fmean(min(length, fields.get("max_seq_length") or DEFAULT_SEQ_LENGTH) for length in lengths),
        folds=len(splits.folds),
        run_on=task.reader.in_sequence(values(splits.train, "input"), splits.columns),
        test=len(splits.test or ()),
        training=len(splits.train),
        validation=len(splits.validation or ()),
        labels=len(spec.label_names()),
        fields=fields,
        language_shares=language_shares(task, splits.train, task.labels.label_texts(spec)) if is_ours_to_choose else {},
        old=old,
        missing_share=_missing_share(task.labels, targets, old) if old and targets else 0,
    )


def _missing_share(labels: LabelSpace[Any], targets: Sequence[Any], old: ModelSpec) -> float:
    old_targets, counts = zip(*labels.known(old), strict=True)
    strata = iter(labels.strata([*targets, *old_targets]))  # in one call, since they depend on one another
    present, names = set(islice(strata, len(targets))), labels.class_counts(targets).keys()
    lacking = (
        count
        for target, stratum, count in zip(old_targets, strata, counts, strict=True)
        if stratum not in present and not names & labels.class_counts([target]).keys()
    )
    return sum(lacking) / max(sum(counts), 1)
