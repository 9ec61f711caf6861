"""The stock Trainer with the stock heads, and headzoo's metrics on their answers."""

from collections.abc import Iterator
from itertools import chain
from statistics import fmean, pstdev
from typing import Any, cast

import numpy as np
import torch
from datasets import Dataset
from transformers import (
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
    DataCollatorForTokenClassification,
    Trainer,
    TrainingArguments,
)
from transformers.trainer_pt_utils import LengthGroupedSampler, get_length_grouped_indices

from benchmarks.common import DEVICE
from benchmarks.stock_predict import NO_HUB_KERNELS
from headzoo.models.encoders.loading import has_native_bf16
from headzoo.models.runtime.entities import EntityOptions, Passage
from headzoo.models.runtime.tags import run_tags, tag_runs
from headzoo.splits.loading import Splits

BATCH = 32
MOST_LEVELS = 20
THRESHOLDS = np.linspace(0.05, 0.7, 14)


class WideGroups(LengthGroupedSampler):
    """Sorts 50 batches at a time, as the stock sampler does from 6,400 rows up. With fewer it would pad more."""

    def __iter__(self) -> Iterator[int]:
        order = get_length_grouped_indices(self.lengths, self.batch_size, mega_batch_mult=50)
        batches = [order[start : start + self.batch_size] for start in range(0, len(order), self.batch_size)]
        if len(batches) < 4 * 50:  # or a short run would go from its longest rows to its shortest just once
            batches[:-1] = [batches[number] for number in torch.randperm(len(batches) - 1)]
        return chain.from_iterable(batches)


class GroupingTrainer(Trainer):
    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        sampler = super()._get_train_sampler(train_dataset)
        is_grouped = isinstance(sampler, LengthGroupedSampler)
        return WideGroups(BATCH, lengths=cast(Any, sampler).lengths) if is_grouped else sampler


class Classes:
    """Each distinct target, or each of a row's several paths, as one flat class: all that the peers can take."""

    def __init__(self, splits: Splits, regression: bool | None = None) -> None:
        """With `regression`, there is one output: the standardized target. That is the default for many numbers."""
        self.task = splits.task
        targets = splits.train["target"][:]
        is_real = isinstance(targets[0], float) and len(set(targets)) > MOST_LEVELS
        self.regression = is_real if regression is None else regression
        self.center: float = fmean(targets) if self.regression else 0
        self.scale: float = pstdev(targets) if self.regression else 1
        space = self.task.labels.fit(targets, splits.columns)
        self.config: Any = self.task.spec_class.of(splits.survey | space)
        self.several = getattr(self.config, "several_labels", False)
        by_name = {str(part): part for part in sorted(part for target in targets for part in self._parts(target))}
        self.targets = list(by_name.values())
        self._numbers = {name: number for number, name in enumerate(by_name)}
        self.threshold = 0.5

    def __len__(self) -> int:
        return 1 if self.regression else len(self.targets)

    def _parts(self, target: Any) -> list[Any]:
        return [[path] for path in target] if self.several else [target]

    def numbers(self, rows: Dataset) -> list[Any]:
        """Each row's class or, where rows have several, a 0 or 1 for every class."""
        if self.regression:
            return [float((target - self.center) / self.scale) for target in rows["target"][:]]
        numbers = [[self._numbers.get(str(part), -100) for part in self._parts(t)] for t in rows["target"][:]]
        return [[float(n in row) for n in range(len(self))] if self.several else row[0] for row in numbers]

    def tune(self, probabilities: np.ndarray, rows: Dataset) -> None:
        scores = {}
        for self.threshold in THRESHOLDS if self.several else ():  # noqa: B020
            scores[self.threshold] = self.score(probabilities, rows)["micro_f1"]
        self.threshold = max(scores, key=scores.__getitem__, default=0.5)

    def score(self, probabilities: np.ndarray, rows: Dataset) -> dict[str, float]:
        """The answer is the likeliest class. A `rating` is the mean, which has the lower squared error."""
        answers = [self.targets[number] for number in probabilities.argmax(1)]
        if self.regression:
            answers = (self.center + self.scale * probabilities[:, 0]).tolist()
        if self.several:
            chosen = probabilities >= probabilities.max(1, keepdims=True).clip(max=self.threshold)
            answers = [[self.targets[number][0] for number in np.flatnonzero(row)] for row in chosen]
        predictions = [self.task.scorer.as_prediction(self.config, answer) for answer in answers]
        if isinstance(self.targets[0], float) and not self.regression:
            means = probabilities @ self.targets
            predictions = [{**each, "rating": mean} for each, mean in zip(predictions, means, strict=True)]
        return self.task.scorer.score(self.config, predictions, rows["target"][:])


class Stock:
    """`AutoModelForSequenceClassification` under the stock Trainer, tuned by its arguments."""

    collator: Any = None

    def __init__(self, encoder: str, splits: Splits, **model_options: Any) -> None:
        self.tokenizer, self.classes = AutoTokenizer.from_pretrained(encoder), Classes(splits)
        kind = "multi_label_classification" if self.classes.several else "single_label_classification"
        kind = "regression" if self.classes.regression else kind
        self.model = AutoModelForSequenceClassification.from_pretrained(
            encoder, num_labels=len(self.classes), problem_type=kind, **NO_HUB_KERNELS, **model_options
        )
        self.train = self.features(splits.train).add_column("labels", self.classes.numbers(splits.train))

    def features(self, rows: Dataset) -> Dataset:
        inputs = rows["input"][:]
        texts = [inputs] if isinstance(inputs[0], str) else map(list, zip(*inputs, strict=True))
        return Dataset.from_dict(dict(self.tokenizer(*texts, truncation=True, max_length=256)))

    def logits(self, trainer: Trainer, features: Dataset) -> torch.Tensor:
        """In batches sorted by length. The Trainer's own length grouping would lose the order of the rows."""
        order = np.argsort([len(ids) for ids in features["input_ids"][:]])
        trainer.args.train_sampling_strategy = "sequential"
        return torch.as_tensor(trainer.predict(features.select(order)).predictions)[order.argsort()]

    def score(self, trainer: Trainer, rows: Dataset, tune: bool) -> dict[str, float]:
        logits = self.logits(trainer, self.features(rows))
        probabilities = logits.view(len(logits), -1).numpy()
        if not self.classes.regression:
            probabilities = (logits.sigmoid() if self.classes.several else logits.softmax(1)).numpy()
        if tune:
            self.classes.tune(probabilities, rows)
        return self.classes.score(probabilities, rows)

    def trainer(self, output_dir: str, tuned: bool = True, **arguments: Any) -> Trainer:
        arguments |= {"use_cpu": DEVICE.type == "cpu", "save_strategy": "no", "logging_strategy": "no"}
        if tuned:
            arguments |= {"per_device_train_batch_size": BATCH, "bf16": has_native_bf16(DEVICE)}
            arguments["train_sampling_strategy"] = "group_by_length"
        args = TrainingArguments(output_dir, disable_tqdm=True, **arguments)
        return GroupingTrainer(self.model, args, self.collator, self.train, processing_class=self.tokenizer)


class StockTagger(Stock):
    """`AutoModelForTokenClassification`, with an IOB2 tag on the first token of each word."""

    def __init__(self, encoder: str, splits: Splits, **model_options: Any) -> None:
        self.tokenizer, self.task = AutoTokenizer.from_pretrained(encoder), splits.task
        space = self.task.labels.fit(splits.train["target"][:], splits.columns)
        self.config: Any = self.task.spec_class.of(space)
        self.bioes = self.config.output_names()
        self.tags = [tag for tag in self.bioes if tag[0] in "OBI"]
        self.model = AutoModelForTokenClassification.from_pretrained(
            encoder, num_labels=len(self.tags), **NO_HUB_KERNELS, **model_options
        )
        self.collator = DataCollatorForTokenClassification(self.tokenizer)
        self.train = self.features(splits.train)

    def features(self, rows: Dataset) -> Dataset:
        words = [Passage.of(value, self.config).words for value in rows["input"][:]]
        encoded, labels = self.tokenizer(words, is_split_into_words=True, truncation=True, max_length=512), []
        for row, numbers in enumerate(self.task.labels.encode(self.config, rows["target"][:])):
            tags, owners = run_tags(tag_runs(self.bioes[n] for n in numbers), len(numbers)), encoded.word_ids(row)
            pairs = zip([None, *owners], owners, strict=False)
            labels.append(
                [-100 if owner in (None, before) else self.tags.index(tags[owner]) for before, owner in pairs]
            )
        return Dataset.from_dict(dict(encoded) | {"labels": labels})

    def score(self, trainer: Trainer, rows: Dataset, tune: bool) -> dict[str, float]:
        features, predictions = self.features(rows), []
        best = self.logits(trainer, features).argmax(2).tolist()
        for value, numbers, labels in zip(rows["input"][:], best, features["labels"][:], strict=True):
            runs = tag_runs(self.tags[n] for n, label in zip(numbers, labels, strict=False) if label != -100)
            predictions.append(
                Passage.of(value, self.config).prediction([(*run, 1.0) for run in runs], EntityOptions())
            )
        return self.task.scorer.score(self.config, predictions, rows["target"][:])


def stock_model(encoder: str, splits: Splits, **model_options: Any) -> Stock:
    return (StockTagger if splits.task.name == "ner" else Stock)(encoder, splits, **model_options)
