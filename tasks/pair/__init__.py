"""Sentence pairs: two texts have one class, and one class may be far rarer than the rest."""

from headzoo.defaults import Tuning
from headzoo.models.runtime.predictor import RankOptions
from headzoo.models.specs.pair import PairSpec
from headzoo.tasks.base import Task
from headzoo.tasks.pair.labels import ClassLabels
from headzoo.tasks.pair.reader import PairReader
from headzoo.tasks.pair.scorer import ClassScorer

TUNING = Tuning(warmup_rows=0, one_epoch_rows=20_000, rate=1.5e-4, freeze_embeddings=True, frozen_share=1 / 3)
PAIR = Task("pair", PairSpec, PairReader(), ClassLabels(), ClassScorer(), RankOptions, tuning=TUNING)
