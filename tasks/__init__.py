"""The registry. A new task is a model, its spec, a task package, a recipe, a sample, and a line here and in `auto`."""

from headzoo.models.specs.base import ModelSpec
from headzoo.tasks.base import Task
from headzoo.tasks.classify import CLASSIFY
from headzoo.tasks.hierarchy import HIERARCHY
from headzoo.tasks.ner import NER, NER_FEATURES
from headzoo.tasks.pair import PAIR
from headzoo.tasks.rating import RATING
from headzoo.tasks.retrieval import RETRIEVAL

TASKS: dict[str, Task] = {task.name: task for task in (CLASSIFY, HIERARCHY, PAIR, RETRIEVAL, NER, RATING, NER_FEATURES)}
BY_MODEL_TYPE = {task.spec_class.model_type: task for task in TASKS.values()}


def task_of(spec: ModelSpec) -> Task:
    return BY_MODEL_TYPE[spec.model_type].variant(vars(spec))
