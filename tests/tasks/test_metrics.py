import random

import pytest
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from headzoo.tasks import TASKS


def score(predicted, true):
    return TASKS["hierarchy"].scorer.score(None, [{"path": path} for path in predicted], [[path] for path in true])


def test_hand_values():
    true = [["A", "Other"], ["B", "Other"], ["A"], ["A", "x", "y"]]
    predicted = [["a", "Other"], ["A", "Other"], ["A", "x"], ["A", "x"]]
    assert score(predicted, true) == pytest.approx(
        {
            "path_accuracy": 1 / 4,
            "level_1_accuracy": 3 / 4,
            "level_2_accuracy": 2 / 3,
            "level_3_accuracy": 0,
            "mean_level_accuracy": (3 / 4 + 2 / 3) / 3,
            "micro_f1": 2 * 5 / 16,
            "macro_f1": (6 / 7 + 2 / 3 + 2 / 3) / 6,  # A, A/Other, A/x; B, B/Other and A/x/y score 0
        }
    )


@pytest.mark.parametrize("seed", range(10))
def test_against_scikit_learn(seed):
    chance = random.Random(seed)
    predicted, true = ([chance.choices("abc", k=chance.randint(1, 4)) for _ in range(60)] for _ in range(2))
    scores = score(predicted, true)
    nodes = MultiLabelBinarizer().fit_transform(
        [["/".join(path[: level + 1]) for level in range(len(path))] for path in true + predicted]
    )
    assert scores["path_accuracy"] == pytest.approx(accuracy_score(list(map(str, true)), list(map(str, predicted))))
    for average in ("micro", "macro"):
        assert scores[f"{average}_f1"] == pytest.approx(f1_score(nodes[:60], nodes[60:], average=average))
