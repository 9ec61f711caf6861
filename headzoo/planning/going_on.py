"""Whether going on from a trained model would make it forget: with few rows, or with rows that lack its labels."""

import math
from dataclasses import dataclass, replace

from headzoo.errors import UserError
from headzoo.models.specs.base import EncoderSpec
from headzoo.planning.facts import RowFacts
from headzoo.settings.run_settings import Settings
from headzoo.settings.trainer_flags import OF_THE_ENCODER

DRAWN_ROWS, MOST_DRAWN_ROWS = 3000, 15_000
MIN_NEW_SHARE = 0.05  # of what the head trains on; above this, the new rows get their share of all rows so far
MAX_MISSING_SHARE = 0.1  # of the old rows, those whose label the new rows may lack for plain fine-tuning
FEW_ROWS = 200
FINE_TUNING_OPTIONS = ("freeze_embeddings", "freeze_layers", "head_warmup_epochs")
FINE_TUNING_ARGUMENTS = ("learning_rate", "train_sampling_strategy", *OF_THE_ENCODER)
ADVICE = "Add the old rows to --train_file or, if the old labels may be forgotten, add --keep_old_labels false."


@dataclass(frozen=True)
class RehearsalPlan:
    repeats: int  # of each new row
    drawn_rows: int  # from the old model's memory
    only_new_labels: bool  # few rows that add a label may change only what is new
    unused_flags: tuple[str, ...]  # which were given for fine-tuning


def plan_rehearsal(settings: Settings, rows: RowFacts) -> RehearsalPlan | None:
    """None where plain training will do."""
    task, run, old = settings.task, settings.run, rows.old
    if not isinstance(old, EncoderSpec):
        if run.keep_old_labels:
            raise UserError(f"--keep_old_labels does not apply: --model_name_or_path is no trained {task.name} model")
        return None
    if run.keep_old_labels is False or not any(count for _, count in task.labels.known(old)):
        return None
    old_rows = old.memory_rows or (old.card or {}).get("settings", {}).get("training rows", 0)
    adds_labels = rows.labels > len(old.label_names())
    is_few = adds_labels and rows.training < min(FEW_ROWS, old_rows / 2)
    if not (run.keep_old_labels or is_few or rows.missing_share > MAX_MISSING_SHARE):
        return None
    if not old.memory_sizes:
        raise UserError(
            f"these rows alone would make {run.model_name_or_path} forget its labels, and it holds no summary of its "
            f"old rows to rehearse. {ADVICE}"
        )
    if run.lora and not run.freeze_encoder:
        raise UserError(f"with these rows alone, --lora would make the model forget its labels. {ADVICE}")
    old_for_each_new = min(old_rows / rows.training, 1 / MIN_NEW_SHARE - 1)
    repeats = max(1, round(DRAWN_ROWS / old_for_each_new / rows.training))
    drawn_rows = min(MOST_DRAWN_ROWS, math.ceil(repeats * rows.training * old_for_each_new))
    unused = [name for name in FINE_TUNING_OPTIONS if getattr(run, name) is not None]
    unused += [name for name in FINE_TUNING_ARGUMENTS if name in settings.training]
    return RehearsalPlan(repeats, drawn_rows, adds_labels and rows.training < FEW_ROWS, tuple(unused))


def with_frozen_encoder(settings: Settings) -> Settings:
    training = {name: value for name, value in settings.training.items() if name not in FINE_TUNING_ARGUMENTS}
    return replace(settings, run=replace(settings.run, freeze_encoder=True, keep_old_labels=True), training=training)
