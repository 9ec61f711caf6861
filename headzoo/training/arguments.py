"""Building a stage's TrainingArguments."""

from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, TrainingArguments

from headzoo.errors import UserError, first_line
from headzoo.models.encoders.word_gru import is_word_gru
from headzoo.planning.plan import Stage


class OneDeviceArguments(TrainingArguments):
    """A process uses one GPU. Given several, the stock Trainer would multiply the batch and wrap the model."""

    @property
    def n_gpu(self) -> int:
        return min(1, super().n_gpu)

    @property
    def idle_gpus(self) -> int:
        return super().n_gpu - self.n_gpu


def training_arguments(stage: Stage, output_dir: Path) -> OneDeviceArguments:
    try:
        args = OneDeviceArguments(output_dir=str(output_dir), **stage.arguments)
    except (ValueError, TypeError, ImportError) as error:
        raise UserError(first_line(error)) from error
    checkpointing: Any = args.activation_checkpointing_kwargs or {}
    if args.device.type == "cpu" and (args.fp16 or checkpointing.get("offload")):
        raise UserError(f"{'--fp16' if args.fp16 else 'offloading activations'} does not apply on a CPU")
    return args


def check_encoder_arguments(args: TrainingArguments, encoder: PreTrainedModel) -> None:
    if args.activation_checkpointing and not encoder.supports_gradient_checkpointing:
        raise UserError(f"--activation_checkpointing does not apply: a {encoder.config.model_type} encoder has none")
    if args.neftune_noise_alpha and is_word_gru(encoder.config):
        raise UserError("--neftune_noise_alpha does not apply: word vectors stay fixed")
