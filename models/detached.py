"""Encoders whose weights are not in `model.safetensors`: an ONNX graph, or a LoRA adapter on a pretrained one."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers.utils import cached_file

from .batching import batches_by_length, row_ends
from .encoder import load_encoder
from .sharing import ADAPTER_FOLDER, ONNX_FILE

# Padded tokens that a thread takes at a time: few enough that a layer's activations stay in its core's own cache.
THREAD_TOKENS = 256


class OnnxEncoder(nn.Module):
    """Each thread runs the whole graph on texts of its own, which beats sharing each operation among the threads."""

    def __init__(self, config: Any, file: str) -> None:
        super().__init__()
        self.config, self.file, self.threads = config, file, torch.get_num_threads()
        self.session = self._open(self.threads)
        self.input_names = [item.name for item in self.session.get_inputs()]

    def _open(self, threads: int) -> Any:
        try:
            import onnxruntime
        except ImportError as error:
            raise ImportError("an exported model needs `pip install onnxruntime`") from error

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # or idle threads starve the head's
        try:
            # The fused addition and layer norm takes five times as long as the two apart.
            return onnxruntime.InferenceSession(
                self.file, options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
            )
        except Exception as error:  # onnxruntime's errors share no other base
            raise OSError(f"{ONNX_FILE} cannot be read: {error}") from error

    @cached_property
    def one_thread_session(self) -> Any:
        return self._open(1)

    def forward(self, real: Tensor, tokens: dict[str, Tensor]) -> Tensor:
        """As `encode_tokens`."""
        mask, ends = real.cpu().numpy(), row_ends(real).clamp(min=1).tolist()
        given = {name: values.cpu().numpy() for name, values in tokens.items()}
        given = {"attention_mask": mask.astype(np.int64), "token_type_ids": given["input_ids"] * 0} | given
        states = np.zeros((*mask.shape, self.config.hidden_size), np.float32)

        def encode(session: Any, rows: list[int]) -> None:
            part = np.s_[rows, : ends[rows[0]]]
            states[part] = session.run(None, {name: given[name][part] for name in self.input_names})[0]

        lots = list(batches_by_length(ends, THREAD_TOKENS))
        if 1 < self.threads <= len(lots):
            with ThreadPoolExecutor(self.threads) as pool:
                list(pool.map(partial(encode, self.one_thread_session), lots))
        else:
            for rows in lots:
                encode(self.session, rows)
        states[~mask] = 0
        return torch.from_numpy(states).to(real.device)


def checksum(encoder: nn.Module) -> float:
    return sum(weight.detach().abs().sum(dtype=torch.float64).item() for weight in encoder.parameters())


def load_detached(source: dict[str, Any], folder: Any, config: Any, hub: dict[str, Any]) -> nn.Module:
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
    adapted = PeftModel.from_pretrained(encoder, Path(str(file)).parent)
    return adapted.merge_and_unload().requires_grad_(True).eval()
