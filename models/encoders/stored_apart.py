"""Encoders whose weights are not in `model.safetensors`: an ONNX graph, or a LoRA adapter on a pretrained one."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers.utils import cached_file

from ..saving.sharing import ADAPTER_FOLDER, ONNX_FILE
from .loading import load_encoder
from .onnx_graph import OnnxEncoder


def checksum(encoder: nn.Module) -> float:
    return sum(weight.detach().cpu().abs().sum(dtype=torch.float64).item() for weight in encoder.parameters())


def load_stored_apart(source: dict[str, Any], folder: Any, config: Any, hub: dict[str, Any]) -> nn.Module:
    """`source` is a config's `encoder_source`."""
    if source["kind"] == "onnx":
        return OnnxEncoder(config, str(cached_file(folder, ONNX_FILE, **hub)))
    try:
        from peft import PeftModel
    except ImportError as error:
        raise ImportError("a model that is saved as an adapter needs `pip install peft`") from error

    encoder = load_encoder(
        source["base"], config, **{k: v for k, v in hub.items() if k not in ("revision", "subfolder")}
    )
    if not math.isclose(checksum(encoder), source["checksum"], rel_tol=1e-9):
        raise ValueError(f"the weights of {source['base']} are not those that the adapter was trained on")
    names = (f"{ADAPTER_FOLDER}/adapter_{name}" for name in ("config.json", "model.safetensors"))
    *_, file = (cached_file(folder, name, **hub) for name in names)
    adapted = PeftModel.from_pretrained(encoder, Path(str(file)).parent, torch_device="cpu")
    return adapted.merge_and_unload().requires_grad_(True).eval()
