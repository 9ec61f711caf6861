"""The stages of training: the head alone on cached vectors, then the head and the encoder together.

With many labels, a new head's gradients disturb the encoder before the head has learnt anything. So the head goes
first; it is cheap, and it sets a score that fine-tuning has to beat.
"""

import logging
import math
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from datasets.fingerprint import generate_random_fingerprint
from safetensors.torch import load_model, save_model
from torch import nn
from tqdm.auto import tqdm
from transformers import EarlyStoppingCallback, EvalPrediction, TrainingArguments

from headzoo import defaults
from headzoo.errors import UserError, first_line
from headzoo.models.base import CHUNK_ROWS, HeadzooModel
from headzoo.options import Settings
from headzoo.splits import Splits
from headzoo.trainer import HeadzooTrainer

log = logging.getLogger(__name__)
# Below this, one row more or less right moves a metric too much, and the loss chooses the best model.
MIN_ROWS_FOR_METRIC = 200
ADAPT_ROWS = 512
# What the warm-up takes from the user's TrainingArguments. The rest describe fine-tuning.
SHARED_ARGUMENTS = (
    *("seed", "data_seed", "full_determinism", "use_cpu", "bf16", "fp16", "ddp_backend", "ddp_timeout"),
    *("disable_tqdm", "log_level", "metric_for_best_model", "greater_is_better"),
)


@dataclass
class Stage:
    """One run of the Trainer, and what came of it."""

    name: str
    arguments: dict[str, Any]
    head_learning_rate: float | None = None  # None where the head trains alone
    patience: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    validation: dict[str, float] = field(default_factory=dict)  # of the weights that the stage ended with


class Training:
    """Plans the stages when it is made, so that bad arguments fail before any text is encoded."""

    def __init__(self, model: HeadzooModel, settings: Settings, splits: Splits, output_dir: Path) -> None:
        self.model, self.task, self.splits, self.output_dir = model, settings.task, splits, output_dir
        self.seed = settings.data_seed
        self.warmup: Stage | None = None
        run, given, rows = settings.run, settings.training, len(splits.train)
        if run.freeze_encoder:
            rate = defaults.HEAD_ALONE_RATE if run.head_learning_rate is None else run.head_learning_rate
            arguments = defaults.head_arguments(rows) | given
            self.main = Stage("head", arguments | {"learning_rate": rate}, patience=run.early_stopping_patience)
        else:
            rate = defaults.HEAD_JOINT_RATE if run.head_learning_rate is None else run.head_learning_rate
            arguments = defaults.fine_tuning_arguments(rows, model.config.text_config.hidden_size) | given
            self.main = Stage("fine_tuning", dict(arguments), rate, run.early_stopping_patience)
            if run.head_warmup_epochs != 0:
                warmup = defaults.head_arguments(min(rows, defaults.MAX_WARMUP_ROWS))
                warmup["num_train_epochs"] = run.head_warmup_epochs or warmup["num_train_epochs"]
                warmup |= {name: given[name] for name in SHARED_ARGUMENTS if name in given}
                self.warmup = Stage("head", warmup | {"learning_rate": defaults.HEAD_ALONE_RATE})
        # The options that the data decided, for the saved recipe.
        self.chosen = arguments | {"head_learning_rate": rate, "seed": settings.seed}
        self.chosen["head_warmup_epochs"] = self.warmup.arguments["num_train_epochs"] if self.warmup else 0
        self.args = self._training_arguments(self.main, output_dir)
        self._check_metric()

    def run(self) -> tuple[list[Stage], Stage]:
        """Train the model in place. Returns the stages, and the one whose weights the model now has."""
        self.model.to(self.args.device)
        if self.main.head_learning_rate is None:
            self._fit_head(self.main, self.args, self.splits.train)
            return [self.main], self.main
        if self.warmup is None:
            self.model.head.adapt(self.model.embed(self._some_rows(ADAPT_ROWS)["input"][:]).to(self.args.device))
            self._fine_tune()
            return [self.main], self.main

        with tempfile.TemporaryDirectory() as scratch:
            # Inside the output folder, every process finds the checkpoints that the first one writes.
            args = self._training_arguments(self.warmup, self.output_dir / "checkpoint-head")
            self._fit_head(self.warmup, args, self._some_rows(defaults.MAX_WARMUP_ROWS))
            warm_weights = str(Path(scratch, "warm.safetensors"))
            save_model(self.model, warm_weights)
            self._fine_tune()
            if self._beats(self.warmup, self.main):
                log.info(
                    "Fine-tuning did not beat the head alone on the validation rows: keeping the encoder as it was"
                )
                load_model(self.model, warm_weights)
                return [self.warmup, self.main], self.warmup
        return [self.warmup, self.main], self.main

    def _training_arguments(self, stage: Stage, output_dir: Path) -> TrainingArguments:
        given = stage.arguments
        validation = self.splits.validation
        on_cpu = not torch.accelerator.is_available()
        # The best model is kept through checkpoints, so saving follows validation unless it is set apart.
        steps = given.get("eval_steps", given.get("save_steps"))
        strategy = given.get("eval_strategy", given.get("save_strategy", "steps" if steps else "epoch"))
        if strategy in ("no", "best") and "eval_strategy" not in given:
            strategy = "epoch"
        arguments: dict[str, Any] = {
            "output_dir": str(output_dir),
            "use_cpu": on_cpu,
            "per_device_eval_batch_size": given["per_device_train_batch_size"],
            "eval_strategy": "no" if validation is None else strategy,
            "save_strategy": "epoch" if strategy == "no" else strategy,
            "logging_strategy": "steps" if "logging_steps" in given else "epoch",
            "save_total_limit": 1,
            "label_names": ["labels"],
            "remove_unused_columns": False,
            **(dict.fromkeys(("eval_steps", "save_steps"), steps) if steps else {}),
        } | given
        if validation is None:
            if arguments["eval_strategy"] != "no" or given.keys() & {"eval_steps", "metric_for_best_model"}:
                raise UserError("options for validation do not apply: there are no validation rows")
        elif arguments["eval_strategy"] != "no":
            metric = self.task.main_metric if len(validation) >= MIN_ROWS_FOR_METRIC else "loss"
            if arguments.setdefault("metric_for_best_model", metric) == self.task.main_metric:
                arguments.setdefault("greater_is_better", self.task.greater_is_better)
            arguments.setdefault("load_best_model_at_end", arguments["save_strategy"] != "no")
        try:
            args = TrainingArguments(**arguments)
        except (ValueError, ImportError) as error:
            raise UserError(first_line(error)) from error
        sizes = ("per_device_train_batch_size", "per_device_eval_batch_size", "gradient_accumulation_steps")
        for name in (*sizes, "num_train_epochs", "learning_rate"):
            if not 0 < getattr(args, name) < math.inf:
                raise UserError(f"{name} must be above 0, not {getattr(args, name)}")
        return args

    def _check_metric(self) -> None:
        metric, rows = self.main.arguments.get("metric_for_best_model"), self.splits.validation
        if metric and rows is not None:
            prediction = self.model.predict(rows["input"][:1])
            known = ["loss", *self.task.score(prediction * len(rows), rows["target"][:])]
            if metric.removeprefix("eval_") not in known:
                raise UserError(f"metric_for_best_model must be one of {', '.join(known)}, not {metric}")

    def _some_rows(self, count: int) -> Dataset:
        train = self.splits.train
        return train if len(train) <= count else train.shuffle(self.seed).select(range(count))

    def _fit_head(self, stage: Stage, args: TrainingArguments, rows: Dataset) -> None:
        features = self._embed(rows, "training")
        self.model.head.adapt(features.to(args.device))
        train = self._with_labels(features, rows)
        held = self.splits.validation
        validation = None if held is None else self._with_labels(self._embed(held, "validation"), held)
        log.info("Training the head on cached vectors")
        self._train(stage, args, self.model.head, train, validation)

    def _embed(self, rows: Dataset, name: str) -> torch.Tensor:
        parts = []
        quiet = self.args.disable_tqdm or self.args.process_index > 0
        with tqdm(total=len(rows), desc=f"Encoding {name} rows", unit="row", disable=quiet) as bar:
            for chunk in rows.iter(CHUNK_ROWS):
                parts.append(self.model.embed(chunk["input"]))
                bar.update(len(parts[-1]))
        return torch.cat(parts)

    def _with_labels(self, features: torch.Tensor, rows: Dataset) -> Any:
        labels = self.task.encode_targets(self.model.config, rows["target"][:])
        return torch.utils.data.StackDataset(features=features.numpy(), labels=labels)  # type: ignore[arg-type]

    def _fine_tune(self) -> None:
        held = self.splits.validation
        log.info("Fine-tuning the encoder and the head")
        train, validation = self._tokenize(self.splits.train), None if held is None else self._tokenize(held)
        self._train(self.main, self.args, self.model, train, validation)

    def _tokenize(self, rows: Dataset) -> Dataset:
        def columns(batch: dict[str, list[Any]]) -> dict[str, list[Any]]:
            labels = self.task.encode_targets(self.model.config, batch["target"])
            return self.model.preprocess(batch["input"]) | {"labels": labels}

        # Given no fingerprint, `map` would pickle and hash the whole model to make one.
        fingerprint = generate_random_fingerprint()
        return rows.map(
            columns, batched=True, remove_columns=rows.column_names, new_fingerprint=fingerprint, desc="Tokenizing"
        )

    def _metrics(self, output: EvalPrediction) -> dict[str, float]:
        assert self.splits.validation is not None
        predictions = self.model.postprocess(torch.as_tensor(output.predictions))
        return self.task.score(predictions, self.splits.validation["target"][:])

    def _train(self, stage: Stage, args: TrainingArguments, module: nn.Module, train: Any, validation: Any) -> None:
        stops_early = stage.patience and args.load_best_model_at_end
        trainer = HeadzooTrainer(
            module,
            args,
            data_collator=self.model.collate,
            train_dataset=train,
            eval_dataset=validation,
            compute_metrics=self._metrics,
            callbacks=[EarlyStoppingCallback(stage.patience)] if stops_early else [],
            head_learning_rate=stage.head_learning_rate,
        )
        trainer.train(resume_from_checkpoint=args.resume_from_checkpoint)
        state = trainer.state
        stage.history = list(state.log_history)
        if validation is not None:
            kept_best = args.load_best_model_at_end and state.best_model_checkpoint
            step = state.best_global_step if kept_best else state.global_step
            logged = (entry for entry in stage.history if entry["step"] == step and "eval_loss" in entry)
            scores = next(logged, None) or trainer.evaluate()
            timings = ("runtime", "per_second", "preparation_time")
            stage.validation = {
                name.removeprefix("eval_"): value
                for name, value in scores.items()
                if name.startswith("eval_") and not name.endswith(timings)
            }
        trainer.accelerator.unwrap_model(module, keep_fp32_wrapper=False)
        trainer.accelerator.wait_for_everyone()

    def _beats(self, first: Stage, second: Stage) -> bool:
        if not self.args.load_best_model_at_end:
            return False
        metric = str(self.args.metric_for_best_model).removeprefix("eval_")
        gain = first.validation[metric] - second.validation[metric]
        return gain > 0 if self.args.greater_is_better else gain < 0
