"""The plan of a run as this machine would carry it out, for `headzoo plan`."""

from typing import Any

import torch

from headzoo.devices import choose_device, keep_within_cpu_quota, measured_flops
from headzoo.encoders.new_model import opened_encoder
from headzoo.models.encoders.loading import has_native_bf16
from headzoo.planning.choosing import choose_encoders, make_plan, timed
from headzoo.planning.facts import Hardware, RowFacts
from headzoo.settings.run_settings import Settings

SHOWN_ARGUMENTS = ("num_train_epochs", "max_steps", "per_device_train_batch_size", "learning_rate")


def this_hardware(flops: float) -> Hardware:
    return Hardware(torch.accelerator.is_available(), has_native_bf16(choose_device(None)), flops)


def preview(settings: Settings, rows: RowFacts, spent: float) -> dict[str, Any]:
    """No weights are fetched. `spent` is how long it took to get this far, as it would in training."""
    shown: dict[str, Any] = {"task": settings.task.name, "training_rows": rows.training, "labels": rows.labels}
    if not settings.task.has_encoder:
        return shown
    keep_within_cpu_quota()
    hardware = this_hardware(measured_flops())
    if (name := settings.run.model_name_or_path) is None:
        encoder = choose_encoders(settings, rows, hardware, spent)[0]
    else:
        with opened_encoder(name, settings) as source:
            encoder = source.facts
    plan = timed(make_plan(settings, rows, encoder, hardware, spent), rows, encoder, hardware.flops, with_test=True)
    stages = [
        {"name": stage.name, "rows": stage.rows}
        | {name: stage.arguments[name] for name in SHOWN_ARGUMENTS if name in stage.arguments}
        for stage in (plan.warmup, plan.main)
        if stage
    ]
    return shown | {
        "model_name_or_path": encoder.name,
        "download_megabytes": round(4 * encoder.weights / 1e6),
        "predicted_rows_a_second": round(plan.rows_a_second),
        "freeze_layers": plan.settings.run.freeze_layers,
        "stages": stages,
        "estimated_seconds": round(min(spent + plan.seconds, settings.run.seconds)),
    }
