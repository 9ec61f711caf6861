"""Recording the encoder's training passes as CUDA graphs, and replaying them.

On batches of the usual size, a GPU finishes each kernel before Python has started the next. A graph starts them all
at once. Its sizes are fixed, so each batch is padded to one of a few shapes, and each shape has its own graphs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import TrainingArguments

from headzoo.models.base import HeadzooModel
from headzoo.models.encoders.attention import Packing
from headzoo.models.encoders.backends import TorchBackend
from headzoo.models.encoders.loading import PADDING_FREE_FAMILIES, encoder_precision, run_packed, runs_flat

RECORDED_FAMILIES = (*PADDING_FREE_FAMILIES, "mpnet")  # another may wait for the GPU, which no recording survives
MOST_PADDED_TOKENS = 32_768  # a larger batch keeps the GPU busy as it is
MOST_SHAPES = 64
LEAST_FREE_SHARE = 0.5  # of the GPU's memory: the graphs keep their activations apart from those of other passes


class Shape(NamedTuple):
    rows: int
    width: int
    flat_tokens: int  # 0 for an encoder that reads the padding too

    @classmethod
    def holding(cls, real: Tensor, is_flat: bool) -> "Shape":
        rows = _rounded_up(real.shape[0], least=4, steps=2)
        width = _rounded_up(real.shape[1], least=32, steps=1 if is_flat else 2)
        flat_tokens = _rounded_up(int(real.sum()) + 1, least=256, steps=4) if is_flat else 0
        return cls(rows, width, min(flat_tokens, rows * width))

    def padded(self, values: Tensor) -> Tensor:
        return nn.functional.pad(values, (0, self.width - values.shape[1], 0, self.rows - values.shape[0]))


def _rounded_up(size: int, least: int, steps: int) -> int:
    """To a multiple of `least`, and to one of so many steps from each power of two to the next."""
    step = max(least, (1 << size.bit_length() - 1) // steps)
    return -(-size // step) * step


class FixedShapeEncoder(nn.Module):
    """As `encode_tokens`, but no size and no branch depends on a tensor's values."""

    def __init__(self, encoder: Any, flat_tokens: int) -> None:
        super().__init__()
        self.encoder, self.flat_tokens = encoder, flat_tokens

    def forward(self, real: Tensor, tokens: dict[str, Tensor]) -> Tensor:
        if self.flat_tokens:
            kept = (~real).flatten().argsort(stable=True)[: self.flat_tokens]
            packing = Packing.from_mask(real, kept, self.encoder.config.num_attention_heads)
            states = run_packed(self.encoder, real, tokens, kept, 0, packing)
        else:
            with real.device:  # MPNet would number its positions on the CPU
                states = self.encoder(**tokens, attention_mask=real.long())[0].float()
        return states.masked_fill(~real[..., None], 0)


class Recording:
    """The forward and the backward pass for one shape, and the tensors that they read and write."""

    def __init__(self, backend: "ReplayingBackend", shape: Shape, real: Tensor, tokens: dict[str, Tensor]) -> None:
        self.backend, self.shape = backend, shape
        self.encoder = FixedShapeEncoder(backend.model.encoder, shape.flat_tokens)
        self.real, self.tokens = shape.padded(real), {name: shape.padded(values) for name, values in tokens.items()}
        self.forward_graph, self.backward_graph = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()

    def warm_up(self) -> None:
        """The libraries choose their kernels in a first pass, which cannot be recorded."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self.backend.stream), torch.random.fork_rng([self.real.device]):
            states, weights = self._forward()
            self._backward(states, weights, torch.zeros_like(states))
        torch.cuda.synchronize()

    def record(self) -> None:
        shared: dict[str, Any] = {
            "pool": self.backend.pool,
            "stream": self.backend.stream,
            "capture_error_mode": "thread_local",
        }
        with torch.cuda.graph(self.forward_graph, **shared):
            states, weights = self._forward()
        self.states, self.states_gradient = states.detach(), torch.empty_like(states)
        with torch.cuda.graph(self.backward_graph, **shared):
            self._backward(states, weights, self.states_gradient)

    def _forward(self) -> tuple[Tensor, list[Tensor]]:
        """On aliases of the weights, since autograd has tied the weights themselves to another stream."""
        aliases = {f"encoder.{name}": each.detach().requires_grad_() for name, each in self.backend.weights.items()}
        # A cast that autocast had cached would not be made again in a replay.
        with (
            torch.autocast("cuda", enabled=torch.is_autocast_enabled("cuda"), cache_enabled=False),
            encoder_precision(self.backend.model.config.precision, self.real.device),
        ):
            return torch.func.functional_call(self.encoder, aliases, (self.real, self.tokens)), list(aliases.values())

    def _backward(self, states: Tensor, weights: list[Tensor], gradient: Tensor) -> None:
        with torch.autocast("cuda", enabled=False):
            gradients = torch.autograd.grad(states, weights, gradient, materialize_grads=True)
            torch.cat([each.flatten() for each in gradients], out=self.backend.gradients)


class _Replay(torch.autograd.Function):
    """The graphs share their memory, so what they write is copied before another runs."""

    @staticmethod
    def forward(ctx: Any, recording: Recording, real: Tensor, tokens: dict[str, Tensor], *weights: Tensor) -> Tensor:
        ctx.recording, recording.backend.awaits_backward = recording, True
        ctx.corner = slice(real.shape[0]), slice(real.shape[1])
        recording.real.zero_()[ctx.corner] = real
        for name, values in tokens.items():
            recording.tokens[name].zero_()[ctx.corner] = values
        recording.forward_graph.replay()
        return recording.states[ctx.corner].clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        recording, backend = ctx.recording, ctx.recording.backend
        recording.states_gradient.zero_()[ctx.corner] = gradient
        recording.backward_graph.replay()
        backend.awaits_backward = False
        parts = backend.gradients.clone().split(backend.sizes)
        return None, None, None, *map(Tensor.view_as, parts, backend.weights.values())


class ReplayingBackend(TorchBackend):
    """Replays one pass of each training step. Any other runs as usual."""

    def __init__(self, model: HeadzooModel) -> None:
        super().__init__(model)
        self.weights = {name: weight for name, weight in model.encoder.named_parameters() if weight.requires_grad}
        self.sizes = [weight.numel() for weight in self.weights.values()]
        self.gradients = torch.empty(sum(self.sizes), device=model.device)
        self.pool, self.stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        self.recordings: dict[tuple[Shape, tuple[str, ...]], Recording] = {}
        self.awaits_backward = self.is_short_of_memory = False

    def token_states(self, real: Tensor, tokens: dict[str, Tensor]) -> Tensor:
        is_free = not (self.awaits_backward or self.is_short_of_memory)
        is_training = self.model.training and torch.is_grad_enabled() and not _is_checkpointed()
        if is_free and is_training and (recording := self._recording(real, tokens)):
            return _Replay.apply(recording, real, tokens, *self.weights.values())
        return super().token_states(real, tokens)

    def _recording(self, real: Tensor, tokens: dict[str, Tensor]) -> Recording | None:
        encoder = self.model.encoder
        shape = Shape.holding(real, runs_flat(encoder, self.model.config.padding_free))
        if not shape.flat_tokens:  # its padding needs positions too
            shape = shape._replace(width=min(shape.width, max(real.shape[1], self.model.config.token_limit)))
        key = shape, tuple(tokens)
        if key in self.recordings:
            return self.recordings[key]
        if shape.rows * shape.width > MOST_PADDED_TOKENS or len(self.recordings) == MOST_SHAPES:
            return None
        recording = Recording(self, shape, real, tokens)
        if not self._has_room_for(recording):
            self.is_short_of_memory = True
            self.recordings.clear()
            return None
        recording.record()
        return self.recordings.setdefault(key, recording)

    def _has_room_for(self, recording: Recording) -> bool:
        try:
            recording.warm_up()
        except torch.OutOfMemoryError:  # without its padding, the batch may still fit
            return False
        free, total = torch.cuda.mem_get_info()
        return free >= LEAST_FREE_SHARE * total


def _is_checkpointed() -> bool:
    """Whether this pass will be run again in the backward pass, which then has to find the same saved tensors."""
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("checkpointing has set its hooks"):
            return False
    except RuntimeError:
        return True


@contextmanager
def replayed_passes(model: HeadzooModel, args: TrainingArguments) -> Iterator[None]:
    """Inside, the model replays its encoder's training passes, where the run allows it."""
    is_one_gpu = args.device.type == "cuda" and args.world_size == 1
    runs_plainly = not (args.activation_checkpointing or args.torch_compile or args.neftune_noise_alpha)
    is_known = model.config.text_config.model_type in RECORDED_FAMILIES
    is_learning = any(weight.requires_grad for weight in model.encoder.parameters())
    if not (is_one_gpu and runs_plainly and is_known and is_learning):
        yield
        return
    model.training_backend = backend = ReplayingBackend(model)
    try:
        yield
    finally:
        model.training_backend = None
        backend.recordings.clear()  # they refer to the backend, so only the garbage collector would free them
