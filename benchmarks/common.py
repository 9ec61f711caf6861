"""The rows, the stock Trainer and the reporting that the benchmarks share."""

import os
import platform
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers
from datasets import Dataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

from headzoo.models.encoder import has_native_bf16
from headzoo.options import RunOptions, make_settings
from headzoo.splits import Splits, load_splits
from headzoo.tasks import TASKS

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
MAX_TOKENS = 256


def data_parser(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("--train_file", type=Path, required=True, help="A hierarchy file with the usual column names.")
    parser.add_argument("--encoder", default=RunOptions.model_name_or_path)
    return parser


def read_splits(**options: Any) -> Splits:
    """The very rows that `headzoo train hierarchy` trains, validates and tests on."""
    return load_splits(make_settings(TASKS["hierarchy"], {}, options), {})


def classes(rows: Dataset) -> list[str]:
    """Each path as one flat class, which is all that the peers can take."""
    return [" > ".join(path) for path in rows["target"][:]]


class Stock:
    """`AutoModelForSequenceClassification` under the stock Trainer, tuned by its arguments."""

    def __init__(self, encoder: str, train: Dataset, **model_options: Any) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(encoder)
        self.numbers = {name: number for number, name in enumerate(sorted(set(classes(train))))}
        self.model = AutoModelForSequenceClassification.from_pretrained(
            encoder, num_labels=len(self.numbers), **model_options
        )
        self.train = self.features(train)

    def features(self, rows: Dataset) -> Dataset:
        tokens = self.tokenizer(rows["input"][:], truncation=True, max_length=MAX_TOKENS)
        return Dataset.from_dict({**tokens, "labels": [self.numbers.get(name, -100) for name in classes(rows)]})

    def trainer(self, output_dir: str, **arguments: Any) -> Trainer:
        tuned: dict[str, Any] = {
            "per_device_train_batch_size": 32,
            "bf16": has_native_bf16(DEVICE),
            "use_cpu": DEVICE.type == "cpu",
            "train_sampling_strategy": "group_by_length",
            "save_strategy": "no",
            "logging_strategy": "no",
            "disable_tqdm": True,
        }
        args = TrainingArguments(output_dir, **tuned | arguments)
        return Trainer(self.model, args, train_dataset=self.train, processing_class=self.tokenizer)


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    capabilities = torch.cpu.get_capabilities()
    device = torch.cuda.get_device_name() if DEVICE.type == "cuda" else capabilities["cpu_name"]
    print(
        f"{device}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"native bf16: {has_native_bf16(DEVICE)}; Python {platform.python_version()}, torch {torch.__version__}, "
        f"transformers {transformers.__version__}\n"
    )
    for cells in (list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(map(str, cells)), "|")
