"""Flat classes: each text has one, or any number."""

from dataclasses import replace

from headzoo.defaults import Tuning
from headzoo.models.runtime.predictor import RankOptions
from headzoo.models.specs.classes import ClassifySpec
from headzoo.tasks.base import Task
from headzoo.tasks.classify.labels import NamedClasses, SeveralLabels
from headzoo.tasks.classify.reader import ClassReader
from headzoo.tasks.classify.scorer import ClassScorer, LabelsScorer

TUNING = Tuning(one_epoch_rows=50_000, rate=2e-4)
_ONE = Task("classify", ClassifySpec, ClassReader(), NamedClasses(), ClassScorer(), RankOptions, tuning=TUNING)
CLASSIFY = replace(_ONE, variants={"several_labels": replace(_ONE, labels=SeveralLabels(), scorer=LabelsScorer())})
