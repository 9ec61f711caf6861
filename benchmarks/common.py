"""The rows and the reporting that the benchmarks share."""

import multiprocessing
import os
import platform
import resource
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import psutil
import torch
import transformers

from headzoo.defaults import ENGLISH_ENCODER
from headzoo.evaluation.report import text_table
from headzoo.models.encoders.loading import has_native_bf16
from headzoo.settings.recipes import load_recipe
from headzoo.settings.run_settings import Settings, make_settings, train_parser
from headzoo.splits.loading import Splits, load_splits
from headzoo.tasks import TASKS

ROOT = Path(__file__).parent.parent
DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


class Result(NamedTuple):
    validation: Mapping[str, float]
    test: Mapping[str, float]
    settings: str


def data_parser(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("--task", choices=TASKS, default="hierarchy")
    parser.add_argument("--train_file", type=Path, required=True, help="With the usual column names.")
    parser.add_argument("--encoder", help="Default: the small one.")
    return parser


def encoder_of(options: Namespace) -> str:
    return options.encoder or load_recipe(options.task)[1].get("model_name_or_path", ENGLISH_ENCODER)


def read_settings(task: str, words: Sequence[str]) -> Settings:
    return make_settings(TASKS[task], load_recipe(task)[1], train_parser(TASKS[task]).parse_words(words))


def read_splits(task: str, words: Sequence[str]) -> Splits:
    """The very rows that `headzoo train TASK WORDS` trains, validates and tests on."""
    return load_splits(read_settings(task, words), {})


def as_flags(values: Mapping[str, Any]) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


def peak_memory() -> float:
    """This process's largest resident size so far or, on an accelerator, its largest allocation there, in MiB."""
    if DEVICE.type != "cpu" and (allocated := torch.accelerator.max_memory_allocated()):
        return allocated / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def clock() -> float:
    if DEVICE.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def spread(values: Sequence[float]) -> str:
    """The median and the range."""
    low, middle, high = (f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in (min(values), median(values), max(values)))
    return f"{middle} ({low}-{high})" if len(values) > 1 else middle


@contextmanager
def own_process() -> Iterator[Callable[..., Any]]:
    """Gives `call(function, *args)`. Every call runs in one new process, whose output goes to stderr."""
    context = multiprocessing.get_context("forkserver" if DEVICE.type == "cpu" else "spawn")
    context.set_forkserver_preload(["benchmarks.prediction", "headzoo.training.stages"])
    with ProcessPoolExecutor(1, context, os.dup2, (2, 1)) as pool:
        yield lambda function, *args, **kwargs: pool.submit(function, *args, **kwargs).result()


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    print_hardware()
    print(text_table(rows))


def print_hardware() -> None:
    capabilities = torch.cpu.get_capabilities()
    device = torch.cuda.get_device_name() if DEVICE.type == "cuda" else capabilities["cpu_name"]
    print(
        f"{device}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"native bf16: {has_native_bf16(DEVICE)}; Python {platform.python_version()}, torch {torch.__version__}, "
        f"transformers {transformers.__version__}\n"
    )
