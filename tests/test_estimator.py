"""`headzoo.Estimator` among scikit-learn's own tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from tiny import VOCABULARY, sample_frame

import headzoo

Y = np.arange(36) % 3
X = [f"{['card', 'parcel', 'invoice'][label]} {VOCABULARY[300 + row]}" for row, label in enumerate(Y)]


@pytest.fixture
def estimator(encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"freeze_encoder": True, "max_steps": 60, "head_learning_rate": 0.05, "save_strategy": "no"}
    yield lambda task="classify", **more: headzoo.Estimator(task, model_name_or_path=encoder, **options | more)
    assert not list(tmp_path.iterdir())


def test_it_is_cloned_cross_validated_and_searched(estimator):
    assert is_classifier(estimator()) and clone(estimator(seed=3)).get_params() == estimator(seed=3).get_params()
    with pytest.raises(NotFittedError):
        estimator().predict(X)
    assert cross_val_score(estimator(), X, Y * 5, cv=2, scoring="roc_auc_ovr").min() > 0.9
    search = GridSearchCV(estimator(lexicon=False), {"head_learning_rate": [0.0, 0.05]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"head_learning_rate": 0.05}


@pytest.mark.parametrize(
    ("task", "labels", "options"),
    [
        ("classify", [10, 2, 7], {}),
        ("classify", ["b", "C", "a"], {}),
        ("pair", [10, 2, 7], {}),
        ("hierarchy", ["a > y", "a > x", "B"], {}),
        ("rating", ["low", "high", "fair"], {"label_order": ["low", "fair", "high"], "loss": "cross_entropy"}),
    ],
)
def test_answers_and_columns_follow_classes(task, labels, options, estimator):
    texts, y = [(text, "no") for text in X] if task == "pair" else pd.Series(X, index=range(5, 41)), np.array(labels)[Y]
    fitted = pickle.loads(pickle.dumps(estimator(task, **options).fit(texts, y)))
    assert fitted.classes_.tolist() == sorted(labels) and fitted.predict(texts).dtype == y.dtype
    assert fitted.score(texts, y) > 0.8
    assert (fitted.classes_[fitted.predict_proba(texts).argmax(1)] == y).mean() > 0.8


def test_a_matrix_of_labels_gives_a_matrix(estimator):
    y = np.stack([Y > 0, Y == 1, Y == 2], axis=1).astype(int)
    fitted = estimator().fit(X, y)
    assert fitted.score(X, y) > 0.9 and fitted.predict_proba(X).shape == fitted.predict(X).shape == y.shape


def test_a_scale_of_numbers_is_a_regression(estimator):
    assert is_regressor(estimator("rating"))
    fitted = estimator("pair", head_learning_rate=0.3).fit(pairs := [(text, "no") for text in X], Y / 2)
    assert is_regressor(fitted) and fitted.score(pairs, Y / 2) > 0.5


def test_a_tagger_takes_lists_of_words():
    rows = sample_frame("ner")
    fitted = headzoo.Estimator("ner_features").fit(rows.tokens, rows.tags)
    assert fitted.score(rows.tokens, rows.tags) > 0.9 and fitted.predict(rows.tokens)[0]["tags"] == rows.tags[0]
