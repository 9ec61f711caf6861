"""Passes of a fixed shape, and their replay on a real GPU, against the usual passes."""

import random
import sys
from pathlib import Path

import pytest
import torch
from conftest import REAL_VARIABLES
from tiny import ROOT, VOCABULARY, run_process, save_encoder, tiny_model
from torch.utils.checkpoint import checkpoint

from headzoo.models.encoders.loading import runs_flat
from headzoo.training.cuda_graphs import RECORDED_FAMILIES, FixedShapeEncoder, Shape, _is_checkpointed


@pytest.mark.parametrize("lengths", [[5, 70, 1, 32, 33], [32] * 4, [32, 32, 32, 31]])
@pytest.mark.parametrize("family", RECORDED_FAMILIES)
def test_a_pass_of_fixed_shape_gives_the_usual_states_and_gradients(family, lengths, tmp_path):
    model = tiny_model(save_encoder(tmp_path, family))
    real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    ids = torch.randint(5, len(VOCABULARY), real.shape).masked_fill(~real, model.pad_token_id)
    shape = Shape.holding(real, runs_flat(model.encoder, padding_free=True))
    states = FixedShapeEncoder(model.encoder, shape.flat_tokens)(shape.padded(real), {"input_ids": shape.padded(ids)})
    expected = model.token_states(ids, real)
    states = states[: real.shape[0], : real.shape[1]]
    torch.testing.assert_close(states, expected, atol=5e-5, rtol=1e-4)

    direction, weights = torch.randn_like(states) / states.numel() ** 0.5, list(model.encoder.parameters())
    gradients = [torch.autograd.grad(each, weights, direction) for each in (states, expected)]
    torch.testing.assert_close(*gradients, atol=5e-5, rtol=1e-3)


def test_batches_of_many_sizes_fit_few_shapes_with_little_filler():
    generator, shapes = random.Random(0), set()
    for _ in range(500):
        lengths = torch.tensor([generator.randint(20, 200) for _ in range(32)])
        real = torch.arange(lengths.max()) < lengths[:, None]
        shape = Shape.holding(real, is_flat=True)
        assert shape.rows == 32 and shape.width >= real.shape[1]
        assert real.sum() < shape.flat_tokens <= 1.25 * real.sum() + 1
        shapes.add(shape)
    assert len(shapes) <= 6


def test_a_checkpointed_pass_is_told_from_a_plain_one():
    seen = []

    def square(value):
        seen.append(_is_checkpointed())
        return value * value

    value = torch.ones(1, requires_grad=True)
    (square(value) + checkpoint(square, value, use_reentrant=False)).backward()
    assert seen == [False, True, True]


def test_on_a_real_gpu_replayed_passes_give_the_usual_gradients(tmp_path):
    variables = {"CUDA_VISIBLE_DEVICES": REAL_VARIABLES["CUDA_VISIBLE_DEVICES"]}
    if not torch.backends.cuda.is_built():
        pytest.skip("this build of torch has no CUDA")
    printed = run_process(sys.executable, Path(ROOT, "tests", "replayed_runs.py"), cwd=tmp_path, **variables)
    if not printed:
        pytest.skip("there is no CUDA GPU")
    assert printed.split() == list(RECORDED_FAMILIES)
