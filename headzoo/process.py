"""Settings of the whole process. The command applies them, and importing headzoo changes nothing."""

import ctypes
import logging
import os
import platform
import sys

import joblib
import psutil
import torch
import transformers

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # of glibc's mallopt


def configure_process() -> None:
    if _launcher_limited_threads():
        torch.set_num_threads(usable_cores())
    keep_within_cpu_quota()
    keep_freed_memory()
    transformers.logging.disable_progress_bar()
    log = logging.getLogger("headzoo")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.propagate = False
    log.setLevel(logging.INFO if is_first_process() else logging.ERROR)


def keep_within_cpu_quota() -> None:
    """torch starts a thread for each core of the host. In a container with fewer, they would wait for one another."""
    if "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() > (cores := joblib.cpu_count()):
        torch.set_num_threads(cores)


def keep_freed_memory() -> None:
    """glibc returns large blocks to the system at once, so each step would pay page faults for the same tensors."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def is_first_process() -> bool:
    """Of several, it alone writes files and prints."""
    return os.environ.get("RANK", "0") == "0"


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def _launcher_limited_threads() -> bool:
    """`accelerate launch` sets OMP_NUM_THREADS=1 unasked, which would leave a lone process one core."""
    if os.environ.get("OMP_NUM_THREADS") != "1" or process_count() > 1:
        return False
    try:
        parent = psutil.Process(os.getppid())
        words, environment = " ".join(parent.cmdline()), parent.environ()
    except psutil.Error:
        return False
    asked = "OMP_NUM_THREADS" in environment or "num_cpu_threads_per_process" in words.replace("-", "_")
    return "accelerate" in words and "launch" in words and not asked


def usable_cores() -> int:
    """joblib's count follows the process's affinity and a container's quota."""
    return min(psutil.cpu_count(logical=False) or 1, joblib.cpu_count())
