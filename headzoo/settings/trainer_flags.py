"""The fields of TrainingArguments as flags; and those that would do nothing here, or the wrong thing, and why."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from headzoo.errors import UserError
from headzoo.settings.flags import Flag

# Importing the class would import torch, so its fields are listed in a file. A test keeps the two in step.
_FIELDS = json.loads(Path(__file__).with_suffix(".json").read_bytes())
TRAINER_FLAGS = {name: Flag(name, **traits) for name, traits in _FIELDS.items()}
DEFAULT_SEED: int = TRAINER_FLAGS["seed"].default
ABOVE_ZERO = (
    *("per_device_train_batch_size", "per_device_eval_batch_size", "gradient_accumulation_steps"),
    *("num_train_epochs", "learning_rate"),
)
ALWAYS_REFUSED = {
    "use the commands train, evaluate and predict": ("do_train", "do_eval", "do_predict"),
    "heads stay in fp32; see --precision": ("bf16_full_eval", "fp16_full_eval"),
    "the task decides what a batch holds and how it is scored": (
        *("label_names", "remove_unused_columns", "prediction_loss_only", "batch_eval_metrics"),
        "eval_do_concat_batches",
    ),
    "only the finished model is uploaded, never a checkpoint": ("hub_strategy", "hub_always_push"),
}
# These may be given their default values.
SWITCHED_OFF = {
    "the task decides what a batch holds and how it is scored": (
        *("include_for_metrics", "eval_use_gather_object", "length_column_name", "accelerator_config"),
    ),
    "each process holds the whole model": ("fsdp", "fsdp_config", "deepspeed", "parallelism_config"),
    "it is for models that generate text": ("use_cache", "use_liger_kernel", "liger_kernel_config"),
    "those optimizers cannot give the head its own rate; try --lora": ("optim_target_modules",),
    "its checks fail on masks, and a loss that is not finite stops the run anyway": ("debug",),
    "the machines share one output folder": ("save_on_each_node",),
    "a run that it stops would be saved as finished; use --save_steps": ("enable_jit_checkpoint",),
}
OF_THE_ENCODER = (
    *("activation_checkpointing", "activation_checkpointing_kwargs", "neftune_noise_alpha"),
    *("gradient_checkpointing", "gradient_checkpointing_kwargs", "include_num_input_tokens_seen"),
)
INAPPLICABLE = {name: why for table in (ALWAYS_REFUSED, SWITCHED_OFF) for why, names in table.items() for name in names}


def trainer_help() -> dict[str, str]:
    from transformers import TrainingArguments

    texts = {item.name: " ".join(item.metadata.get("help", "").split()) for item in fields(TrainingArguments)}
    return {name: text.replace("%%", "%") for name, text in texts.items() if name not in INAPPLICABLE}


def check_trainer_flags(given: Mapping[str, Any], task: str, is_frozen: bool) -> None:
    """`given` has the fields that were set, and that are no option of the task's own."""
    always = {name for names in ALWAYS_REFUSED.values() for name in names}
    reasons = INAPPLICABLE | {"label_smoothing_factor": f"it would replace the loss of the {task} task"}
    if is_frozen:
        reasons |= dict.fromkeys(OF_THE_ENCODER, "the encoder is frozen, and the head trains on its vectors")
    for name, value in given.items():
        if name in always or (name in reasons and value and value != TRAINER_FLAGS[name].default):
            raise UserError(f"--{name} does not apply: {reasons[name]}")
    if is_frozen and given.get("train_sampling_strategy", "random") not in ("random", "sequential"):
        raise UserError("--train_sampling_strategy does not apply: a frozen encoder's vectors have no lengths to go by")
    for name in ("seed", "data_seed"):
        if not 0 <= given.get(name, 0) < 2**32:
            raise UserError(f"--{name} must be from 0 to {2**32 - 1}, not {given[name]}")
    if "lomo" in given.get("optim", ""):
        raise UserError(f"--optim {given['optim']} does not apply: it cannot give the head its own rate")
    for name in given.keys() & ABOVE_ZERO:  # TrainingArguments lets these through, and the Trainer would then fail
        if not 0 < given[name] < math.inf:
            raise UserError(f"{name} must be above 0, not {given[name]}")
    for name in given.keys() & {"weight_decay", "max_grad_norm"}:
        if not given[name] >= 0:
            raise UserError(f"{name} must be 0 or more, not {given[name]}")
    if given.get("max_steps") == 0:
        raise UserError("max_steps must be above 0")
