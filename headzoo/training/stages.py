"""Executing a plan: the head alone on cached vectors, the head and the encoder together."""

import copy
import logging
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import EarlyStoppingCallback, EvalPrediction, TrainingArguments

from headzoo.data.storage import Rows, values
from headzoo.errors import UserError, as_user_error
from headzoo.evaluation.scorecard import Scorecard
from headzoo.folders.checkpoints import WARMUP_CHECKPOINTS
from headzoo.folders.hub import hub_id
from headzoo.models.base import HeadzooModel
from headzoo.models.encoders.loading import freeze_lower_part
from headzoo.models.encoders.word_gru import is_word_gru
from headzoo.models.heads.lexicon import Lexicon
from headzoo.models.runtime.lengths import equal_runs
from headzoo.planning.plan import Plan, Stage
from headzoo.settings.recipes import recipe_of
from headzoo.splits.loading import Splits
from headzoo.splits.sampling import MajoritySampler, RunSampler
from headzoo.training.arguments import check_encoder_arguments, training_arguments
from headzoo.training.features import TAUGHT, FeatureCache, tokenized
from headzoo.training.finishing import HeldOut, finish, scorecard_of
from headzoo.training.lexicon import blend_terms, fit_lexicon, widen_lexicon
from headzoo.training.rare_tokens import rare_tokens_fixed
from headzoo.training.rehearsal import Rehearsal
from headzoo.training.remembering import fit_memory, rows_to_remember
from headzoo.training.resuming import RunRecord
from headzoo.training.timekeeping import Deadline
from headzoo.training.trainer import HeadzooTrainer, try_arguments

log = logging.getLogger(__name__)
ADAPT_ROWS = 512
QUIET_ARGUMENTS = {"save_strategy": "no", "logging_strategy": "no", "report_to": "none", "disable_tqdm": True}


@dataclass
class Outcome:
    """Of a stage. The figures are for the validation rows, with the weights that it ended with."""

    name: str
    logits: np.ndarray | None = None
    loss: float | None = None
    merit: float = -math.inf  # the metric that chooses the best model, signed so that more is better


class Training:
    """Making one checks the plan against the libraries, so that bad arguments fail before any text is encoded."""

    def __init__(
        self,
        plan: Plan,
        model: HeadzooModel,
        old: HeadzooModel | None,
        splits: Splits,
        output_dir: Path,
        checkpoint: str | None,
        cache: FeatureCache | None,
        callbacks: Sequence[Any],
        deadline: float,
    ) -> None:
        """`model` may go on from `old`. For a search, runs share a `cache`, and the main stage gets `callbacks`."""
        assert plan.main is not None
        self.plan, self.main, self.task, run = plan, plan.main, plan.settings.task, plan.settings.run
        self.model, self.splits, self.output_dir = model, splits, output_dir
        self.checkpoint, self.cache, self.callbacks = checkpoint, cache or FeatureCache(), list(callbacks)
        self.deadline = deadline  # by `time.monotonic`
        self.history: dict[str, list[dict[str, float]]] = {}
        self.args = training_arguments(self.main, output_dir)
        check_encoder_arguments(self.args, model.encoder)
        try_arguments(self.args, run.momentum, self.main.rows)
        self._check_metric()
        self.rehearsal = self.adapter = None
        if plan.rehearsal and old:
            log.info("Keeping the old labels: the encoder stays as it is. To fine-tune it, add the old rows.")
            if unused := plan.rehearsal.unused_flags:
                log.warning("Not using %s: the encoder does not train", ", ".join(f"--{name}" for name in unused))
            with as_user_error():
                self.rehearsal = Rehearsal(plan.rehearsal, old, model.config)
        if run.lora:
            from headzoo.training.lora import Adapter  # peft is slow to import

            base = hub_id(run.model_name_or_path) or str(Path(str(run.model_name_or_path)).expanduser().resolve())
            self.adapter = Adapter(model, base, run.lora_rank, run.lora_alpha)
        self.record = RunRecord.of(model.config, splits, recipe_of(plan.settings, model.config))
        if checkpoint:
            self.record.check(Path(checkpoint), splits.name)
        self._tracked: HeadzooTrainer | None = None

    def run(self) -> tuple[str, Scorecard | None]:
        """Train the model in place. Returns the stage whose weights it has, and its validation scores."""
        if idle := self.args.idle_gpus:
            log.warning(
                "Using one of %d GPUs. To use all: accelerate launch --multi_gpu run_task.py train ...", idle + 1
            )
        self._tokenize()
        folded = self._out_of_fold() if self.splits.folds else None
        if self.main.head_learning_rate is None:
            self._kept = self._fit_head(self.main, self.args)
        else:
            self._kept = self._warm_up_and_fine_tune()
        if self.adapter:
            self.adapter.merge()
        self.model.requires_grad_(True).eval()
        lexicon, held = self._fit_lexicon()
        scorecard = finish(self.model, lexicon, folded or held, self.rehearsal)
        if scorecard and folded:
            scorecard.scores["out_of_fold_rows"] = scorecard.rows
        self._remember()
        return self._kept.name, scorecard

    def _tokenize(self) -> None:
        self.model.to(self.args.device)
        self.args.distributed_state.wait_for_everyone()  # the first process has cleared the output folder
        self.train = tokenized(self.model, self.splits.train)
        self.validation = None if self.splits.validation is None else tokenized(self.model, self.splits.validation)

    def _out_of_fold(self) -> HeldOut:
        """What a head that trains alone on the other rows makes of each fold. The head is then as new again."""
        log.info("Each label has few rows: calibrating on folds, and then training on all rows")
        stage, rows, parts = self.plan.warmup or self.main, self.splits.train, []
        self._features(self.train, "training")
        stage = replace(stage, arguments={**stage.arguments, **QUIET_ARGUMENTS}, patience=0)
        plan = Plan(replace(self.plan.settings, run=replace(self.plan.settings.run, lora=False)), stage)
        new_head = copy.deepcopy(self.model.head.state_dict())
        for held in self.splits.folds:
            kept = sorted({*range(len(rows))} - {*held})
            splits = replace(self.splits, train=rows.select(kept), validation=rows.select(held))
            fold = Training(plan, self.model, None, splits, self.output_dir, None, self.cache, [], math.inf)
            fold._tokenize()
            fold._kept = fold._fit_head(stage, fold.args)
            parts.append(fold._fit_lexicon()[1])
            self.model.head.load_state_dict(new_head)
        outputs = np.concatenate([part.outputs for part in parts if part])
        return HeldOut(rows.select([row for held in self.splits.folds for row in held]), outputs)

    def end_tracking(self, scores: Mapping[str, Any]) -> None:
        """`scores` has the finished model's, under `validation` and `test`, where it has any."""
        if self._tracked:
            final = {} if self._kept.loss is None else {"eval_loss": self._kept.loss}
            for split, prefix in [("validation", "eval"), ("test", "test")]:
                final |= {f"{prefix}_{name}": value for name, value in (scores.get(split) or {}).items()}
            self._tracked.end_tracking(final)

    def _check_metric(self) -> None:
        metric, rows = self.plan.settings.training.get("metric_for_best_model"), self.splits.validation
        if metric and rows is not None:
            predictions = self.model.predict(rows["input"][:1]) * len(rows)
            known = ["loss", "ece", *self.task.scorer.score(self.model.config, predictions, rows["target"][:])]
            if metric.removeprefix("eval_") not in known:
                raise UserError(f"metric_for_best_model must be one of {', '.join(known)}, not {metric}")

    def _warm_up_and_fine_tune(self) -> Outcome:
        run, warmup = self.plan.settings.run, self.plan.warmup
        if run.freeze_embeddings:
            self.model.get_input_embeddings().requires_grad_(False)
        if run.freeze_layers:
            freeze_lower_part(self.model.encoder, run.freeze_layers)
        if warmup is None:
            self._adapt(self._features(self._some_rows(ADAPT_ROWS), "some training"))
            return self._fine_tune()
        # Inside the output folder, every process finds the checkpoints that the first one writes.
        args = training_arguments(warmup, self.output_dir / WARMUP_CHECKPOINTS)
        warm = self._fit_head(warmup, args)
        if not self.args.load_best_model_at_end:
            return self._fine_tune()
        frozen = {name for name, weight in self.model.named_parameters() if not weight.requires_grad}
        state = self.model.state_dict()
        warm_weights = {name: value.to("cpu", copy=True) for name, value in state.items() if name not in frozen}
        if (tuned := self._fine_tune()).merit >= warm.merit:
            return tuned
        log.info("Fine-tuning did not beat the head alone on the validation rows: keeping the encoder as it was")
        self.model.load_state_dict(warm_weights, strict=False)
        return warm

    def _some_rows(self, count: int) -> Rows:
        rows = self.train
        if len(rows) <= count:
            return rows
        return rows.select(sorted(random.Random(self.plan.settings.data_seed).sample(range(len(rows)), count)))

    def _features(self, rows: Rows, name: str) -> list[torch.Tensor]:
        return self.cache.features(
            self.model, rows, name, is_quiet=bool(self.args.disable_tqdm or self.args.process_index)
        )

    def _adapt(self, features: list[torch.Tensor]) -> None:
        if self.model.head.is_new:
            self.model.head.adapt(torch.cat([row.view(-1, self.model.width) for row in features]).to(self.args.device))

    def _fit_head(self, stage: Stage, args: TrainingArguments) -> Outcome:
        rows, validation = self._some_rows(stage.rows), None
        if stage is self.main and len(rows) < len(self.train):
            log.warning("For the time limit, the head trains on %d of the %d rows", len(rows), len(self.train))
        features, labels = self._features(rows, "training"), rows["labels"][:]
        self._adapt(features)
        rehearsal = self.rehearsal
        train = _head_rows(*(rehearsal.among_old(features, labels) if rehearsal else (features, labels)))
        if TAUGHT in rows.column_names:
            train.datasets[TAUGHT] = rows[TAUGHT][:]
        if (held := self.validation) is not None:
            validation = _head_rows(self._features(held, "validation"), held["labels"][:])
        if not args.disable_tqdm or args.logging_strategy != "no":
            log.info("Training the head on cached vectors")
        with rehearsal.only_new_weights(self.model, labels) if rehearsal else nullcontext():
            return self._train(stage, args, self.model.head_alone(), train, validation)

    def _fine_tune(self) -> Outcome:
        log.info("Fine-tuning the encoder and the head")
        self.cache = FeatureCache()  # the old vectors are of no more use here
        with self._without_rare_tokens():
            return self._train(self.main, self.args, self.model, self.train, self.validation, self._sampler())

    def _sampler(self) -> MajoritySampler | RunSampler | None:
        """None for the Trainer's own."""
        seed, ratio = self.plan.settings.data_seed, self.task.labels.majority_ratio(self.model.config)
        if self.args.train_sampling_strategy != "random":
            return None
        if self.model.config.rows_share_tokens:
            return RunSampler(equal_runs(values(self.train, "input_ids")), seed)
        if ratio and self.validation is not None:
            sampler = MajoritySampler(self.train["labels"][:], ratio, self.args.num_train_epochs, seed)
            if len(sampler) < len(self.train):
                log.info("Each epoch reads %d rows: the commonest class is spread over the epochs", len(sampler))
                return sampler
        return None

    def _texts(self) -> Iterator[str]:
        return map(self.task.reader.input_text, values(self.splits.train, "input"))

    def _without_rare_tokens(self) -> AbstractContextManager[None]:
        if is_word_gru(self.model.config.text_config):
            return nullcontext()
        embeddings: Any = self.model.get_input_embeddings()
        if not embeddings.weight.requires_grad:
            return nullcontext()
        tokens = values(self.train, "input_ids")
        if self.model.config.rows_share_tokens:  # or a word would count for each row around its own
            tokens = (self.model.preprocess([value])["input_ids"][0] for value in values(self.splits.train, "input"))
        return rare_tokens_fixed(embeddings, zip(self._texts(), tokens, strict=True))

    def _fit_lexicon(self) -> tuple[Lexicon | None, HeldOut | None]:
        """The lexicon, if the model is to have one, and what it and the head make of the validation rows."""
        old, lexicon, outputs = self.rehearsal.old if self.rehearsal else None, None, self._kept.logits
        if self.model.config.wants_lexicon and (old is None or old.lexicon):
            given = self.model, self._texts(), self.train
            lexicon = widen_lexicon(old, *given) if old else fit_lexicon(*given)
        if self.splits.validation is None or outputs is None:
            return lexicon, None
        outputs = blend_terms(lexicon, self.validation, outputs) if lexicon else outputs
        return lexicon, HeldOut(self.splits.validation, outputs)

    def _remember(self) -> None:
        some = self._features(self.train.select(rows_to_remember(self.task, self.splits.train)), "some training")
        if memory := fit_memory(some, len(self.train), self.rehearsal.old.memory if self.rehearsal else None):
            self.model.set_memory(memory)

    def _train(
        self, stage: Stage, args: TrainingArguments, module: nn.Module, train: Any, validation: Any, sampler: Any = None
    ) -> Outcome:
        seen: dict[int, np.ndarray] = {}  # the validation logits by step: the best so far, and the latest

        def compute_metrics(output: EvalPrediction) -> dict[str, float]:
            for step in seen.keys() - {trainer.state.best_global_step}:
                del seen[step]
            seen[trainer.state.global_step] = logits = np.asarray(output.predictions)
            return scorecard_of(self.model, self.splits.validation, logits).scores

        is_last = stage is self.main
        callbacks: list[Any] = (
            [EarlyStoppingCallback(stage.patience)] if stage.patience and args.load_best_model_at_end else []
        )
        if math.isfinite(self.deadline):
            own = self.plan.head_seconds if stage.head_learning_rate is None else self.plan.main_seconds
            callbacks.append(Deadline(self.deadline, own, self.plan.closing_seconds))
        trainer: HeadzooTrainer = HeadzooTrainer(
            module,
            args,
            data_collator=self.model.collate,
            train_dataset=train,
            eval_dataset=validation,
            compute_metrics=compute_metrics,
            callbacks=callbacks + self.callbacks if is_last else callbacks,
            momentum=self.plan.settings.run.momentum if is_last else None,
            head_learning_rate=stage.head_learning_rate,
            sampler=sampler,
            record=self.record if is_last else None,
        )
        self._tracked = trainer if trainer.trackers else None  # any other is let go, with its optimizer's memory
        trainer.train(resume_from_checkpoint=self.checkpoint if is_last else None)
        self.history[stage.name], outcome = list(trainer.state.log_history), Outcome(stage.name)
        if validation is not None:
            state = trainer.state
            restored = args.load_best_model_at_end and state.best_model_checkpoint
            step = state.best_global_step if restored else state.global_step
            if step in seen:
                scores = next(entry for entry in state.log_history if entry["step"] == step and "eval_loss" in entry)
            else:
                scores, step = trainer.evaluate(), state.global_step
            outcome.logits, outcome.loss = seen[step], scores["eval_loss"]
            if args.metric_for_best_model:
                value = scores["eval_" + args.metric_for_best_model.removeprefix("eval_")]
                outcome.merit = value if args.greater_is_better else -value
        trainer.accelerator.unwrap_model(module, keep_fp32_wrapper=False)
        trainer.accelerator.wait_for_everyone()
        return outcome


def _head_rows(features: list[torch.Tensor], labels: list[Any]) -> Any:
    """The arguments of a head's `forward`, as a data set."""
    columns: dict[str, Any] = {"features": [row.numpy() for row in features], "labels": labels}
    if features[0].ndim > 1:  # sequences, whose mask is padded with them
        columns["real"] = [np.ones(len(row), bool) for row in features]
    return torch.utils.data.StackDataset(**columns)
