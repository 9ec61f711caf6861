"""Training beside the stock Trainer: rows a second, memory, the score, and the time that it took to get there."""

import statistics
import tempfile
import time
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, TrainerCallback

from benchmarks.common import DEVICE, as_flags, clock, encoder_of, own_process, peak_memory, read_settings, spread
from benchmarks.peers import BATCH, stock_model
from headzoo.cli.process import configure_process
from headzoo.data.storage import each_row
from headzoo.evaluation.scorecard import Scorecard
from headzoo.models.config import HeadzooConfig
from headzoo.models.encoders.loading import has_native_bf16, set_dropout
from headzoo.planning.facts import row_facts
from headzoo.settings.run_settings import train_flags
from headzoo.splits.loading import Splits, load_splits
from headzoo.tasks import TASKS
from headzoo.training.fitting import fit_model

SLOW_ROWS = 160  # for the runs in fp32, whose batches are random, so that their speed does not depend on the rows
# The work that the stock Trainer does.
SAME_WORK = {"token_dropout": 0, "freeze_embeddings": False, "freeze_layers": 0, "max_windows": 1, "majority_ratio": 0}
SAME_WORK |= {"per_device_train_batch_size": BATCH, "read_all": False, "passages": False}
OURS: dict[str, dict[str, Any]] = {
    "same-work": SAME_WORK,
    "same-work-fp32": SAME_WORK | {"precision": "fp32", "head_warmup_epochs": 0},
    "frozen": {"freeze_encoder": True},
    "one-epoch": {"num_train_epochs": 1},
    "defaults": {},
}
TUNED = ("stock-eager", "stock-sdpa")
TRAINERS = (*TUNED, "stock-our-dropout", "stock-as-it-comes", *OURS)
IN_FP32 = ("stock-as-it-comes", "same-work-fp32")
UNSCORED = ("stock-sdpa", "stock-our-dropout", *IN_FP32)  # these run one epoch, for their speed alone


@dataclass
class Run:
    speeds: list[float]  # rows a second, in each epoch
    seconds: float  # from the rows to the trained model
    memory: float
    score: float | None
    row_flops: float = 0  # in the encoder's linear layers, forward and backward, without padding


class EpochSpeeds(TrainerCallback):
    def __init__(self) -> None:
        self.speeds: list[float] = []

    def on_epoch_begin(self, *args: Any, **kwargs: Any) -> None:
        self.start = clock()

    def on_epoch_end(self, *args: Any, **kwargs: Any) -> None:
        self.speeds.append(len(kwargs["train_dataloader"].batch_sampler.sampler) / (clock() - self.start))


def train_once(name: str, options: Namespace, model_folder: Path) -> Run:
    """The model of `defaults` is saved."""
    task, rows = TASKS[options.task], min(options.train_rows, SLOW_ROWS) if name in IN_FP32 else options.train_rows
    flags = {"max_train_samples": rows, "model_name_or_path": encoder_of(options), "disable_tqdm": True}
    flags |= (
        {"num_train_epochs": 1 if name in UNSCORED else options.epochs}
        if name.startswith(("stock", "same-work"))
        else {}
    )
    known = train_flags(task)
    flags |= {flag: value for flag, value in OURS.get(name, {}).items() if flag in known}
    settings = read_settings(options.task, [*options.data_flags, *as_flags(flags)])
    splits, epochs = load_splits(settings, {}), EpochSpeeds()
    test = None if name in UNSCORED else scored_rows(splits, options)
    with tempfile.TemporaryDirectory() as folder:
        if name not in OURS:
            return _train_stock(name, options, splits, test, folder, flags["num_train_epochs"])
        configure_process()
        start = clock()
        fitted = fit_model(settings, splits, row_facts(settings, splits), Path(folder), callbacks=[epochs])
    model: Any = fitted.model
    run = Run([] if name == "frozen" else epochs.speeds, clock() - start, peak_memory(), None)
    run.score = test and Scorecard.of(model.predictor(), each_row(test)).scores[task.scorer.main_metric]
    if name.startswith("same-work"):
        weights = sum(part.weight.numel() for part in model.encoder.modules() if isinstance(part, torch.nn.Linear))
        run.row_flops = (
            6 * weights * statistics.fmean(map(len, model.preprocess(splits.train["input"][:])["input_ids"]))
        )
    if name == "defaults":
        fitted.save(model_folder, {})
    return run


def scored_rows(splits: Splits, options: Namespace) -> Any:
    assert splits.test is not None
    return splits.test.shuffle(0).select(range(min(options.test_rows, len(splits.test))))


def _train_stock(name: str, options: Namespace, splits: Splits, test: Any, folder: str, count: Any) -> Run:
    config = AutoConfig.from_pretrained(encoder_of(options))
    before = config.to_dict()
    if name == "stock-our-dropout":
        set_dropout(config, HeadzooConfig.hidden_dropout, HeadzooConfig.attention_dropout)
    changed = {key: value for key, value in config.to_dict().items() if value != before[key]}
    if name != "stock-as-it-comes":
        changed["attn_implementation"] = "sdpa" if name == "stock-sdpa" else "eager"
    torch.manual_seed(0)
    start, epochs = clock(), EpochSpeeds()
    stock = stock_model(encoder_of(options), splits, **changed)
    arguments = {"learning_rate": options.stock_rate, "num_train_epochs": count, "warmup_steps": 0.1}
    trainer = stock.trainer(folder, tuned=name != "stock-as-it-comes", **arguments)
    trainer.add_callback(epochs)
    trainer.train()
    run = Run(epochs.speeds, clock() - start, peak_memory(), None)
    run.score = test and stock.score(trainer, test, False)[TASKS[options.task].scorer.main_metric]
    return run


def matrix_peak() -> float:
    """FLOP/s of the fastest of many large products, in the precision that training uses."""
    dtype, size = torch.bfloat16 if has_native_bf16(DEVICE) else torch.float32, 2048 if DEVICE.type == "cpu" else 8192
    matrix, best, end = torch.randn(size, size, dtype=dtype, device=DEVICE), 0.0, time.perf_counter() + 2
    while (start := clock()) < end:
        torch.nn.functional.linear(matrix, matrix)
        best = max(best, 2 * size**3 / (clock() - start))
    return best


def training_table(options: Namespace, model_folder: Path) -> list[dict[str, Any]]:
    runs: dict[str, list[Run]] = {name: [] for name in options.trainers}
    for _ in range(options.training_repeats):  # in turn, so that a slow spell of the machine falls on all
        for name, own in runs.items():
            with own_process() as call:
                own.append(call(train_once, name, options, model_folder))
    with own_process() as call:
        peak = call(matrix_peak)
    speeds = {name: [speed for run in own for speed in run.speeds] for name, own in runs.items()}
    median = {name: statistics.median(values) for name, values in speeds.items() if values}
    peers = {"tuned": max(median.get(name, 0) for name in TUNED), "as it comes": median.get("stock-as-it-comes")}
    task, goal, table = TASKS[options.task], runs.get(TUNED[0], [None])[0], []

    def merit(run: Run) -> float:
        return task.scorer.merit({task.scorer.main_metric: run.score or 0})

    for name, own in runs.items():
        speed, first, seconds = median.get(name), own[0], statistics.median(run.seconds for run in own)
        row = {"trainer": name, "rows a second": spread(speeds[name]) if speed else ""}
        row |= {f"x {peer}": f"{speed / other:.2f}" if speed and other else "" for peer, other in peers.items()}
        share = speed and name == "same-work" and speed * first.row_flops / peak
        row[f"of {peak / 1e9:,.0f} GFLOP/s"] = f"{share:.0%}" if share else ""
        row |= {
            "MiB": f"{max(run.memory for run in own):,.0f}",
            task.scorer.main_metric: "",
            "seconds": "",
            "x sooner": "",
        }
        if first.score is not None:
            row |= {task.scorer.main_metric: f"{first.score:.3f}", "seconds": f"{seconds:.0f}"}
            if goal and name in OURS:
                row["x sooner"] = f"{goal.seconds / seconds:.1f}" if merit(first) >= merit(goal) else "not there"
        table.append(row)
    return table
