"""Settings of the whole process. The command applies them, and importing headzoo changes nothing."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import sys

import psutil
from wrapt import register_post_import_hook

from headzoo.process import is_first_process, process_count

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # of glibc's mallopt
OBJECTS_A_COLLECTION = 200_000


def configure_process() -> None:
    """What concerns torch waits until that is imported, which a mistake in a flag or a file never gets to."""
    log = logging.getLogger("headzoo")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.propagate = False
    log.setLevel(logging.INFO if is_first_process() else logging.ERROR)
    keep_freed_memory()
    register_post_import_hook(_configure_libraries, "headzoo.models.auto")
    if "torch" not in sys.modules:
        # The libraries make many objects that never die, and looking for garbage among them only slows the start.
        gc.set_threshold(OBJECTS_A_COLLECTION)
        register_post_import_hook(lambda _: gc.freeze(), "headzoo.models.auto")


def _configure_libraries(_: object) -> None:
    import torch
    import transformers

    from headzoo.devices import keep_within_cpu_quota, usable_cores

    if _launcher_limited_threads():
        torch.set_num_threads(usable_cores())
    keep_within_cpu_quota()
    transformers.logging.disable_progress_bar()
    atexit.register(_let_triton_clean_up)


def keep_freed_memory() -> None:
    """glibc returns large blocks to the system at once, so each step would pay page faults for the same tensors."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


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


def _let_triton_clean_up() -> None:
    """It comes with torch's CUDA builds, and prints a page about leaks if its objects outlive the interpreter."""
    if "triton" in sys.modules:
        gc.unfreeze()
