"""How long the parts of a run take, roughly."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from headzoo.models.specs.base import EncoderSpec
from headzoo.planning.facts import EncoderFacts, Hardware, RowFacts

# Sustained FLOP/s in an encoder: of any GPU, and of two CPU cores with and without bf16. With no time limit the plan
# goes by these, so that it is the same on every machine of a class.
GPU_FLOPS, BF16_CPU_FLOPS, CPU_FLOPS = 2e13, 6e11, 2.5e11
# With no time limit, a run may take from the first of these seconds on so few rows, to the second on so many.
USUAL_SECONDS, USUAL_ROWS = (220, 560), (2000, 10_000)
STEP_SECONDS, HEAD_STEP_SECONDS, HEAD_EPOCH_SECONDS = 0.015, 0.006, 0.05
FLOPS_TO_UPDATE, FLOPS_TO_SAVE = 300, 3000  # what a weight costs in the optimizer, and on disk, in the same time
NARROWNESS = 200  # a narrow layer spends more of its time outside the matrix products
REMEMBERED_TOKENS, TOKENS_A_NAME, SPARED_TOKENS = 60_000, 6, 16
CLOSING_SECONDS = 3  # the report, the card and the like


def usual_flops(hardware: Hardware) -> float:
    return GPU_FLOPS if hardware.has_accelerator else BF16_CPU_FLOPS if hardware.has_bf16 else CPU_FLOPS


def usual_seconds(rows: RowFacts) -> float:
    (few, many), (least, most) = USUAL_ROWS, USUAL_SECONDS
    return least + (most - least) * min(1, max(0, (rows.training + rows.validation - few) / (many - few)))


@dataclass(frozen=True)
class Costs:
    """Each method gives seconds."""

    spec: EncoderSpec
    rows: RowFacts
    encoder: EncoderFacts
    flops: float

    @property
    def tokens(self) -> float:
        return self.rows.tokens if self.spec.read_limit is None else self.rows.tokens_when_cut

    def reading(self, rows: float) -> float:
        """One pass through the encoder, without gradients."""
        return self._forward(rows * self.tokens)

    def head_stage(self, rows: int, arguments: Mapping[str, Any]) -> float:
        """Once its rows are read."""
        steps, epochs = steps_and_epochs(rows, arguments)
        return steps * HEAD_STEP_SECONDS * (1 + self.rows.labels / 300) + epochs * HEAD_EPOCH_SECONDS

    def fine_tuning(self, arguments: Mapping[str, Any], frozen_layers: int, trains_embeddings: bool) -> float:
        steps, epochs = steps_and_epochs(self.rows.training, arguments)
        share = 1 - frozen_layers / max(1, self.encoder.layers)
        weights = self.encoder.weights if trains_embeddings else share * self.encoder.layer_weights
        tokens = self.tokens - self.spec.token_dropout * max(0, self.tokens - SPARED_TOKENS)
        passes = self._forward(epochs * self.rows.training * tokens) * (1 + 2 * share)
        updates = steps * (STEP_SECONDS + weights * FLOPS_TO_UPDATE / self.flops)
        validations = min(epochs, 6) * (self.reading(self.rows.validation) + 2 * self._saving())
        return passes + updates + validations

    def opening(self) -> float:
        return self._saving() + self._forward(TOKENS_A_NAME * self.rows.labels)

    def closing(self, with_test: bool) -> float:
        """All that follows the last stage."""
        remembering = self._forward(min(REMEMBERED_TOKENS, min(1000, self.rows.training) * self.tokens))
        return CLOSING_SECONDS + remembering + self._saving() + with_test * self.reading(self.rows.test)

    def _forward(self, tokens: float) -> float:
        attention = 1 + min(self.tokens, self.spec.token_limit) / (2 * self.encoder.width)
        return 2 * tokens * self.encoder.layer_weights * attention * (1 + NARROWNESS / self.encoder.width) / self.flops

    def _saving(self) -> float:
        return self.encoder.weights * FLOPS_TO_SAVE / BF16_CPU_FLOPS


def steps_and_epochs(rows: int, arguments: Mapping[str, Any]) -> tuple[float, float]:
    steps_an_epoch = rows / arguments["per_device_train_batch_size"]
    steps = max(0, arguments.get("max_steps", 0)) or steps_an_epoch * arguments["num_train_epochs"]
    return steps, steps / steps_an_epoch
