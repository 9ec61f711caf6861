"""Fitting the feature tagger: a linear model from scikit-learn, with no encoder and no Trainer."""

import logging
import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Perceptron

from headzoo.data.files import read_lines
from headzoo.errors import UserError
from headzoo.models.feature_tagger import FeatureTaggerConfig, FeatureTaggerModel
from headzoo.models.runtime.entities import Passage
from headzoo.models.runtime.names import name_key
from headzoo.models.runtime.word_features import LONGEST_NAME, KeyTable, digest, name_keys, word_key
from headzoo.tasks.base import Task
from headzoo.tasks.baselines import Baseline, Predict
from headzoo.tasks.ner.labels import EntityLabels
from headzoo.tasks.ner.reader import FeatureColumns
from headzoo.tasks.privacy import common_items

log = logging.getLogger(__name__)
WITHOUT_POS = 0.1  # of the training rows, so that a model with parts of speech still works on raw text
ABSENT_TAG_BIAS = -30.0


def fit_tagger(fields: Mapping[str, Any], train: Dataset, columns: FeatureColumns, seed: int) -> FeatureTaggerModel:
    model, matrix, tags = prepare(FeatureTaggerConfig(**fields), train, columns, seed)
    log.info("Fitting %d features of %d words", matrix.shape[1] - 1, len(tags))
    weights, bias = fit_linear(model.config, matrix, tags, len(model.bias), seed)
    model.weights.data, model.bias.data = torch.tensor(weights).float(), torch.tensor(bias).float()
    return model


def entity_baselines(task: Task, spec: object, train: Dataset, validation: Dataset | None) -> dict[str, Baseline]:
    def tagger() -> Predict:
        return fit_tagger(task.labels.fit(train["target"][:], None), train, FeatureColumns(), 0).predict

    return {"no entities": lambda: lambda inputs: [{"entities": []} for _ in inputs], "feature tagger": tagger}


def prepare(
    config: FeatureTaggerConfig, train: Dataset, columns: FeatureColumns, seed: int
) -> tuple[FeatureTaggerModel, Any, np.ndarray]:
    """A model with its tables but no weights; a sparse matrix of the training words; and their tags."""
    files = {"lemma": columns.lemma_file, "gazetteer": columns.gazetteer_file}
    for name, file in files.items():
        if file and name not in config.feature_groups:
            raise UserError(f"--{name}_file does not apply: --feature_groups lacks {name}")
    passages = [Passage.of(value, config) for value in train["input"][:]]
    lacking = {name for name, file in files.items() if not file}
    lacking |= set() if any(passage.pos for passage in passages) else {"pos"}
    config.feature_groups = [name for name in config.feature_groups if name not in lacking]
    if not config.feature_groups:
        raise UserError("no feature group is left: lemma and gazetteer need their files, and pos its column")
    log.info("Features: %s", ", ".join(config.feature_groups))

    model, chance = FeatureTaggerModel(config).eval(), random.Random(seed)
    if columns.lemma_file:
        model.set_table("lemmas", KeyTable.of(_lemmas(columns.lemma_file, columns.encoding)))
    if columns.gazetteer_file:
        model.set_table("gazetteer", KeyTable.of(_names(columns.gazetteer_file, columns.encoding, config)))
    passages = [replace(each, pos=None) if chance.random() < WITHOUT_POS else each for each in passages]
    by_passage = model.predictor().keys(passages)
    rows = ((each.text, own.ravel().tolist()) for each, own in zip(passages, by_passage, strict=True))
    keys = np.array(sorted(common_items(rows)), np.int64)
    model.set_table("features", KeyTable(keys, np.arange(1, len(keys) + 1)))
    tags = [tag for row in EntityLabels().encode(config, train["target"][:]) for tag in row]
    return model, feature_matrix(model, passages), np.array(tags)


def feature_matrix(model: FeatureTaggerModel, passages: Sequence[Passage]) -> Any:
    """(words, the model's rows of weights), sparse."""
    table = model.table("features")
    rows = table.get(np.concatenate(model.predictor().keys(passages)), 0).astype(np.int32)
    starts = np.arange(0, rows.size + 1, rows.shape[1], dtype=np.int32)
    return csr_array(((rows > 0).ravel().astype(float), rows.ravel(), starts), (len(rows), len(table.keys) + 1))


def fit_linear(
    config: FeatureTaggerConfig, matrix: Any, tags: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Weights, (features, count), and biases: each of `count` tags against the rest."""
    # With far more features than rows of a tag, the dual problem takes a fraction of the time.
    logistic = LogisticRegression(C=config.cost, solver="liblinear", dual=True, tol=0.1, max_iter=30, random_state=seed)
    learner = logistic if config.learner == "logistic" else Perceptron(max_iter=30, random_state=seed)
    weights, bias = np.zeros((matrix.shape[1], count), np.float32), np.full(count, ABSENT_TAG_BIAS)
    for tag in np.unique(tags):
        if (tags == tag).all():
            bias[tag] = 0
            continue
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            learner.fit(matrix, tags == tag)
        weights[:, tag], bias[tag] = learner.coef_[0], learner.intercept_[0]
    return weights, bias


def _cells(file: str, encoding: str | None) -> Iterator[tuple[str, list[str]]]:
    for number, line in enumerate(read_lines(Path(file).expanduser(), encoding), 1):
        if line.strip():
            yield f"{file}, line {number}", [cell.strip() for cell in line.strip().split("\t")]


def _lemmas(file: str, encoding: str | None) -> Iterator[tuple[int, int]]:
    for place, cells in _cells(file, encoding):
        if len(cells) != 2:
            raise UserError(f"{place}: expected a lemma, a tab and a form")
        yield word_key(cells[1]), word_key(cells[0])


def _names(file: str, encoding: str | None, config: FeatureTaggerConfig) -> Iterator[tuple[int, int]]:
    for place, (name, *kind) in _cells(file, encoding):
        words = Passage.of(name, config).words
        if not 0 < len(words) <= LONGEST_NAME or len(kind) > 1:
            raise UserError(f"{place}: expected a name of up to {LONGEST_NAME} words, and perhaps a tab and its type")
        *_, [key] = name_keys(np.array(list(map(word_key, words))))
        yield key, digest(name_key("".join(kind)))
