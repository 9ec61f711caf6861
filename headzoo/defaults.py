"""Defaults that suit the task, the amount of data and the encoder."""

import math
from dataclasses import dataclass
from typing import Any

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
PATIENCE = 3
HEAD_ALONE_RATE = 3e-3
MIN_WARMUP_ROWS = 2000
MAX_WARMUP_ROWS = 50_000  # past this, fine-tuning has steps enough to finish the head by itself
UNTRAINED_ENCODER_RATE = 2e-3
LORA_RATE_FACTOR = 5
# Token vectors with more weights stay frozen: on a large vocabulary, their step would outlast all the rest.
LARGEST_TRAINED_TABLE = 20_000_000
DEEP_ENCODER_WEIGHTS = 60_000_000  # in its layers. Of such a one, the lowest third stays frozen
FEW_ROWS, MOST_EPOCHS, MOST_EPOCHS_ON_FEW_ROWS = 500, 6, 20
DISTILLING_RATE = 5e-4
DISTILLED_ROWS = 12_000


@dataclass(frozen=True)
class Tuning:
    """How a task likes to be fine-tuned."""

    # A sentence encoder knows what a text is about even before it is trained. Tone, names and the relation of two
    # texts lie in the wording, which a cased masked language model reads better.
    reads_wording: bool = False
    min_steps: int = 0  # few rows get more epochs, in smaller batches, to make this many
    warmup_rows: int = MAX_WARMUP_ROWS  # that the head trains on first, alone; 0 where frozen vectors say little
    warmup_rows_a_label: int = 0  # if set, few labels get fewer rows than that
    one_epoch_rows: int = 450_000  # a quarter as many rows get two epochs, a ninth three, and so on
    min_epochs: int = 2
    rate: float = 1e-4  # for an encoder of width 384
    head_rate: float = 1e-3
    freeze_embeddings: bool = False
    frozen_share: float = 0  # of the layers, from the bottom, that stay frozen with the embeddings


def _clamp(value: float, low: float, high: float) -> float:
    return max(low, min(high, value))


def _rate_at(encoder_width: int, rate: float) -> float:
    return min(rate * (384 / encoder_width) ** 1.5, 1e-3)


def validation_rows(rows: int) -> int:
    """A tenth of few rows, a twentieth of many: past what choosing a model takes, rows do more in training."""
    return round(min(rows / 10, _clamp(rows / 20, 500, 2000)))


def warmup_rows(tuning: Tuning, labels: int) -> int:
    most = tuning.warmup_rows or MAX_WARMUP_ROWS
    return (
        int(_clamp(tuning.warmup_rows_a_label * labels, MIN_WARMUP_ROWS, most)) if tuning.warmup_rows_a_label else most
    )


def head_arguments(rows: int) -> dict[str, Any]:
    """For a head alone on cached vectors: at least five epochs, and at least 500 steps."""
    batch = int(_clamp(rows // 50, 8, 128))
    return {
        "per_device_train_batch_size": batch,
        "num_train_epochs": max(5, math.ceil(500 * batch / rows)),
        "weight_decay": 0.01,
    }


def rehearsal_arguments(rows: int) -> dict[str, Any]:
    """Decay would wear the old weights down, and new validation rows would choose the epoch that forgets most."""
    return head_arguments(rows) | {"weight_decay": 0.0, "load_best_model_at_end": False}


def fine_tuning_arguments(rows: int, encoder_width: int, tuning: Tuning, pretrained: bool = True) -> dict[str, Any]:
    """Fewer passes over more rows, and a lower rate for a wider encoder. One that starts untrained needs more."""
    batch = 8 if rows < FEW_ROWS and tuning.min_steps else 16 if rows < 4000 else 32
    if pretrained:
        rate = _rate_at(encoder_width, tuning.rate)
        epochs = _clamp(math.sqrt(tuning.one_epoch_rows / rows), tuning.min_epochs, MOST_EPOCHS)
        epochs = max(epochs, min(tuning.min_steps * batch / rows, MOST_EPOCHS_ON_FEW_ROWS))
    else:
        rate, epochs = UNTRAINED_ENCODER_RATE, _clamp(math.sqrt(1_000_000 / rows), 3, 30)
    return {
        "per_device_train_batch_size": batch,
        "num_train_epochs": round(epochs),
        "learning_rate": float(f"{rate:.2g}"),
        "warmup_steps": 0.1,
        "weight_decay": 0.01,
    }


def distilling_arguments(rows: int, encoder_width: int) -> dict[str, Any]:
    """Every token is an example, so batches can be small."""
    return {
        "per_device_train_batch_size": 16,
        "num_train_epochs": round(_clamp(DISTILLED_ROWS / rows, 1, 10)),
        "learning_rate": _rate_at(encoder_width, DISTILLING_RATE),
        "warmup_steps": 0.05,
    }
