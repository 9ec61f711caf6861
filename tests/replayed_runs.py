"""Run by test_cuda_graphs.py, in a process that sees the GPU. It prints each family of encoders that passes."""

import copy

import torch
from tiny import PATHS, VOCABULARY, save_encoder, tiny_model

from headzoo.training import cuda_graphs
from headzoo.training.cuda_graphs import RECORDED_FAMILIES, ReplayingBackend


def batches(model):
    """Of several shapes, some twice. The last has more windows than the budget, so that some are checkpointed."""
    generator = torch.Generator().manual_seed(0)
    for rows, longest in [(8, 20), (5, 60), (8, 25), (16, 100), (5, 60), (8, 20), (12, 600)]:
        real = torch.arange(longest) < torch.randint(3, longest + 1, (rows, 1), generator=generator)
        ids = torch.randint(5, len(VOCABULARY), real.shape, generator=generator).masked_fill(~real, model.pad_token_id)
        labels = torch.randint(len(PATHS), (rows,), generator=generator)
        yield {"input_ids": ids.cuda(), "attention_mask": real.cuda(), "labels": labels.cuda()}


def compare(family):
    """Gradients add up over the batches, and the weights change between them."""
    options = {"hidden_dropout": 0.0, "attention_dropout": 0.0, "head_dropout": 0.0, "window_budget": 8}
    usual = tiny_model(save_encoder(family, family), **options).cuda().train()
    replayed = copy.deepcopy(usual)
    replayed.training_backend = backend = ReplayingBackend(replayed)
    for batch in batches(usual):
        for model in (usual, replayed):
            model(**batch).loss.backward()
            for weight in model.parameters():
                weight.data *= 0.98
        gradients = [[weight.grad for weight in model.parameters()] for model in (replayed, usual)]
        torch.testing.assert_close(*gradients, atol=2e-3, rtol=2e-3)
    assert 3 <= len(backend.recordings) <= 5


def check_dropout_and_lack_of_memory():
    model = tiny_model(save_encoder("dropout", "bert"), hidden_dropout=0.5).cuda().train()
    model.training_backend = backend = ReplayingBackend(model)
    first, second, *_ = batches(model)
    losses = set()
    for _ in range(3):
        (loss := model(**first).loss).backward()
        losses.add(loss.item())
    assert len(losses) == 3 and len(backend.recordings) == 1
    cuda_graphs.LEAST_FREE_SHARE = 1
    model(**second).loss.backward()
    assert not backend.recordings


if __name__ == "__main__" and torch.cuda.is_available():
    for family in RECORDED_FAMILIES:
        compare(family)
        print(family)
    check_dropout_and_lack_of_memory()
