"""Rating: losses against hand values, decoding, scales, and metrics against scikit-learn."""

import json
import math
import random

import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn import metrics
from tiny import TEXTS, batch_of, close_to, decoded
from transformers import AutoModel

import headzoo
from headzoo.models.rating import RatingConfig, RatingModel
from headzoo.models.specs.rating import LOSSES
from headzoo.splits.rows import read_labelled
from headzoo.tasks import TASKS
from headzoo.tasks.rating.labels import learn_levels
from headzoo.tasks.rating.reader import RatingColumns, read_rating

TASK = TASKS["rating"]
FIT = {"num_train_epochs": 250, "head_learning_rate": 0.6, "save_strategy": "no", "validation_fraction": 0}


def rating_model(encoder, loss, levels=(0, 1, 2, 3, 4), **options):
    return RatingModel.from_encoder(encoder, levels=list(levels), loss=loss, precision="fp32", **options)


def loss_of(model, outputs, targets):
    """The head's loss when its linear layer gives `outputs`; and the gradient on them."""
    outputs = torch.tensor(outputs, dtype=torch.float32).view(len(targets), -1).requires_grad_()
    model.head.output = torch.nn.Identity()
    loss = model.head(outputs, torch.tensor(targets)).loss
    return loss.item(), torch.autograd.grad(loss, outputs)[0]


# Predictions and integer targets on a scale of 0 to 4, then mse, smooth_l1, masked_mse and masked_smooth_l1.
@pytest.mark.parametrize(
    ("predictions", "targets", "expected"),
    [
        ([2.5], [2], [0.25, 0.125, 0.25, 0.125]),
        ([6.0], [4], [4, 1.5, 0, 0]),
        ([5.0], [0], [25, 4.5, 25, 4.5]),  # beyond the wrong end
        ([-1.0], [4], [25, 4.5, 25, 4.5]),
        ([-0.5, 5.0, 4.5], [0, 3, 4], [4.5 / 3, 1.75 / 3, 4 / 3, 1.5 / 3]),
        ([-1.0, 7.0, -0.5], [0, 4, 0], [10.25 / 3, 3.125 / 3, 0, 0]),  # all masked
    ],
)
@pytest.mark.parametrize("lowest", [0, 1])
def test_regression_losses_equal_hand_values(predictions, targets, expected, lowest, encoder):
    for kind, value in zip(LOSSES[2:], expected, strict=True):
        model = rating_model(encoder, kind, range(lowest, lowest + 5))
        loss, gradient = loss_of(model, [p - 2 for p in predictions], [target + lowest for target in targets])
        assert loss == pytest.approx(value) and gradient.isfinite().all() and gradient.any() == bool(value)


@pytest.mark.parametrize(
    ("targets", "likelihoods"),
    [([2], [0.25]), ([1, 2, 10], [0.125, 0.25, 0.625]), ([6.0], [math.sqrt(0.25 * 0.625)]), ([11], [0.625])],
)
def test_cross_entropy_equals_hand_values(targets, likelihoods, encoder):
    logits = [[0, math.log(2), math.log(5)]] * len(targets)
    loss, _ = loss_of(rating_model(encoder, "cross_entropy", [1, 2, 10]), logits, targets)
    assert loss == pytest.approx(-sum(map(math.log, likelihoods)) / len(targets))


# With the cuts at -log 3 and log 3, a score of 0 is above the first level with 3/4 and above the second with 1/4.
@pytest.mark.parametrize(
    ("scores", "targets", "likelihoods"),
    [
        ([0], [2], [3 / 4, 3 / 4]),
        ([math.log(27)], [1], [1 / 82, 1 / 10]),  # beyond the wrong end
        ([0, 0, math.log(3)], [1, 3, 3], [1 / 4, 3 / 4, 3 / 4, 1 / 4, 9 / 10, 1 / 2]),
    ],
)
def test_the_ordinal_loss_equals_hand_values(scores, targets, likelihoods, encoder):
    model = rating_model(encoder, "ordinal", [1, 2, 3])
    model.head.cuts.data = torch.tensor([math.log(3), -math.log(3)]) / 10  # out of order, which must not matter
    assert loss_of(model, scores, targets)[0] == pytest.approx(-sum(map(math.log, likelihoods)) / len(likelihoods))


def test_ordinal_probabilities_fall_with_the_level_whatever_the_weights(encoder):
    head = rating_model(encoder, "ordinal", range(9)).head
    for parameter in head.parameters():
        torch.nn.init.normal_(parameter)
    assert (head(torch.randn(50, 32)).logits.diff() <= 0).all()


def test_the_rating_is_the_mean_and_the_label_the_median(encoder):
    expected = [{"rating": pytest.approx(0.4 + 0.25 * 2 + 3.5), "label": 2, "score": pytest.approx(0.25)}]
    softmax = rating_model(encoder, "cross_entropy", [1, 2, 10])
    assert decoded(softmax, torch.tensor([[0.4, 0.25, 0.35]]).log()) == expected
    assert decoded(rating_model(encoder, "ordinal", [1, 2, 10]), torch.tensor([[0.6, 0.35]]).logit()) == expected


def test_a_regression_is_clamped_when_it_predicts(encoder):
    predictions = decoded(rating_model(encoder, "mse", [1, 2, 9]), torch.tensor([[-3.0], [1.0], [7.0]]))
    assert [(row["rating"], row["label"]) for row in predictions] == [(1, 1), (3, 2), (9, 9)]


@pytest.mark.parametrize("loss", ["ordinal", "cross_entropy", "mse"])
def test_calibration_takes_the_certainty_from_logits_that_say_nothing(loss, encoder):
    torch.manual_seed(0)
    model = rating_model(encoder, loss)
    torch.nn.init.normal_(model.head.output.weight, std=0.3)
    logits = model.head(torch.randn(200, 32)).logits.detach().numpy()
    TASK.labels.calibrate(model.predictor(), logits, torch.randint(5, (200,)).tolist())
    assert model.config.temperature > 2


def test_fitted_cuts_mend_a_regression_that_leans_to_the_middle(encoder):
    torch.manual_seed(0)
    model, ratings = rating_model(encoder, "mse"), torch.randint(5, (1000,))
    logits = (2 + 0.6 * (ratings - 2) + 0.1 * torch.randn(1000))[:, None].numpy()

    def accuracy():
        return metrics.accuracy_score(ratings, [row["label"] for row in decoded(model, logits)])

    assert accuracy() < 0.7
    TASK.labels.calibrate(model.predictor(), logits, ratings.tolist())
    assert accuracy() > 0.97


def test_a_long_text_keeps_its_ending(encoder):
    model = rating_model(encoder, "ordinal", max_seq_length=8)
    [ids] = model.preprocess(["my card is " + "late " * 300 + "send the invoice"])["input_ids"]
    assert model.tokenizer.decode(ids) == "[CLS] my card is send the invoice [SEP]"


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_learns_and_reloads(loss, quick):
    rows = pd.read_csv(TASK.sample_file("train"))[:15]
    model = headzoo.train("rating", rows, loss=loss, **quick | FIT)
    assert headzoo.evaluate(model, rows)["mse"] < 0.15
    loaded = AutoModel.from_pretrained(quick["output_dir"])
    assert loaded.predict(TEXTS) == close_to(model.predict(TEXTS))
    loaded.train()(**batch_of(loaded, TEXTS), labels=torch.tensor([1, 2, 3, 4, 5])).loss.backward()
    assert all(parameter.grad is not None for parameter in loaded.parameters())


@pytest.mark.parametrize(
    ("scale", "options", "values"),
    [
        ([0, 1, 2, 3, 4], {}, None),
        ([0.5, 1.0, 4.5], {}, None),
        ([1, 2, 10], {}, None),
        ([-100, 0, 250_000], {"loss": "mse"}, None),
        (["poor", "none", "Very good"], {"label_order": ["poor", "none", "Very good"]}, [1, 2, 3]),
    ],
)
def test_predictions_are_in_the_users_units(scale, options, values, quick):
    texts = list(pd.read_csv(TASK.sample_file("train")).text[: len(scale)])
    model = headzoo.train("rating", pd.DataFrame({"text": texts, "Stars": scale}), **quick | FIT | options)
    predictions, values = json.loads(json.dumps(model.predict(texts))), values or scale
    assert [row["rating"] for row in predictions] == pytest.approx(values, abs=0.08 * (values[-1] - values[0]))
    if "loss" not in options:
        assert repr([row["label"] for row in predictions]) == repr(scale)


def test_real_values_train_with_validation_rows(quick, sample):
    rows = sample.assign(rating=[len(text) * math.pi + number / 1000 for number, text in enumerate(sample.text)])
    model = headzoo.train("rating", rows, **quick | {"num_train_epochs": 20})
    assert len(model.config.levels) > 90
    assert (model.config.levels[0], model.config.levels[-1]) == (rows.rating.min(), rows.rating.max())
    assert json.loads((quick["output_dir"] / "metrics.json").read_text())["validation"]["mse"] > 0
    assert headzoo.evaluate(model, rows)["mse"] < rows.rating.var()


def test_rounding_noise_makes_no_new_level():
    assert learn_levels([0.1 + 0.2, 0.3, 1, 10, 2]) == [0.3, 1, 2, 10]


@pytest.mark.parametrize("cell", [4, 4.0, "4", " 4.0 ", "4,0", "+4", "4 stars", "\N{FULLWIDTH DIGIT FOUR}"])
def test_ways_to_write_a_rating(cell):
    assert read_rating(cell, None) == 4


@pytest.mark.parametrize(
    ("cell", "order", "message"),
    [
        ("good", None, "give their order with --label_order"),
        ("inf", None, "not a number"),
        ("1e999", None, "not a number"),
        ("1,000", None, "decimals or thousands"),
        ("god", ["bad", "good"], "Did you mean good"),
    ],
)
def test_a_bad_rating_is_named_with_its_row(cell, order, message, quick):
    rows = pd.DataFrame({"text": ["a", "b"], "label": [None, cell]})
    with pytest.raises(headzoo.UserError, match=f"row 2: .*{message}"):
        headzoo.train("rating", rows, label_order=order, **quick)


@pytest.mark.parametrize("options", [{}, {"column_names": ["rating", "text"], "backslash_escapes": True}])
def test_yelps_csv_reads_as_it_is(options, tmp_path):
    (tmp_path / "a.csv").write_text(r'"5","One.\n\nThe \""best\"" caf\u00e9 \\n"' + '\n"1","Two"\n')
    columns = RatingColumns(**options)
    rows = read_labelled(TASK.reader, TASK.reader.open(tmp_path / "a.csv", "data", columns), columns)
    assert (rows["input"][:], rows["target"][:]) == (['One.\n\nThe "best" café \\n', "Two"], [5, 1])


def test_a_model_trained_without_a_header_reads_files_with_or_without_one(command, quick, tmp_path):
    (bare := tmp_path / "bare.csv").write_text('"5","so good"\n"1","so bad"\n')
    (headed := tmp_path / "headed.csv").write_text("Text\nso good\nso bad\n")
    assert command("train", "yelp5", train_file=bare, **quick)[0] == 0
    outputs = [command("predict", quick["output_dir"], input_file=file)[1] for file in (bare, headed)]
    assert len(outputs[0]) == 2 and outputs[0] == outputs[1]


@pytest.mark.parametrize("seed", range(10))
def test_metrics_equal_scikit_learns(seed):
    chance, levels = random.Random(seed), [1, 2, 5, 10]
    true, labels = chance.choices([*levels, 7], k=40), chance.choices(levels[: 1 + seed % 4], k=40)
    ratings = [chance.uniform(1, 10) for _ in true]
    predictions = [{"rating": rating, "label": label} for rating, label in zip(ratings, labels, strict=True)]
    assert TASK.scorer.score(RatingConfig(levels=levels), predictions, true) == pytest.approx(
        {
            "mae": metrics.mean_absolute_error(true, ratings),
            "mse": metrics.mean_squared_error(true, ratings),
            "label_mae": metrics.mean_absolute_error(true, labels),
            "label_mse": metrics.mean_squared_error(true, labels),
            "accuracy": metrics.accuracy_score(true, labels),
            "quadratic_weighted_kappa": metrics.cohen_kappa_score(true, labels, weights="quadratic"),
            "pearson": stats.pearsonr(true, ratings)[0],
            "spearman": stats.spearmanr(true, ratings)[0],
        }
    )
