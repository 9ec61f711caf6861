"""Building a stage's TrainingArguments."""

import math
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel, TrainingArguments

from headzoo.errors import UserError, first_line
from headzoo.models.encoders.word_gru import is_word_gru
from headzoo.splits.loading import Splits
from headzoo.tasks.base import Task, is_better_higher

# On fewer validation rows, chance would decide which epoch or stage is best. The schedule then runs to its end.
MIN_ROWS_TO_CHOOSE = 200
NEED_VALIDATION = ("eval_steps", "eval_on_start", "metric_for_best_model", "load_best_model_at_end")


class OneDeviceArguments(TrainingArguments):
    """A process uses one GPU. Given several, the stock Trainer would multiply the batch and wrap the model."""

    @property
    def n_gpu(self) -> int:
        return min(1, super().n_gpu)

    @property
    def idle_gpus(self) -> int:
        return super().n_gpu - self.n_gpu


def training_arguments(
    given: dict[str, Any], task: Task[Any], splits: Splits, output_dir: Path, stops_early: bool = False
) -> OneDeviceArguments:
    """`given`, completed so that the run validates regularly and, where that can be told, ends with its best model.

    `stops_early` says that the user asked for early stopping.
    """
    validation = splits.validation
    on_cpu = not torch.accelerator.is_available()
    # The best model is kept through checkpoints, so saving follows validation unless it is set apart.
    steps = given.get("eval_steps", given.get("save_steps"))
    strategy = given.get("eval_strategy", given.get("save_strategy", "steps" if steps else "epoch"))
    if strategy in ("no", "best") and "eval_strategy" not in given:
        strategy = "epoch"
    arguments: dict[str, Any] = {
        "output_dir": str(output_dir),
        "use_cpu": on_cpu,
        "per_device_eval_batch_size": given["per_device_train_batch_size"],
        "eval_strategy": "no" if validation is None else strategy,
        "save_strategy": "epoch" if strategy == "no" else strategy,
        "logging_strategy": "steps" if "logging_steps" in given else "epoch",
        "save_total_limit": 1,
        "label_names": ["labels"],
        "remove_unused_columns": False,
        "restore_callback_states_from_checkpoint": True,
        "ddp_broadcast_buffers": False,  # no buffer is learnt from the batches
        "ddp_find_unused_parameters": False,
        **(dict.fromkeys(("eval_steps", "save_steps"), steps) if steps else {}),
    } | given
    strategy_asks_for_best = given.get("save_strategy") == "best"
    if validation is None:
        if arguments["eval_strategy"] != "no" or any(map(given.get, NEED_VALIDATION)) or strategy_asks_for_best:
            raise UserError("options for validation do not apply: there are no validation rows")
    elif arguments["eval_strategy"] != "no":
        has_enough_rows = len(validation) >= MIN_ROWS_TO_CHOOSE
        is_asked = stops_early or "metric_for_best_model" in given or strategy_asks_for_best
        metric = task.main_metric if has_enough_rows else "loss"  # one row more or less right moves a metric too much
        arguments.setdefault(
            "greater_is_better", is_better_higher(arguments.setdefault("metric_for_best_model", metric))
        )
        arguments.setdefault(
            "load_best_model_at_end", (has_enough_rows or is_asked) and arguments["save_strategy"] != "no"
        )
    try:
        args = OneDeviceArguments(**arguments)
    except (ValueError, TypeError, ImportError) as error:
        raise UserError(first_line(error)) from error
    _check_values(args)
    return args


def _check_values(args: TrainingArguments) -> None:
    """What TrainingArguments lets through, and the Trainer would then pass over or fail on."""
    sizes = ("per_device_train_batch_size", "per_device_eval_batch_size", "gradient_accumulation_steps")
    for name in (*sizes, "num_train_epochs", "learning_rate"):
        if not 0 < getattr(args, name) < math.inf:
            raise UserError(f"{name} must be above 0, not {getattr(args, name)}")
    for name in ("weight_decay", "max_grad_norm"):
        if not getattr(args, name) >= 0:
            raise UserError(f"{name} must be 0 or more, not {getattr(args, name)}")
    if args.max_steps == 0:
        raise UserError("max_steps must be above 0")
    checkpointing: Any = args.activation_checkpointing_kwargs or {}
    if args.device.type == "cpu" and (args.fp16 or checkpointing.get("offload")):
        raise UserError(f"{'--fp16' if args.fp16 else 'offloading activations'} does not apply on a CPU")


def check_encoder_arguments(args: TrainingArguments, encoder: PreTrainedModel) -> None:
    if args.activation_checkpointing and not encoder.supports_gradient_checkpointing:
        raise UserError(f"--activation_checkpointing does not apply: a {encoder.config.model_type} encoder has none")
    if args.neftune_noise_alpha and is_word_gru(encoder.config):
        raise UserError("--neftune_noise_alpha does not apply: word vectors stay fixed")
