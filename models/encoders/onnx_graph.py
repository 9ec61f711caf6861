"""Running an encoder that was exported to ONNX."""

import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..runtime.lengths import batches_by_length
from ..saving.sharing import ONNX_FILE
from .backends import ResultT, TorchBackend
from .batching import CPU_TOKEN_BUDGET, row_ends

# Padded tokens in one run of the graph, for each thread: few enough that the activations stay in a core's own cache.
THREAD_TOKENS = 256
BATCHES_A_THREAD = 3  # more would help the threads to end together, but each costs a pass through the head


class OnnxEncoder(nn.Module):
    """It runs on one thread where torch does, and else on as many as torch had when it was loaded."""

    def __init__(self, config: Any, file: str) -> None:
        super().__init__()
        self.config, self.file = config, file
        self.sessions = {threads: _open(file, threads) for threads in {1, torch.get_num_threads()}}
        self.input_names = [item.name for item in self.sessions[1].get_inputs()]

    def forward(self, real: Tensor, tokens: dict[str, Tensor]) -> Tensor:
        """As `encode_tokens`."""
        threads = 1 if torch.get_num_threads() == 1 else max(self.sessions)
        mask, ends = real.cpu().numpy(), row_ends(real).clamp(min=1).tolist()
        given = {name: values.cpu().numpy() for name, values in tokens.items()}
        given = {"attention_mask": mask.astype(np.int64), "token_type_ids": given["input_ids"] * 0} | given
        session, states = self.sessions[threads], np.zeros((*mask.shape, self.config.hidden_size), np.float32)
        for rows in batches_by_length(ends, THREAD_TOKENS * threads):
            part = np.s_[rows, : ends[rows[0]]]
            states[part] = session.run(None, {name: given[name][part] for name in self.input_names})[0]
        states[~mask] = 0
        return torch.from_numpy(states).to(real.device)


def _open(file: str, threads: int) -> Any:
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
            file, options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
        )
    except Exception as error:  # onnxruntime's errors share no other base
        raise OSError(f"{ONNX_FILE} cannot be read: {error}") from error


class OnnxBackend(TorchBackend):
    """For a model whose encoder is an `OnnxEncoder`."""

    def token_states(self, real: Tensor, tokens: dict[str, Tensor]) -> Tensor:
        return self.model.encoder(real, tokens)

    def save(self, folder: Path) -> None:
        with suppress(shutil.SameFileError):
            shutil.copyfile(self.model.encoder.file, folder / ONNX_FILE)

    def map_batches(self, answer: Callable[[list[int]], ResultT], lengths: Sequence[int]) -> list[ResultT]:
        """Given enough batches, each thread takes whole ones, and never waits for another."""
        threads, answer = torch.get_num_threads(), torch.inference_mode()(answer)
        budget = min(max(sum(lengths) // (BATCHES_A_THREAD * threads), THREAD_TOKENS), CPU_TOKEN_BUDGET)
        batches = list(batches_by_length(lengths, budget))
        if threads == 1 or len(batches) < 2 * threads:
            return list(map(answer, batches_by_length(lengths, CPU_TOKEN_BUDGET)))
        pool = ThreadPoolExecutor(threads, initializer=_use_one_thread)
        try:
            return list(pool.map(answer, batches))
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)  # the last number that was set is also the default of new threads


def _use_one_thread() -> None:
    torch.get_num_threads()  # a thread's first use of torch resets its number
    torch.set_num_threads(1)
