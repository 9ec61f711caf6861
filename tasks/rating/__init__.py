"""Ratings: each text has a value on an ordered scale."""

from headzoo.defaults import Tuning
from headzoo.models.specs.rating import RatingSpec
from headzoo.tasks.base import Task
from headzoo.tasks.rating.labels import Scale
from headzoo.tasks.rating.reader import RatingReader
from headzoo.tasks.rating.scorer import ScaleScorer

TUNING = Tuning(
    reads_wording=True,
    min_steps=150,
    warmup_rows=0,
    one_epoch_rows=35_000,
    rate=2e-4,
    head_rate=3e-3,
    freeze_embeddings=True,
)
RATING = Task("rating", RatingSpec, RatingReader(), Scale(), ScaleScorer(), tuning=TUNING)
