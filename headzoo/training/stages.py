"""The stages of training: the head alone on cached vectors, then the head and the encoder together.

With many labels, a new head's gradients disturb the encoder before the head has learnt anything. So the head goes
first; it is cheap, and it sets a score that fine-tuning has to beat.
"""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from torch import nn
from transformers import EarlyStoppingCallback, EvalPrediction, TrainingArguments

from headzoo import defaults
from headzoo.data.storage import values
from headzoo.errors import UserError
from headzoo.evaluation.scoring import Findings
from headzoo.folders.checkpoints import WARMUP_CHECKPOINTS
from headzoo.folders.hub import hub_id
from headzoo.models.base import HeadzooModel
from headzoo.models.encoders.loading import encoder_layers, freeze_lower_part
from headzoo.models.encoders.word_gru import is_word_gru
from headzoo.settings.options import Settings
from headzoo.settings.recipes import resolved_recipe
from headzoo.splits.loading import Splits
from headzoo.splits.rows import tokenized
from headzoo.splits.sampling import MajoritySampler
from headzoo.training.arguments import check_encoder_arguments, training_arguments
from headzoo.training.features import FeatureCache, encode_rows, features_of
from headzoo.training.rare_tokens import rare_tokens_fixed
from headzoo.training.rehearsal import Rehearsal
from headzoo.training.remembering import fit_memory, rows_to_remember
from headzoo.training.resuming import RunRecord
from headzoo.training.trainer import HeadzooTrainer, try_arguments

log = logging.getLogger(__name__)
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
    # For the validation rows, with the weights that the stage ended with:
    logits: torch.Tensor | None = None
    loss: float | None = None
    merit: float = -math.inf  # the metric that chooses the best model, signed so that more is better


class Outcome(NamedTuple):
    kept: str  # the stage whose weights the model has
    validation: Findings | None
    history: dict[str, list[dict[str, float]]]


class Training:
    """Plans the stages when it is made, so that bad arguments fail before any text is encoded."""

    def __init__(
        self,
        model: HeadzooModel,
        settings: Settings,
        splits: Splits,
        output_dir: Path,
        checkpoint: str | None,
        cache: FeatureCache | None,
        callbacks: Sequence[Any],
        rehearsal: Rehearsal | None,
    ) -> None:
        """For a search: `cache` is what runs on the same rows may share, and `callbacks` are for the last stage."""
        self.model, self.task, self.splits, self.output_dir = model, settings.task, splits, output_dir
        self.seed, self.checkpoint = settings.data_seed, checkpoint
        self.warmup: Stage | None = None
        self.momentum = settings.run.momentum
        self.cache, self.callbacks, self.rehearsal = cache, list(callbacks), rehearsal
        run, given, rows, tuning = settings.run, settings.training, len(splits.train), self.task.tuning
        pretrained = not is_word_gru(model.config.text_config)
        self.warmup_rows = defaults.warmup_rows(tuning, len(model.label_names()))
        table = model.config.text_config.vocab_size * model.config.text_config.hidden_size
        usually = tuning.freeze_embeddings or table > defaults.LARGEST_TRAINED_TABLE
        asked = usually if run.freeze_embeddings is None else run.freeze_embeddings
        self.frozen_embeddings = pretrained and asked and not run.lora
        patience = defaults.PATIENCE if run.early_stopping_patience is None else run.early_stopping_patience
        if run.freeze_encoder:
            if not pretrained and model.head.is_new:
                raise UserError("a GRU on word vectors starts untrained: add --freeze_encoder false")
            rate = defaults.HEAD_ALONE_RATE if run.head_learning_rate is None else run.head_learning_rate
            arguments = (
                defaults.rehearsal_arguments(rehearsal.size) if rehearsal else defaults.head_arguments(rows)
            ) | given
            self.main = Stage("head", arguments | {"learning_rate": rate}, patience=patience)
        else:
            rate = tuning.head_rate if run.head_learning_rate is None else run.head_learning_rate
            width = model.config.text_config.hidden_size
            tuning = replace(tuning, rate=tuning.rate * defaults.LORA_RATE_FACTOR) if run.lora else tuning
            arguments = defaults.fine_tuning_arguments(rows, width, tuning, pretrained) | given
            self.main = Stage("fine_tuning", arguments, rate, patience)
            if (pretrained and tuning.warmup_rows) if run.head_warmup_epochs is None else run.head_warmup_epochs:
                warmup = defaults.head_arguments(min(rows, self.warmup_rows))
                warmup["num_train_epochs"] = run.head_warmup_epochs or warmup["num_train_epochs"]
                warmup |= {name: given[name] for name in SHARED_ARGUMENTS if name in given}
                self.warmup = Stage("head", warmup | {"learning_rate": defaults.HEAD_ALONE_RATE})
        # The options that the data decided, for the saved recipe.
        self.chosen: dict[str, Any] = arguments | {"head_learning_rate": rate, "seed": settings.seed}
        self.chosen["head_warmup_epochs"] = self.warmup.arguments["num_train_epochs"] if self.warmup else 0
        self.chosen["freeze_embeddings"] = self.frozen_embeddings
        stops_early = bool(run.early_stopping_patience)
        self.args = training_arguments(self.main.arguments, self.task, splits, output_dir, stops_early)
        check_encoder_arguments(self.args, model.encoder)
        try_arguments(self.args, self.momentum, rows)
        self._check_metric()
        self.adapter = None
        if run.lora:
            from headzoo.training.lora import Adapter  # peft is slow to import

            base = hub_id(run.model_name_or_path) or str(Path(str(run.model_name_or_path)).expanduser().resolve())
            self.adapter = Adapter(model, base, run.lora_rank, run.lora_alpha)
        usual = round(tuning.frozen_share * len(encoder_layers(model.encoder))) if self.frozen_embeddings else 0
        self.chosen["freeze_layers"] = usual if run.freeze_layers is None else run.freeze_layers
        self._freeze(self.chosen["freeze_layers"])
        self.record = RunRecord.of(model, splits, resolved_recipe(settings, model.config, self.chosen))
        if checkpoint:
            self.record.check(Path(checkpoint), splits.name)
        self._tracked: HeadzooTrainer | None = None
        self._kept = self.main

    def run(self) -> Outcome:
        """Train the model in place."""
        if idle := self.args.idle_gpus:
            log.warning(
                "Using one of %d GPUs. To use all: accelerate launch --multi_gpu run_task.py train ...", idle + 1
            )
        self.model.to(self.args.device)
        self.args.distributed_state.wait_for_everyone()  # the first process has cleared the output folder
        features = None  # of all training rows, where the encoder stays as it is
        if self.main.head_learning_rate is None:
            features = self._fit_head(self.main, self.args, self.splits.train)
        elif self.warmup is None:
            self._adapt(self.model.features(self._some_rows(ADAPT_ROWS)["input"][:]))
            self._fine_tune()
        else:
            self._kept = self._warm_up_and_fine_tune(self.warmup)
        if self.adapter:
            self.adapter.merge()
        self.model.requires_grad_(True)
        logits = self._finish()
        self._remember(features)
        history = {stage.name: stage.history for stage in (self.warmup, self.main) if stage}
        return Outcome(self._kept.name, None if logits is None else self._findings(logits), history)

    def _finish(self) -> torch.Tensor | None:
        """Returns the validation logits, as the finished model gives them."""
        model, train, validation = self.model.eval(), self.splits.train, self.splits.validation
        if self.rehearsal:
            return self.task.keep_fitted(self.rehearsal.old, model, train, validation, self._kept.logits)
        return self.task.finish(model, train, validation, self._kept.logits)

    def _remember(self, features: list[torch.Tensor] | None) -> None:
        train = self.splits.train
        numbers = rows_to_remember(self.task, train)
        if features is None:
            some = encode_rows(self.model, train.select(numbers), "some training", self.args)
        else:
            some = [features[number] for number in numbers]
        if memory := fit_memory(some, len(train), self.rehearsal.memory if self.rehearsal else None):
            self.model.set_memory(memory)

    def end_tracking(self, scores: Mapping[str, Any]) -> None:
        """`scores` has the finished model's, under `validation` and `test`, where it has any."""
        if self._tracked:
            final = {} if self._kept.loss is None else {"eval_loss": self._kept.loss}
            for split, prefix in [("validation", "eval"), ("test", "test")]:
                final |= {f"{prefix}_{name}": value for name, value in (scores.get(split) or {}).items()}
            self._tracked.end_tracking(final)

    def _warm_up_and_fine_tune(self, warmup: Stage) -> Stage:
        """Returns the stage whose weights the model ends with."""
        # Inside the output folder, every process finds the checkpoints that the first one writes.
        args = training_arguments(warmup.arguments, self.task, self.splits, self.output_dir / WARMUP_CHECKPOINTS)
        self._fit_head(warmup, args, self._some_rows(self.warmup_rows))
        if not self.args.load_best_model_at_end:
            self._fine_tune()
            return self.main
        frozen = {name for name, weight in self.model.named_parameters() if not weight.requires_grad}
        state = self.model.state_dict()
        warm_weights = {name: value.to("cpu", copy=True) for name, value in state.items() if name not in frozen}
        self._fine_tune()
        if self.main.merit >= warmup.merit:
            return self.main
        log.info("Fine-tuning did not beat the head alone on the validation rows: keeping the encoder as it was")
        self.model.load_state_dict(warm_weights, strict=False)
        return warmup

    def _freeze(self, layers: int) -> None:
        if self.frozen_embeddings:
            self.model.get_input_embeddings().requires_grad_(False)
        if layers:
            try:
                freeze_lower_part(self.model.encoder, layers)
            except ValueError as error:
                raise UserError(f"--freeze_layers {layers}: {error}") from error

    def _check_metric(self) -> None:
        metric, rows = self.main.arguments.get("metric_for_best_model"), self.splits.validation
        if metric and rows is not None:
            prediction = self.model.predict(rows["input"][:1])
            known = ["loss", "ece", *self.task.score(self.model.config, prediction * len(rows), rows["target"][:])]
            if metric.removeprefix("eval_") not in known:
                raise UserError(f"metric_for_best_model must be one of {', '.join(known)}, not {metric}")

    def _some_rows(self, count: int) -> Dataset:
        train = self.splits.train
        return train if len(train) <= count else train.shuffle(self.seed).select(range(count))

    def _fit_head(self, stage: Stage, args: TrainingArguments, rows: Dataset) -> list[torch.Tensor]:
        """Returns the rows' features."""
        features, targets = features_of(self.model, rows, "training", self.args, self.cache), rows["target"][:]
        self._adapt(features)
        rehearsal, validation = self.rehearsal, None
        train = self._with_labels(*(rehearsal.among_old(features, targets) if rehearsal else (features, targets)))
        if (held := self.splits.validation) is not None:
            held_features = features_of(self.model, held, "validation", self.args, self.cache)
            validation = self._with_labels(held_features, held["target"][:])
        log.info("Training the head on cached vectors")
        with rehearsal.only_new_weights(self.model, targets) if rehearsal else nullcontext():
            self._train(stage, args, self.model.head, train, validation)
        return features

    def _adapt(self, features: list[torch.Tensor]) -> None:
        if self.model.head.is_new:
            self.model.head.adapt(torch.cat([row.view(-1, row.shape[-1]) for row in features]).to(self.args.device))

    def _with_labels(self, features: list[torch.Tensor], targets: list[Any]) -> Any:
        labels = self.task.encode_targets(self.model.config, targets)
        return torch.utils.data.StackDataset(features=[row.numpy() for row in features], labels=labels)  # type: ignore[arg-type]

    def _fine_tune(self) -> None:
        held = self.splits.validation
        log.info("Fine-tuning the encoder and the head")
        train = tokenized(self.task, self.model, self.splits.train)
        validation = None if held is None else tokenized(self.task, self.model, held)
        sampler, args = None, self.args
        has_own_order = args.train_sampling_strategy != "random"
        if held is not None and not has_own_order and (ratio := self.task.majority_ratio(self.model.config)):
            sampler = MajoritySampler(train["labels"][:], ratio, args.num_train_epochs, self.seed)
            if len(sampler) < len(train):
                log.info("Each epoch reads %d rows: the commonest class is spread over the epochs", len(sampler))
            else:
                sampler = None
        with self._without_rare_tokens(train):
            self._train(self.main, args, self.model, train, validation, sampler)

    def _without_rare_tokens(self, train: Dataset) -> AbstractContextManager[None]:
        if is_word_gru(self.model.config.text_config):
            return nullcontext()
        embeddings: Any = self.model.get_input_embeddings()
        if not embeddings.weight.requires_grad:
            return nullcontext()
        texts = map(self.task.input_text, values(self.splits.train, "input"))
        return rare_tokens_fixed(embeddings, zip(texts, values(train, "input_ids"), strict=True))

    def _findings(self, logits: torch.Tensor) -> Findings:
        assert self.splits.validation is not None
        rows = self.splits.validation.to_list()
        return Findings(self.model, rows, self.model.decode([row["input"] for row in rows], logits))

    def _train(
        self, stage: Stage, args: TrainingArguments, module: nn.Module, train: Any, validation: Any, sampler: Any = None
    ) -> None:
        seen: dict[int, torch.Tensor] = {}  # the validation logits by step: the best so far, and the latest

        def compute_metrics(output: EvalPrediction) -> dict[str, float]:
            for step in seen.keys() - {trainer.state.best_global_step}:
                del seen[step]
            seen[trainer.state.global_step] = logits = torch.as_tensor(output.predictions)
            return self._findings(logits).scores

        is_last = stage is self.main
        stops_early = stage.patience and args.load_best_model_at_end
        trainer: HeadzooTrainer = HeadzooTrainer(
            module,
            args,
            data_collator=self.model.collate,
            train_dataset=train,
            eval_dataset=validation,
            compute_metrics=compute_metrics,
            callbacks=[*[EarlyStoppingCallback(stage.patience)] * bool(stops_early), *self.callbacks * is_last],
            momentum=self.momentum if is_last else None,
            head_learning_rate=stage.head_learning_rate,
            sampler=sampler,
            record=self.record if is_last else None,
        )
        self._tracked = trainer if trainer.trackers else None  # any other is let go, with its optimizer's memory
        trainer.train(resume_from_checkpoint=self.checkpoint if is_last else None)
        stage.history = list(trainer.state.log_history)
        if validation is not None:
            state = trainer.state
            restored = args.load_best_model_at_end and state.best_model_checkpoint
            step = state.best_global_step if restored else state.global_step
            if step in seen:
                scores = next(entry for entry in stage.history if entry["step"] == step and "eval_loss" in entry)
            else:
                scores, step = trainer.evaluate(), state.global_step
            stage.logits, stage.loss = seen[step], scores["eval_loss"]
            if args.metric_for_best_model:
                value = scores["eval_" + args.metric_for_best_model.removeprefix("eval_")]
                stage.merit = value if args.greater_is_better else -value
        trainer.accelerator.unwrap_model(module, keep_fp32_wrapper=False)
        trainer.accelerator.wait_for_everyone()
