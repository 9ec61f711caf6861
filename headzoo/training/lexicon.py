"""Fitting a `Lexicon`: ridge regression on the training rows, then its blend with the head on the validation rows."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from headzoo.data.storage import Rows
from headzoo.models.base import HeadzooModel
from headzoo.models.encoders.batching import pad_ids
from headzoo.models.heads.lexicon import Lexicon
from headzoo.models.heads.losses import true_classes as true_columns
from headzoo.models.runtime.lengths import in_chunks
from headzoo.models.runtime.names import path_key
from headzoo.tasks.fitting import fit_with_prior, sigmoid_loss, softmax_loss, true_classes
from headzoo.tasks.privacy import common_items
from headzoo.training.features import token_ids

CHARACTERS_A_TOKEN = 4
MAX_WEIGHTS = 1 << 23  # 32 MB; with many classes, only the commonest tokens get weights
RIDGE_PENALTY = 1.0
SOLVER_STEPS = 40
SOLVER_TOLERANCE = 1e-2
SOLVER_CLASSES = 128  # solved at once; this bounds memory at rows x 128
# A normal prior on the blend, for a lexicon that has every token. It decides where validation rows are few or none.
PRIOR_BLEND = (0.75, 0.9, -0.3)
INDEPENDENT_BLEND = (0.75, 0.5, -0.25)  # it adds up to 1, which leaves each label as common as it is
PRIOR_SPREAD = (0.25, 0.5, 0.5)
Batches = list[tuple[Tensor, Tensor]]  # token ids, and the mask of the real ones
Penalty = Callable[[Tensor], Tensor]  # the product of a quadratic penalty's matrix with a move of the weights


def fit_lexicon(model: HeadzooModel, texts: Iterable[str], rows: Rows) -> Lexicon:
    """`rows` are the training rows as `tokenized` gives them, and `texts` tell which of them are distinct."""
    vocabulary, classes = model.config.text_config.vocab_size, len(model.label_names())
    batches, labels = _token_batches(rows), _labels(model, rows)
    tokens, in_rows = _common_tokens(texts, batches, vocabulary)
    tokens = tokens[: max(1, MAX_WEIGHTS // classes)]

    lexicon = Lexicon(vocabulary, len(tokens), classes)
    lexicon.slots[tokens] = torch.arange(1, len(tokens) + 1)
    lexicon.idf[1:] = _idf(in_rows[tokens], len(labels))
    counts = labels[labels >= 0].bincount(minlength=classes)
    lexicon.log_counts.copy_((2 * counts).clamp(min=1).log())  # a class without rows counts as half a row
    # Of few rows, only the commonest words get weights, and those say little. The head then has more of the say.
    covered = sum(lexicon.slots[ids[real]].count_nonzero() for ids, real in batches) / sum(
        real.sum() for _, real in batches
    )
    lexicon.blend.lerp_(torch.tensor(INDEPENDENT_BLEND if model.config.independent_labels else PRIOR_BLEND), covered)
    _fit_weights(lexicon, batches, labels, lambda move: RIDGE_PENALTY * move)
    return lexicon


def widen_lexicon(old_model: HeadzooModel, model: HeadzooModel, texts: Iterable[str], rows: Rows) -> Lexicon:
    """The old model's, with more rows, as in `fit_lexicon`. Classes that those lack stay as they are."""
    old, numbers = old_model.lexicon, {_key(name): number for number, name in enumerate(model.label_names())}
    assert old is not None
    columns, classes = [numbers[_key(name)] for name in old_model.label_names()], len(model.label_names())
    batches, labels = _token_batches(rows), _labels(model, rows)
    tokens, in_rows = _common_tokens(texts, batches, len(old.slots))
    known, old_rows = len(old.idf), old.log_counts.exp().sum().item() / 2
    tokens = tokens[old.slots[tokens] == 0][: max(0, MAX_WEIGHTS // classes - known)]

    lexicon = Lexicon(len(old.slots), known - 1 + len(tokens), classes)
    lexicon.slots.copy_(old.slots)
    lexicon.slots[tokens] = torch.arange(known, known + len(tokens))
    lexicon.idf.copy_(torch.cat([old.idf, _idf(in_rows[tokens], old_rows + len(labels))]))
    lexicon.weights[:known, columns] = old.weights
    doubled_counts = 2.0 * labels[labels >= 0].bincount(minlength=classes)
    doubled_counts[columns] += old.log_counts.exp()
    lexicon.log_counts.copy_(doubled_counts.clamp(min=1).log())
    lexicon.blend.copy_(old.blend)
    _fit_weights(lexicon, batches, labels, _penalty_of_old_rows(old.idf, old_rows, len(tokens)))
    return lexicon


def blend_terms(lexicon: Lexicon, rows: Rows, logits: np.ndarray) -> np.ndarray:
    """What the lexicon blends for these rows, given the head's logits."""
    scores = torch.cat([lexicon.scores(ids, real) for ids, real in _token_batches(rows)])
    return lexicon.terms(torch.from_numpy(logits), scores).numpy()


def fit_blend(lexicon: Lexicon, terms: np.ndarray, labels: Sequence[Any], independent: bool) -> None:
    """Make the labels of rows that it was not fitted on likeliest."""
    true = true_classes(labels, terms.shape[1])

    def loss(blend: np.ndarray) -> tuple[float, np.ndarray]:
        total, slopes = (sigmoid_loss if independent else softmax_loss)(terms @ blend.astype(np.float32), true)
        return float(total), slopes.ravel() @ terms.reshape(slopes.size, -1)

    lexicon.blend.copy_(torch.from_numpy(fit_with_prior(loss, lexicon.blend.tolist(), PRIOR_SPREAD)))
    lexicon.blend[:2].clamp_(min=0)


def _penalty_of_old_rows(idf: Tensor, rows: float, new_slots: int) -> Penalty:
    """What a move of the weights would cost on rows that are gone, as far as their IDF tells.

    It gives each token's share of the rows, and so the mean and the variance of its entry in their unit vectors.
    """
    shares = (((1 + rows) / (idf - 1).exp() - 1) / rows).clamp(0, 1)
    entries = idf / (shares * idf.square()).sum().sqrt().clamp(min=1e-9)
    means, variances = (
        pad(each, (0, new_slots))[:, None] for each in (shares * entries, shares * (1 - shares) * entries.square())
    )
    return lambda move: RIDGE_PENALTY * move + rows * (variances * move + means @ (means.T @ move))


def _idf(in_rows: Tensor, rows: float) -> Tensor:
    return ((1 + rows) / (1 + in_rows)).log() + 1


def _common_tokens(texts: Iterable[str], batches: Batches, vocabulary: int) -> tuple[Tensor, Tensor]:
    """The tokens that may have weights, the commonest first; and for every token, the rows that have it."""
    in_rows = torch.zeros(vocabulary)
    for ids, real in batches:
        pairs = (torch.arange(len(ids))[:, None] * vocabulary + ids)[real].unique()
        in_rows += torch.bincount(pairs % vocabulary, minlength=vocabulary)
    token_rows = (row[mask].tolist() for ids, real in batches for row, mask in zip(ids, real, strict=True))
    common = torch.tensor(sorted(common_items(zip(texts, token_rows, strict=True))), dtype=torch.long)
    return common[in_rows[common].argsort(descending=True, stable=True)], in_rows


def _fit_weights(lexicon: Lexicon, batches: Batches, labels: Tensor, penalty: Penalty) -> None:
    """Move the weights of the classes that have rows."""
    parts = []
    for ids, real in batches:
        slots, shares = lexicon.shares(ids, real)
        places, size = torch.stack([real.nonzero()[:, 0], slots[real]]), (len(ids), len(lexicon.idf))
        parts.append(torch.sparse_coo_tensor(places, shares[real], size, check_invariants=False).coalesce())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        rows = torch.cat(parts)
        matrix, transposed = rows.to_sparse_csr(), rows.T.to_sparse_csr()
    for some in labels[labels >= 0].unique().split(SOLVER_CLASSES):
        errors = true_columns(labels, some) - matrix @ lexicon.weights[:, some]
        lexicon.weights[:, some] += _ridge(matrix, transposed, errors, penalty)


def _token_batches(rows: Rows) -> Batches:
    chunks = in_chunks(token_ids(rows), size_of=lambda ids: CHARACTERS_A_TOKEN * len(ids))
    return [(ids.int(), real) for ids, real in (pad_ids(chunk, 0) for chunk in chunks)]


def _labels(model: HeadzooModel, rows: Rows) -> Tensor:
    return model.collate([{"labels": row} for row in rows["labels"][:]])["labels"]


def _key(label_name: str) -> tuple[str, ...]:
    return path_key(label_name.split(" > "))


def _ridge(matrix: Tensor, transposed: Tensor, targets: Tensor, penalty: Penalty) -> Tensor:
    """Conjugate gradients on every column of `targets` at once; scikit-learn solves them one by one."""
    residual = transposed @ targets
    weights, direction = torch.zeros_like(residual), residual
    error = residual.square().sum(0)
    goal = error * SOLVER_TOLERANCE**2
    for _ in range(SOLVER_STEPS):
        if (error <= goal).all():
            break
        image = transposed @ (matrix @ direction) + penalty(direction)
        step = error / (direction * image).sum(0).clamp(min=1e-30)
        weights += step * direction
        residual = residual - step * image
        error, before = residual.square().sum(0), error
        direction = residual + error / before.clamp(min=1e-30) * direction
    return weights
