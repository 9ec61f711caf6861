"""Defaults that suit the amount of data and the size of the encoder."""

import math
from typing import Any

HEAD_ALONE_RATE = 3e-3
HEAD_JOINT_RATE = 1e-3
MAX_WARMUP_ROWS = 50_000  # past this, fine-tuning has steps enough to finish the head by itself


def _clamp(value: float, low: float, high: float) -> float:
    return max(low, min(high, value))


def validation_rows(rows: int) -> int:
    """A tenth of few rows, a twentieth of many: past what choosing a model takes, rows do more in training."""
    return round(min(rows / 10, _clamp(rows / 20, 500, 2000)))


def head_arguments(rows: int) -> dict[str, Any]:
    """For a head alone on cached vectors: at least five epochs, and at least 500 steps."""
    batch = int(_clamp(rows // 50, 8, 128))
    return {
        "per_device_train_batch_size": batch,
        "num_train_epochs": max(5, math.ceil(500 * batch / rows)),
        "weight_decay": 0.01,
    }


def fine_tuning_arguments(rows: int, encoder_width: int) -> dict[str, Any]:
    """Fewer passes over more rows, and a lower rate for a wider encoder."""
    rate = 1e-4 * (384 / encoder_width) ** 1.5
    return {
        "per_device_train_batch_size": 16 if rows < 4000 else 32,
        "num_train_epochs": round(_clamp(math.sqrt(450_000 / rows), 2, 6)),
        "learning_rate": float(f"{min(rate, 1e-3):.2g}"),
        "warmup_steps": 0.1,
        "weight_decay": 0.01,
    }
