"""The device and the threads that torch uses."""

import os

import joblib
import psutil
import torch

from headzoo.errors import UserError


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
