"""The device and the threads that torch uses."""

import os
import time
from statistics import fmean

import joblib
import psutil
import torch

from headzoo.errors import UserError
from headzoo.models.encoders.loading import has_native_bf16
from headzoo.process import process_count

PROBE_SECONDS = 0.4
SUSTAINED_SHARE = 0.7


def choose_device(name: str | torch.device | None) -> torch.device:
    """The device that is named or, by default, the accelerator if there is one."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name is None:
        return accelerator or torch.device("cpu")
    present = ["cpu"]
    if accelerator:
        numbered = (f"{accelerator.type}:{number}" for number in range(torch.accelerator.device_count()))
        present += [accelerator.type, *numbered]
    if str(name).lower() not in present:
        raise UserError(f"there is no device {name}; this machine and its build of torch have {', '.join(present)}")
    return torch.device(str(name).lower())


def keep_within_cpu_quota() -> None:
    """torch starts a thread for each core of the host. In a container with fewer, they would wait for one another."""
    if "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() > (cores := joblib.cpu_count()):
        torch.set_num_threads(cores)


def usable_cores() -> int:
    """joblib's count follows the process's affinity and a container's quota."""
    return min(psutil.cpu_count(logical=False) or 1, joblib.cpu_count())


def measured_flops() -> float:
    """What an encoder can sustain here, from a moment of matrix products."""
    device = choose_device(None)
    dtype, rows = torch.bfloat16 if has_native_bf16(device) else torch.float32, 1024 if device.type == "cpu" else 16_384
    values, weights = (torch.ones(size, 768, dtype=dtype, device=device) for size in (rows, 3072))
    seconds, end = list[float](), time.perf_counter() + PROBE_SECONDS
    while len(seconds) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        torch.nn.functional.linear(values, weights)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return SUSTAINED_SHARE * process_count() * 2 * rows * weights.numel() / fmean(seconds[1:])
