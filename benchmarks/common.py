"""The rows and the reporting that the benchmarks share."""

import os
import platform
import resource
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers

from headzoo.models.encoder import has_native_bf16
from headzoo.options import make_settings, train_parser
from headzoo.recipes import load_recipe
from headzoo.report import text_table
from headzoo.splits import Splits, load_splits
from headzoo.tasks import TASKS

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def data_parser(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("--task", choices=TASKS, default="hierarchy")
    parser.add_argument("--train_file", type=Path, required=True, help="With the usual column names.")
    parser.add_argument("--encoder", help="Default: the task's.")
    return parser


def encoder_of(options: Namespace) -> str:
    return options.encoder or load_recipe(options.task)[1]["model_name_or_path"]


def read_splits(task: str, words: Sequence[str]) -> Splits:
    """The very rows that `headzoo train TASK WORDS` trains, validates and tests on."""
    return load_splits(make_settings(TASKS[task], {}, train_parser(TASKS[task]).parse_words(words)), {})


def as_flags(values: Mapping[str, Any]) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


def peak_memory() -> float:
    """This process's largest resident size so far, in MiB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    capabilities = torch.cpu.get_capabilities()
    device = torch.cuda.get_device_name() if DEVICE.type == "cuda" else capabilities["cpu_name"]
    print(
        f"{device}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"native bf16: {has_native_bf16(DEVICE)}; Python {platform.python_version()}, torch {torch.__version__}, "
        f"transformers {transformers.__version__}\n"
    )
    print(text_table(rows))
