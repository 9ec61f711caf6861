"""What a model has to beat: the most common answer, and a linear model on TF-IDF."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from datasets import Dataset

from headzoo.models.specs.base import ModelSpec
from headzoo.tasks.base import Task
from headzoo.tasks.scorer import Prediction

Predict = Callable[[Sequence[Any]], Sequence[Prediction]]
Baseline = Callable[[], Predict]  # it trains when it is called
COSTS = (1, 0.3, 3)


def simple_baselines(task: Task, spec: ModelSpec, train: Dataset, validation: Dataset | None) -> dict[str, Baseline]:
    return {
        "most common": lambda: most_common(task, spec, train),
        "TF-IDF linear": lambda: linear(task, spec, train, validation),
    }


def most_common(task: Task, spec: ModelSpec, train: Dataset) -> Predict:
    targets = {str(target): target for target in train["target"][:]}
    [(commonest, _)] = Counter(map(str, train["target"][:])).most_common(1)
    return lambda inputs: [task.scorer.as_prediction(spec, targets[commonest]) for _ in inputs]


def linear(task: Task, spec: ModelSpec, train: Dataset, validation: Dataset | None) -> Predict:
    """A linear SVM with each distinct target as a class, or ridge regression on numbers. Validation picks C."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import
    from sklearn.linear_model import Ridge
    from sklearn.svm import LinearSVC

    def vectors(inputs: Sequence[Any]) -> Any:
        return transform(list(map(task.reader.input_text, inputs)))

    texts, targets = list(map(task.reader.input_text, train["input"][:])), train["target"][:]
    transform = TfidfVectorizer(sublinear_tf=True).fit(texts).transform
    matrix, by_name = transform(texts), {str(target): target for target in targets}

    def fitted(cost: float) -> Callable[[Any], list[Prediction]]:
        if isinstance(targets[0], float):
            ridge = Ridge(1 / cost).fit(matrix, targets)
            return lambda rows: [task.scorer.as_prediction(spec, float(value)) for value in ridge.predict(rows)]
        svm = LinearSVC(C=cost, dual=True, random_state=0).fit(matrix, list(map(str, targets)))
        return lambda rows: [task.scorer.as_prediction(spec, by_name[name]) for name in svm.predict(rows)]

    if validation is None:
        best = fitted(COSTS[0])
    else:
        held, truth = vectors(validation["input"][:]), validation["target"][:]
        best = max(map(fitted, COSTS), key=lambda model: task.scorer.merit(task.scorer.score(spec, model(held), truth)))
    return lambda inputs: best(vectors(inputs))
