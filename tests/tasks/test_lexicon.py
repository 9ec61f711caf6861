"""The lexicon against scikit-learn, and as part of a model."""

import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from tiny import PATHS, TEXTS, batch_of, tiny_model, token_rows
from transformers import AutoModel

import headzoo
from headzoo.models.runtime import lengths
from headzoo.training import lexicon as fitting


@pytest.fixture
def rows(sample):
    return list(sample.text), torch.tensor(sample.l2.fillna("").factorize()[0]) % len(PATHS)


def fitted(model, texts, labels):
    return fitting.fit_lexicon(model, texts, token_rows(model, texts, labels))


def fit_blend(lexicon, model, texts, labels, logits):
    terms = fitting.blend_terms(lexicon, token_rows(model, texts, labels), logits.numpy())
    fitting.fit_blend(lexicon, terms, labels.tolist(), independent=False)


def scores_of(lexicon, model, texts):
    batch = batch_of(model, texts)
    return lexicon.scores(batch["input_ids"], batch["attention_mask"].bool())


@pytest.mark.parametrize("tokens", [None, 40])
def test_scores_equal_tfidf_and_ridge_of_scikit_learn(tokens, encoder, rows, monkeypatch):
    monkeypatch.setattr(fitting, "SOLVER_TOLERANCE", 1e-6)
    monkeypatch.setattr(fitting, "SOLVER_CLASSES", 3)
    monkeypatch.setattr(lengths, "CHUNK_ROWS", 50)
    if tokens:
        monkeypatch.setattr(fitting, "MAX_WEIGHTS", tokens * len(PATHS))
    model, (texts, labels) = tiny_model(encoder), rows
    lexicon = fitted(model, texts, labels)

    ids = model.preprocess(texts)["input_ids"]
    in_rows = {token: sum(token in row for row in ids) for token in sorted({token for row in ids for token in row})}
    in_rows = {token: count for token, count in in_rows.items() if count >= 3}
    vocabulary = sorted(in_rows, key=in_rows.get, reverse=True)[:tokens]
    tfidf = TfidfVectorizer(analyzer=list, lowercase=False, sublinear_tf=True, vocabulary=vocabulary).fit(ids)
    ridge = Ridge(fit_intercept=False).fit(tfidf.transform(ids).toarray(), torch.eye(len(PATHS))[labels])
    expected = ridge.predict(tfidf.transform(model.preprocess(TEXTS)["input_ids"]).toarray())
    torch.testing.assert_close(scores_of(lexicon, model, TEXTS), torch.tensor(expected).float(), atol=1e-4, rtol=0)


def test_the_blend_leans_on_whichever_model_is_right(encoder, rows):
    model, (texts, labels) = tiny_model(encoder), rows
    lexicon = fitted(model, texts, labels)
    noise = 3 * torch.randn(len(texts), len(PATHS))
    fit_blend(lexicon, model, texts, labels, noise)
    assert lexicon.blend[0] < 0.3 and lexicon.blend[1] > 1.5
    others, lexicon = labels.roll(1), fitted(model, texts, labels)
    fit_blend(lexicon, model, texts, others, 3 * torch.eye(len(PATHS))[others])
    assert lexicon.blend[0] > 1 and lexicon.blend[1] < 0.3


def test_a_lexicon_adds_to_the_logits_and_survives_save_and_load(encoder, rows, tmp_path):
    model = tiny_model(encoder)
    batch = batch_of(model, TEXTS)
    plain = model(**batch).logits
    model.set_lexicon(lexicon := fitted(model, *rows))
    model.save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path)
    torch.testing.assert_close(dict(loaded.named_buffers()), dict(model.named_buffers()), atol=0, rtol=0)
    lexical = (scores_of(lexicon, model, TEXTS).relu() + 0.02).log()
    covered = (
        (lexicon.slots[[token for row in model.preprocess(rows[0])["input_ids"] for token in row]] > 0).float().mean()
    )
    blended = 0.75 * plain + 0.9 * lexical - 0.3 * (rows[1].bincount() / len(rows[1])).log()
    expected = covered * blended + (1 - covered) * plain
    torch.testing.assert_close(loaded(**batch).logits, expected)
    half = AutoModel.from_pretrained(tmp_path, dtype=torch.bfloat16)
    torch.testing.assert_close(half(**batch).logits, expected, atol=1, rtol=0)


def test_the_lexicon_carries_a_model_whose_encoder_knows_nothing(sample, quick):
    def accuracy(**options):
        model = headzoo.train("hierarchy", sample, sample, overwrite_output_dir=True, **options, **quick)
        return headzoo.evaluate(model, sample)["path_accuracy"]

    assert accuracy(lexicon=False) < 0.4 and accuracy() > 0.9
