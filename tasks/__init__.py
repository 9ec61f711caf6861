"""The registry. A new task is a model file, a task file, a recipe, a sample, and a line here and in `models`."""

from typing import Any

from headzoo.tasks.base import Task
from headzoo.tasks.hierarchy import HierarchyTask
from headzoo.tasks.ner import NerTask
from headzoo.tasks.ner.features import FeatureTask
from headzoo.tasks.pair import PairTask
from headzoo.tasks.rating import RatingTask
from headzoo.tasks.retrieval import RetrievalTask

TASKS: dict[str, Task[Any]] = {
    task.name: task for task in (HierarchyTask(), PairTask(), RetrievalTask(), NerTask(), RatingTask(), FeatureTask())
}


def task_of(model: object) -> Task[Any]:
    return next(task for task in TASKS.values() if type(model) is task.model_class)
