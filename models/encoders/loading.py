"""Running any AutoModel encoder on a padded batch without paying for the padding."""

import inspect
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from transformers import (
    MODEL_MAPPING,
    AutoModel,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import logging

from ..saving.sharing import LOADING
from .attention import FLAT_ATTENTION, SIZE_STEP, Packing, length_groups
from .batching import row_ends

# Each family here is tested against its stock padded run. Others, such as DeBERTa and MPNet, ignore a registered
# attention function and would mix the sequences of a flat row without any error.
PADDING_FREE_FAMILIES = ("albert", "bert", "distilbert", "electra", "modernbert", "roberta", "xlm-roberta")


def takes_flat_tokens(config: PreTrainedConfig) -> bool:
    return config.model_type in PADDING_FREE_FAMILIES and not getattr(config, "is_decoder", False)


def encoder_arguments(config: PreTrainedConfig) -> dict[str, Any]:
    """Arguments for `AutoModel.from_config` and `AutoModel.from_pretrained` alike."""
    arguments: dict[str, Any] = {"attn_implementation": FLAT_ATTENTION if takes_flat_tokens(config) else None}
    encoder_class: Any = MODEL_MAPPING[type(config)]
    if inspect.isclass(encoder_class) and "add_pooling_layer" in inspect.signature(encoder_class).parameters:
        arguments["add_pooling_layer"] = False  # it would get no gradient, which breaks multi-process training
    return arguments


def set_dropout(config: PreTrainedConfig, hidden: float, attention: float) -> None:
    """Each family has its own names for these two."""
    for name, value in config.to_dict().items():
        if ("dropout" in name or name.endswith("pdrop")) and isinstance(value, float):
            setattr(config, name, attention if "att" in name else hidden)


def load_encoder(name_or_path: Any, config: PreTrainedConfig, **hub: Any) -> PreTrainedModel:
    """Pretrained weights in fp32. The stock report is muted: a pooler or a pretraining head is always left over."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        encoder, report = AutoModel.from_pretrained(
            name_or_path,
            config=config,
            dtype=torch.float32,
            output_loading_info=True,
            **encoder_arguments(config) | LOADING | hub,
        )
    finally:
        logging.set_verbosity(verbosity)
    if missing := [name for name in report["missing_keys"] if "pooler" not in name]:
        raise ValueError(f"its weights lack {min(missing)}")
    return encoder


def load_tokenizer(name_or_path: Any, config: PreTrainedConfig, **hub: Any) -> PreTrainedTokenizerBase:
    try:
        tokenizer = AutoTokenizer.from_pretrained(name_or_path, config=config, trust_remote_code=False, **hub)
    except Exception as error:  # damaged files can raise nearly anything
        raise OSError(f"the tokenizer of {name_or_path} cannot be read: {error}") from error
    # With no files to read, transformers makes a tokenizer that turns every word into the unknown token.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise OSError(f"the tokenizer files of {name_or_path} are missing")
    return tokenizer


def encoder_layers(encoder: PreTrainedModel) -> nn.ModuleList:
    """Empty where they have no weights of their own, as in ALBERT."""
    count = getattr(encoder.config, "num_hidden_layers", 0)
    stacks = (part for part in encoder.modules() if isinstance(part, nn.ModuleList) and len(part) == count)
    return next(stacks, nn.ModuleList())


def freeze_lower_part(encoder: PreTrainedModel, layers: int) -> None:
    """Everything that runs before layer `layers + 1` stops learning, so the backward pass ends there."""
    for part in (
        getattr(encoder, "embeddings", encoder.get_input_embeddings()),
        *list(encoder_layers(encoder))[:layers],
    ):
        part.requires_grad_(False)


def _padding_position(encoder: PreTrainedModel) -> int | None:
    """RoBERTa and its many kin keep one position for padding, and count a text's positions from the next."""
    positions = getattr(getattr(encoder, "embeddings", None), "position_embeddings", None)
    return getattr(positions, "padding_idx", None)


def position_limit(encoder: PreTrainedModel) -> int | None:
    """The longest sequence that the encoder has positions for, if it states one."""
    positions, padding = getattr(encoder.config, "max_position_embeddings", None), _padding_position(encoder)
    if positions is None or positions < 1:
        return None
    return positions if padding is None else positions - padding - 1


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 is slower than fp32, so support alone is not enough."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu":
        return False
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def encoder_precision(precision: str, device: torch.device) -> AbstractContextManager[Any]:
    """bf16 autocast where `precision` calls for it. A caller's own autocast, such as the Trainer's fp16, stands."""
    wanted = precision == "bf16" or (precision == "auto" and has_native_bf16(device))
    if wanted and not torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, torch.bfloat16)
    return nullcontext()


def encode_tokens(encoder: PreTrainedModel, real: Tensor, tokens: dict[str, Tensor], padding_free: bool) -> Tensor:
    """Last hidden states in fp32, (rows, tokens, width), zero where the boolean mask `real` is False.

    `tokens` holds `input_ids` and perhaps `token_type_ids`, each shaped like `real`.
    """
    flat = encoder.config._attn_implementation == FLAT_ATTENTION
    return (_run_flat if padding_free and flat else _run_in_groups)(encoder, real, tokens)


def _run_flat(encoder: PreTrainedModel, real: Tensor, tokens: dict[str, Tensor]) -> Tensor:
    config = encoder.config
    if (padding := _padding_position(encoder)) is not None:
        counted = tokens["input_ids"] != padding
        positions = counted.cumsum(1) * counted + padding
    else:
        positions = torch.arange(real.shape[1], device=real.device).expand_as(real)
    kept = real.flatten().nonzero()[:, 0]
    filler = SIZE_STEP - len(kept) % SIZE_STEP
    flat = {
        name: nn.functional.pad(values.flatten()[kept], (0, filler))[None]
        for name, values in {**tokens, "position_ids": positions}.items()
    }
    packing = Packing.from_lengths(real.sum(1), filler, config.num_attention_heads)
    # A 4-D mask is passed through as it is, which stops the encoder from building one of tokens x tokens.
    states = encoder(**flat, attention_mask=real.new_ones(1, 1, 1, 1), packing=packing)[0][0, : len(kept)].float()
    return states.new_zeros(real.numel(), states.shape[1]).index_copy_(0, kept, states).view(*real.shape, -1)


def _run_in_groups(encoder: PreTrainedModel, real: Tensor, tokens: dict[str, Tensor]) -> Tensor:
    columns = real.shape[1]
    groups = length_groups(row_ends(real))
    parts = []
    for rows, width in groups:
        group = {name: values[rows, :width] for name, values in {**tokens, "attention_mask": real.long()}.items()}
        states = encoder(**group)[0].float()
        parts.append(nn.functional.pad(states, (0, 0, 0, columns - states.shape[1])))
    order = torch.cat([rows for rows, _ in groups]).argsort()
    return torch.cat(parts)[order].masked_fill(~real[..., None], 0)
