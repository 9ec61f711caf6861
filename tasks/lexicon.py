"""Fitting a `Lexicon`: ridge regression on the training rows, then its blend with the head on the validation rows."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from headzoo.models.base import HeadzooModel
from headzoo.models.batching import in_chunks
from headzoo.models.lexicon import Lexicon
from headzoo.models.losses import cross_entropy, label_shares
from headzoo.tasks.fitting import fit_with_prior
from headzoo.tasks.privacy import common_items

MAX_WEIGHTS = 1 << 23  # 32 MB; with many classes, only the commonest tokens get weights
RIDGE_PENALTY = 1.0
SOLVER_STEPS = 40
SOLVER_TOLERANCE = 1e-2
SOLVER_CLASSES = 128  # solved at once; this bounds memory at rows x 128
# A normal prior on the blend. It decides where validation rows are few, and stands alone where there are none.
PRIOR_BLEND = (0.75, 0.9, -0.3)
PRIOR_SPREAD = (0.25, 0.5, 0.5)


def fit_lexicon(model: HeadzooModel, inputs: Sequence[str], labels: Tensor, classes: int) -> Lexicon:
    vocabulary = model.config.text_config.vocab_size
    batches = list(_token_batches(model, inputs))
    in_rows = torch.zeros(vocabulary)
    for ids, real in batches:
        pairs = (torch.arange(len(ids))[:, None] * vocabulary + ids)[real].unique()
        in_rows += torch.bincount(pairs % vocabulary, minlength=vocabulary)
    token_rows = (row[mask].tolist() for ids, real in batches for row, mask in zip(ids, real, strict=True))
    common = torch.tensor(sorted(common_items(zip(inputs, token_rows, strict=True))), dtype=torch.long)
    size = min(len(common), max(1, MAX_WEIGHTS // classes))
    tokens = common[in_rows[common].argsort(descending=True, stable=True)[:size]]

    lexicon = Lexicon(vocabulary, size, classes)
    lexicon.slots[tokens] = torch.arange(1, size + 1)
    lexicon.idf[1:] = ((1 + len(labels)) / (1 + in_rows[tokens])).log() + 1
    counts = labels[labels >= 0].bincount(minlength=classes)
    lexicon.log_counts.copy_((2 * counts).clamp(min=1).log())  # a class without rows counts as half a row
    lexicon.blend.copy_(torch.tensor(PRIOR_BLEND))
    parts = []
    for ids, real in batches:
        slots, shares = lexicon.shares(ids, real)
        places = torch.stack([real.nonzero()[:, 0], slots[real]])
        parts.append(
            torch.sparse_coo_tensor(places, shares[real], (len(ids), size + 1), check_invariants=False).coalesce()
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        rows = torch.cat(parts)
        matrix, transposed = rows.to_sparse_csr(), rows.T.to_sparse_csr()
    for some in counts.nonzero()[:, 0].split(SOLVER_CLASSES):
        lexicon.weights[:, some] = _ridge(matrix, transposed, label_shares(labels, some))
    return lexicon


def fit_blend(lexicon: Lexicon, model: HeadzooModel, inputs: Sequence[Any], labels: Tensor, logits: Tensor) -> Tensor:
    """Set the factors that make the validation labels likeliest. Takes the head's logits; returns the blend."""
    scores = torch.cat([lexicon.scores(ids, real) for ids, real in _token_batches(model, inputs)])
    terms = lexicon.terms(logits, scores)
    blend = fit_with_prior(lambda blend: len(labels) * cross_entropy(terms @ blend, labels), PRIOR_BLEND, PRIOR_SPREAD)
    lexicon.blend.copy_(blend)
    lexicon.blend[:2].clamp_(min=0)
    return terms @ lexicon.blend


def _token_batches(model: HeadzooModel, inputs: Iterable[Any]) -> Iterator[tuple[Tensor, Tensor]]:
    for chunk in in_chunks(inputs):
        ids, real = model.collate_ids(model.preprocess(chunk)["input_ids"])
        yield ids.int(), real


def _ridge(matrix: Tensor, transposed: Tensor, targets: Tensor) -> Tensor:
    """Conjugate gradients on every column of `targets` at once; scikit-learn solves them one by one."""
    residual = transposed @ targets
    weights, direction = torch.zeros_like(residual), residual
    error = residual.square().sum(0)
    goal = error * SOLVER_TOLERANCE**2
    for _ in range(SOLVER_STEPS):
        if (error <= goal).all():
            break
        image = transposed @ (matrix @ direction) + RIDGE_PENALTY * direction
        step = error / (direction * image).sum(0).clamp(min=1e-30)
        weights += step * direction
        residual = residual - step * image
        error, before = residual.square().sum(0), error
        direction = residual + error / before.clamp(min=1e-30) * direction
    return weights
