"""Sentence pairs: two texts have one class, which may be far rarer than the rest, or a value on a scale."""

from dataclasses import replace

from headzoo.defaults import Tuning
from headzoo.models.runtime.predictor import RankOptions
from headzoo.models.specs.classes import PairSpec
from headzoo.tasks.base import Task
from headzoo.tasks.classify.scorer import ClassScorer
from headzoo.tasks.pair.labels import PairLabels
from headzoo.tasks.pair.reader import PairReader
from headzoo.tasks.rating.labels import Scale
from headzoo.tasks.rating.scorer import ScaleScorer


class PairScorer(ClassScorer):
    main_metric = "macro_f1"


TUNING = Tuning(
    reads_wording=True,
    min_steps=150,
    warmup_rows=0,
    one_epoch_rows=20_000,
    rate=1.5e-4,
    freeze_embeddings=True,
    frozen_share=1 / 3,
)
SIMILARITY_TUNING = replace(TUNING, reads_wording=False, min_steps=0, warmup_rows=20_000)
_ON_A_SCALE = Task("pair", PairSpec, PairReader(), Scale(), ScaleScorer(), tuning=SIMILARITY_TUNING)
PAIR = Task(
    "pair",
    PairSpec,
    PairReader(),
    PairLabels(),
    PairScorer(),
    RankOptions,
    tuning=TUNING,
    variants={"ordered": _ON_A_SCALE},
)
