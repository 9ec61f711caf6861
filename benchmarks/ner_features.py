"""Entity F1 of the feature tagger's feature sets against learners, on a file that is held out for choosing."""

import sys
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_expit
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import AdaBoostClassifier
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import print_table, read_splits
from headzoo.models.feature_tagger import FeatureTaggerConfig, FeatureTaggerModel
from headzoo.models.runtime.entities import EntityOptions, Passage
from headzoo.models.runtime.predictor import log_softmax
from headzoo.models.runtime.tags import allowed_moves, best_runs, run_tags
from headzoo.models.specs.entities import FEATURE_GROUPS
from headzoo.settings.recipes import load_recipe
from headzoo.tasks.ner import NER_FEATURES
from headzoo.tasks.ner.feature_fitting import feature_matrix, fit_linear, prepare

ORIGINAL = load_recipe("conll2002_es")[1]["feature_groups"]
FEATURE_SETS: dict[str, dict[str, Any]] = {
    "words, window 1": {"feature_groups": ["word"], "window": 1},
    **{f"the original's, window {n}": {"feature_groups": ORIGINAL, "window": n} for n in (1, 2, 3)},
    "all, window 2": {"feature_groups": list(FEATURE_GROUPS), "window": 2},
}
FOLDS = 3
STUMP_FEATURES = 1000  # a stump search over every feature takes hours


@dataclass
class Problem:
    """Each learner returns log probabilities of the tags for the held-out words."""

    model: FeatureTaggerModel
    train: Any
    tags: np.ndarray
    lengths: np.ndarray  # of the training sentences
    held: Any
    held_lengths: np.ndarray
    stumps: int

    def linear(self, train: Any, tags: np.ndarray, held: Any, **options: Any) -> np.ndarray:
        config = FeatureTaggerConfig(cost=self.model.config.cost, **options)
        weights, bias = fit_linear(config, train, tags, len(self.model.config.output_names()), 0)
        return log_expit(held @ weights + bias)

    @cached_property
    def first_pass(self) -> np.ndarray:
        return self.linear(self.train, self.tags, self.held)

    def two_pass(self) -> np.ndarray:
        """The second pass trains on tags that a model gave without having seen those sentences, as at prediction."""
        folds = np.repeat(np.arange(len(self.lengths)) * FOLDS // len(self.lengths), self.lengths)
        parts = (
            self.linear(self.train[folds != k], self.tags[folds != k], self.train[folds == k]) for k in range(FOLDS)
        )
        train = sparse.hstack([self.train, self._tags_before(np.concatenate(list(parts)), self.lengths)], "csr")
        held = sparse.hstack([self.held, self._tags_before(self.first_pass, self.held_lengths)], "csr")
        # Alone, the second pass leans on the first one's mistakes, so the two vote.
        return (self.linear(train, self.tags, held) + self.first_pass) / 2

    def _tags_before(self, logits: np.ndarray, lengths: np.ndarray) -> Any:
        names, columns = self.model.config.output_names(), []
        for runs, length in zip(self.decode(logits, lengths), lengths, strict=True):
            tags = [0, 0, *map(names.index, run_tags((run[:3] for run in runs), length, bioes=True))]
            columns += [(tags[word], len(names) + tags[word + 1]) for word in range(length)]
        return sparse.csr_array(np.eye(2 * len(names), dtype=np.float32)[np.array(columns)].sum(1))

    def fitted(self, *steps: Any) -> np.ndarray:
        learner = make_pipeline(*steps).fit(self.train, self.tags)
        logits = np.full((self.held.shape[0], len(self.model.config.output_names())), -50.0)
        logits[:, learner.classes_] = np.log(learner.predict_proba(self.held) + 1e-20)
        return logits

    def decode(self, logits: np.ndarray, lengths: np.ndarray) -> Any:
        names = self.model.config.output_names()
        return best_runs(np.split(log_softmax(logits), lengths.cumsum()[:-1]), allowed_moves(names), names)


LEARNERS: dict[str, Callable[[Problem], np.ndarray]] = {
    "logistic": lambda p: p.first_pass,
    "perceptron": lambda p: p.linear(p.train, p.tags, p.held, learner="perceptron"),
    "two-pass": Problem.two_pass,
    "adaboost": lambda p: p.fitted(
        SelectKBest(chi2, k=min(STUMP_FEATURES, p.train.shape[1])),
        AdaBoostClassifier(n_estimators=p.stumps, learning_rate=0.5, random_state=0),
    ),
    "svd-mlp": lambda p: p.fitted(
        TruncatedSVD(min(200, p.train.shape[1]), n_iter=1, random_state=0),
        StandardScaler(),
        MLPClassifier((256,), batch_size=256, learning_rate_init=2e-3, max_iter=8, random_state=0),
    ),
}


def main() -> None:
    parser = ArgumentParser(description=__doc__, epilog="Other flags are those of `headzoo train ner_features`.")
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--sets", nargs="+", choices=FEATURE_SETS, default=list(FEATURE_SETS))
    parser.add_argument("--stumps", type=int, default=100)
    parser.add_argument("--cost", type=float, default=FeatureTaggerConfig.cost)
    options, flags = parser.parse_known_args()
    task, rows = NER_FEATURES, []
    splits: Any = read_splits(task.name, flags)
    space = task.labels.fit(splits.train["target"][:], splits.columns)
    for name in options.sets:
        config = FeatureTaggerConfig(cost=options.cost, **space | FEATURE_SETS[name])
        unused = {f"{group}_file": None for group in ("lemma", "gazetteer") if group not in config.feature_groups}
        model, matrix, tags = prepare(config, splits.train, replace(splits.columns, **unused), 0)
        train, held = ([Passage.of(v, config) for v in part["input"][:]] for part in (splits.train, splits.validation))
        lengths, held_lengths = (np.array([len(each.spans) for each in part]) for part in (train, held))
        problem = Problem(model, matrix, tags, lengths, feature_matrix(model, held), held_lengths, options.stumps)
        rows.append({"features": name})
        for learner in options.learners:
            found = problem.decode(LEARNERS[learner](problem), held_lengths)
            predictions = [each.prediction(runs, EntityOptions()) for each, runs in zip(held, found, strict=True)]
            rows[-1][learner] = f"{task.scorer.score(config, predictions, splits.validation['target'][:])['f1']:.3f}"
            print(rows[-1], file=sys.stderr)
    print_table(rows)


if __name__ == "__main__":
    main()
