"""Named entities: runs of words that have a type. They are found with an encoder, or from features of the words."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from headzoo.defaults import Tuning
from headzoo.errors import UserError
from headzoo.models.runtime.entities import EntityOptions
from headzoo.models.specs.entities import FeatureTaggerSpec, NerSpec
from headzoo.models.specs.options import option
from headzoo.tasks.base import Printer, Task
from headzoo.tasks.ner.conll import conll_block
from headzoo.tasks.ner.labels import EntityLabels
from headzoo.tasks.ner.reader import FeatureReader, NerReader
from headzoo.tasks.ner.scorer import EntityScorer


@dataclass
class EntityPrinter(Printer):
    conll: bool = option(False, "Print a word and its tag on each line, in place of JSON.")

    @property
    def prints_text(self) -> bool:
        return self.conll

    def predict_keywords(self, given: dict[str, Any], has_columns: bool) -> dict[str, Any]:
        if self.conll and (has_columns or "min_precision" in given):
            raise UserError(
                "--conll has columns of its own: it does not go with CSV, --keep_columns or --min_precision"
            )
        return given | {"tags": True} if self.conll else given

    def line(self, prediction: Mapping[str, Any]) -> Mapping[str, Any] | str:
        return conll_block(prediction["words"], prediction["tags"]) if self.conll else prediction


TUNING = Tuning(
    reads_wording=True,
    min_steps=250,
    warmup_rows=0,
    one_epoch_rows=100_000,
    rate=3e-4,
    head_rate=3e-3,
    freeze_embeddings=True,
)
NER = Task(
    "ner",
    NerSpec,
    NerReader(),
    EntityLabels(),
    EntityScorer(),
    EntityOptions,
    EntityPrinter,
    TUNING,
    sample_name="ner_{split}.conll",
    baselines="headzoo.tasks.ner.feature_fitting:entity_baselines",
)
NER_FEATURES = replace(
    NER,
    name="ner_features",
    spec_class=FeatureTaggerSpec,
    reader=FeatureReader(),
    fit="headzoo.tasks.ner.feature_fitting:fit_tagger",
)
