"""The rows, the stock Trainer and the reporting that the benchmarks share."""

import os
import platform
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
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
    parser.add_argument("--task", choices=TASKS, default="hierarchy")
    parser.add_argument("--train_file", type=Path, required=True, help="With the usual column names.")
    parser.add_argument("--encoder", default=RunOptions.model_name_or_path)
    return parser


def read_splits(task: str, **options: Any) -> Splits:
    """The very rows that `headzoo train TASK` trains, validates and tests on."""
    return load_splits(make_settings(TASKS[task], {}, options), {})


class Classes:
    """Each distinct target as one flat class, which is all that the peers can take, and headzoo's metrics on them."""

    def __init__(self, task: str, splits: Splits) -> None:
        self.task = TASKS[task]
        targets = splits.train["target"][:]
        self.config = self.task.model_class.config_class(**self.task.label_space(targets, splits.columns))
        by_name = {str(target): target for target in sorted(targets)}
        self.targets = list(by_name.values())
        self._numbers = {name: number for number, name in enumerate(by_name)}

    def __len__(self) -> int:
        return len(self.targets)

    def numbers(self, rows: Dataset) -> list[int]:
        return [self._numbers.get(str(target), -100) for target in rows["target"][:]]

    def score(self, probabilities: np.ndarray, rows: Dataset) -> dict[str, float]:
        """The answer is the likeliest class. A `rating` is the mean, which has the lower squared error."""
        answers = [self.targets[number] for number in probabilities.argmax(1)]
        predictions = [{"paths": answer, "path": None, "label": answer} for answer in answers]
        if self.task.name == "rating":
            for prediction, mean in zip(predictions, probabilities @ self.targets, strict=True):
                prediction["rating"] = mean
        return self.task.score(self.config, predictions, rows["target"][:])


class Stock:
    """`AutoModelForSequenceClassification` under the stock Trainer, tuned by its arguments."""

    def __init__(self, encoder: str, classes: Classes, train: Dataset, **model_options: Any) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(encoder)
        self.model = AutoModelForSequenceClassification.from_pretrained(
            encoder, num_labels=len(classes), **model_options
        )
        self.train = self.features(train).add_column("labels", classes.numbers(train))

    def features(self, rows: Dataset) -> Dataset:
        inputs = rows["input"][:]
        texts = [inputs] if isinstance(inputs[0], str) else map(list, zip(*inputs, strict=True))
        return Dataset.from_dict(dict(self.tokenizer(*texts, truncation=True, max_length=MAX_TOKENS)))

    def probabilities(self, trainer: Trainer, rows: Dataset) -> np.ndarray:
        """In batches sorted by length. The Trainer's own length grouping would lose the order of the rows."""
        features = self.features(rows)
        order = np.argsort([len(ids) for ids in features["input_ids"][:]])
        trainer.args.train_sampling_strategy = "sequential"
        logits = torch.as_tensor(trainer.predict(features.select(order)).predictions)
        return logits.softmax(1).numpy()[order.argsort()]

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
