"""The CRF against brute force, and tags and scores against seqeval."""

import itertools
import random

import pytest
import torch
from seqeval.metrics import classification_report
from seqeval.metrics.sequence_labeling import get_entities

from headzoo.models.heads.crf import Crf
from headzoo.models.runtime.tags import best_runs, run_tags, tag_names, tag_runs
from headzoo.models.specs.entities import EntitySpec
from headzoo.tasks import TASKS
from headzoo.tasks.ner.annotations import tagged_entities

TYPES = ["A", "B"]
TAGS = tag_names(TYPES)


def new_crf(**options):
    crf = Crf(TYPES, **options)
    crf.reset_parameters()
    return crf


def decode(crf, rows):
    log_chances = [row.detach().double().log_softmax(1).numpy() for row in rows]
    return best_runs(log_chances, crf.moves().detach().double().numpy(), TAGS)


def every_sequence(crf, logits):
    """The log probability of each sequence that the CRF may give."""
    scores, chained = {}, crf.transitions is not None
    for numbers in itertools.product(range(len(TAGS)), repeat=len(logits)):
        names = [TAGS[number] for number in numbers]
        if not chained or run_tags(tag_runs(names), len(names), bioes=True) == names:
            moves = sum(crf.transitions[a, b] for a, b in itertools.pairwise([0, *numbers, 0])) if chained else 0
            scores[numbers] = sum(logits[place, number] for place, number in enumerate(numbers)) + moves
    return dict(zip(scores, torch.stack(list(scores.values())).log_softmax(0), strict=True))


@pytest.mark.parametrize("chained", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_loss_gradient_best_sequence_and_scores_equal_brute_force(seed, chained):
    torch.manual_seed(seed)
    crf, lengths = new_crf(chained=chained), [3, 1, 0, 2]
    if chained:
        torch.nn.init.normal_(crf.transitions)
    leaf = (2 * torch.randn(len(lengths), 3, len(TAGS))).requires_grad_()
    real = torch.arange(3) < torch.tensor(lengths)[:, None]
    found = decode(crf, [own[:length] for own, length in zip(leaf, lengths, strict=True)])
    labels, expected = torch.full((len(lengths), 3), -100), 0
    for row, (length, runs) in enumerate(zip(lengths, found, strict=True)):
        if not length:
            assert runs == []
            continue
        chances = every_sequence(crf, leaf[row, :length])
        best, true = max(chances, key=chances.get), random.Random(seed).choice(list(chances))
        assert [run[:3] for run in runs] == tag_runs(TAGS[number] for number in best)
        for first, stop, _, score in runs:
            alike = (value.exp().item() for tags, value in chances.items() if tags[first:stop] == best[first:stop])
            assert score == pytest.approx(sum(alike), abs=1e-5)
        labels[row, :length] = torch.tensor(true)
        expected = expected - chances[true] / len(lengths)
    loss, leaves = crf.loss(leaf, real, labels), [leaf, *crf.parameters()]
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(torch.autograd.grad(loss, leaves), torch.autograd.grad(expected, leaves))


def test_the_sequence_is_valid_however_sure_the_logits_are_of_a_wrong_one():
    logits = torch.zeros(1, 3000, len(TAGS))
    logits[0, :, TAGS.index("I-A")] = 80
    [[(first, stop, kind, score)]] = decode(new_crf(), logits)
    assert (first, stop, kind) == (0, 3000, "A") and score == pytest.approx(1)


@pytest.mark.parametrize("seed", range(20))
def test_entities_and_their_scores_equal_seqevals(seed):
    chance = random.Random(seed)
    choices = ["O"] * 3 + [tag for tag in TAGS if seed % 2 or tag[0] in "BI"]
    true = [chance.choices(choices, k=chance.randint(1, 12)) for _ in range(30)]
    given = [[tag if chance.random() < 0.8 else chance.choice(choices) for tag in row] for row in true]
    for row in true:
        assert tag_runs(row) == [(first, last + 1, kind) for kind, first, last in get_entities(row)]
        assert all(tag_runs(run_tags(tag_runs(row), len(row), bioes)) == tag_runs(row) for bioes in (True, False))

    def entities(tags):
        return tagged_entities(["w"] * len(tags), tags)

    scores = TASKS["ner"].scorer.score(
        EntitySpec(entity_types=TYPES),
        [{"entities": [entity | {"entity_group": entity["type"]} for entity in entities(row)]} for row in given],
        [{"text": None, "words": ["w"] * len(row), "entities": entities(row)} for row in true],
    )
    report = classification_report(true, given, output_dict=True, zero_division=0)
    for name, suffix in [("micro avg", ""), ("A", "_A"), ("B", "_B")]:
        assert {key: scores[key.removesuffix("-score") + suffix] for key in report[name]} == pytest.approx(report[name])
    short = [{e for e in get_entities(rows) if e[1] == e[2]} for rows in (true, given)]
    assert scores["f1_1_word"] == pytest.approx(2 * len(short[0] & short[1]) / (len(short[0]) + len(short[1])))
