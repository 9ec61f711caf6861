"""Linear models on TF-IDF and on a frozen encoder's vectors. The validation rows choose how much they are held back."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC
from torch.nn.functional import normalize

from benchmarks.common import DEVICE, Result
from benchmarks.peers import Classes
from headzoo.models.hierarchy import HierarchyModel
from headzoo.splits.loading import Splits

COSTS = (30, 3, 0.3)  # few validation rows often tie; the first then wins, and the last would underfit
UNSPACED_WORD_LENGTH = 12  # where the "words" are longer on average, the script has no spaces


def on_tfidf(splits: Splits) -> Result:
    """Words and pairs of words or, in a script without spaces, characters and pairs of them."""
    texts = list(map(splits.task.reader.input_text, splits.train["input"][:]))
    is_unspaced = sum(map(len, texts)) > UNSPACED_WORD_LENGTH * sum(len(text.split()) for text in texts)
    vectorizer = TfidfVectorizer(analyzer="char" if is_unspaced else "word", ngram_range=(1, 2), sublinear_tf=True)
    return _best_model(splits, vectorizer.fit(texts).transform, is_sparse=True)


def on_frozen_vectors(splits: Splits, encoder: str) -> Result:
    model = HierarchyModel.from_encoder(encoder, paths=[["a"], ["b"]]).to(DEVICE)
    return _best_model(splits, lambda texts: normalize(model.embed(texts)).numpy(), is_sparse=False)


def _matrix(inputs: Sequence[Any], vectorize: Callable[[list[str]], Any], is_sparse: bool) -> Any:
    """Of a pair: both vectors, their product and their gap."""
    if isinstance(inputs[0], str):
        return vectorize(list(inputs))
    first, second = (vectorize(list(texts)) for texts in zip(*inputs, strict=True))
    if is_sparse:
        return sparse.hstack([first, second, first.multiply(second), abs(first - second)], format="csr")
    return np.hstack([first, second, first * second, abs(first - second)])


def _best_model(splits: Splits, vectorize: Callable[[list[str]], Any], is_sparse: bool) -> Result:
    classes = Classes(splits, regression=isinstance(splits.train["target"][0], float))
    assert splits.validation is not None and splits.test is not None
    train, validation, test = (
        _matrix(rows["input"][:], vectorize, is_sparse) for rows in (splits.train, splits.validation, splits.test)
    )
    labels, results = np.array(classes.numbers(splits.train)), []
    for cost in COSTS:
        outputs = _fitted(classes, cost, is_sparse, train, labels)
        classes.tune(held := outputs(validation), splits.validation)
        scores = classes.score(held, splits.validation), classes.score(outputs(test), splits.test)
        results.append(Result(*scores, f"C {cost}"))
    return max(results, key=lambda result: splits.task.scorer.merit(result.validation))


def _fitted(classes: Classes, cost: float, is_sparse: bool, matrix: Any, labels: np.ndarray) -> Callable[[Any], Any]:
    """From a matrix to what `Classes.score` takes. On sparse rows with one class, an SVM is quicker and no worse."""
    if classes.regression:
        ridge = Ridge(1 / cost).fit(matrix, labels)
        return lambda rows: ridge.predict(rows)[:, None]
    logistic = LogisticRegression(C=cost, max_iter=1000)
    if classes.several:
        return OneVsRestClassifier(logistic).fit(matrix, labels).predict_proba
    model = (LinearSVC(C=cost, random_state=0) if is_sparse else logistic).fit(matrix, labels)
    return lambda rows: np.eye(len(classes))[model.predict(rows)]
