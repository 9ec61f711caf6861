"""The one Trainer wrapper. It trains a whole model on tokens, or a head alone on cached features."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import torch
from torch.utils.data import DataLoader
from tqdm.auto import tqdm
from transformers import PrinterCallback, ProgressCallback, SchedulerType, Trainer, TrainingArguments
from transformers.integrations import get_reporting_integration_callbacks
from transformers.training_args import OptimizerNames

from headzoo.errors import UserError, first_line, write_errors
from headzoo.models.base import HeadzooModel
from headzoo.models.heads.base import Head
from headzoo.models.heads.losses import imitation_loss
from headzoo.models.saving.sharing import follow_umask
from headzoo.splits.sampling import MajoritySampler, RunSampler
from headzoo.training.features import TAUGHT
from headzoo.training.resuming import RunRecord

TEACHERS_SHARE = 0.8  # of the loss, in rows that have its logits


class DivergedError(UserError):
    """The loss is not finite."""


class HeadzooTrainer(Trainer):
    """Adds the head's rate, momentum, a sampler, validation in row order, logs on stderr and a stop at a NaN loss.

    Each checkpoint gets the `record` of its run. Trackers stay open after training, until `end_tracking`.
    """

    def __init__(
        self,
        *args: Any,
        head_learning_rate: float | None = None,
        momentum: float | None = None,
        sampler: MajoritySampler | RunSampler | None = None,
        record: RunRecord | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.head_learning_rate = head_learning_rate
        self.momentum, self.sampler, self.record = momentum, sampler, record
        kinds = tuple(get_reporting_integration_callbacks(self.args.report_to))
        self.trackers = [callback for callback in self.callback_handler.callbacks if isinstance(callback, kinds)]
        self.remove_callback(PrinterCallback)
        self.remove_callback(ProgressCallback)
        self.add_callback(Progress())

    def create_optimizer(self, model: Any = None) -> torch.optim.Optimizer:
        """The stock optimizer, whichever `optim` names, with the head's share of each group split off."""
        is_new = self.optimizer is None
        optimizer = super().create_optimizer(model)
        for group in optimizer.param_groups if is_new and self.momentum is not None else ():
            if "momentum" in group:
                group["momentum"] = self.momentum
            elif "betas" in group:
                group["betas"] = (self.momentum, *group["betas"][1:])
            else:
                raise UserError(f"--momentum does not apply: {type(optimizer).__name__} has none")
        if is_new and self.head_learning_rate is not None:
            trained: Any = self.model if model is None else model
            in_head = {id(p) for module in trained.modules() if isinstance(module, Head) for p in module.parameters()}
            for group in list(optimizer.param_groups):
                head = [p for p in group["params"] if id(p) in in_head]
                group["params"] = [p for p in group["params"] if id(p) not in in_head]
                optimizer.add_param_group({**group, "params": head, "lr": self.head_learning_rate})
        return optimizer

    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        return super()._get_train_sampler(train_dataset) if self.sampler is None else self.sampler

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader[Any]:
        """Every row, in order. The stock loader follows `dataloader_drop_last` and length grouping."""
        rows: Any = self.eval_dataset if eval_dataset is None else eval_dataset
        return self.accelerator.prepare(DataLoader(rows, self.args.eval_batch_size, collate_fn=self.data_collator))

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        folder = Path(str(self.args.output_dir), f"checkpoint-{self.state.global_step}")
        with write_errors(folder, Exception):  # the libraries that write it share no other base
            if self.record and self.args.should_save:
                self.record.save(folder)
            super()._save_checkpoint(model, trial)
            if self.args.should_save:
                follow_umask(folder.glob("*.safetensors"))

    def _save(self, output_dir: str | None = None, state_dict: dict[str, Any] | None = None) -> None:
        """A checkpoint never travels, so it needs no copy of the model's code."""
        if isinstance(self.model, HeadzooModel):
            self.model.save_pretrained(output_dir, state_dict=state_dict, with_code=False)
        else:
            super()._save(output_dir, state_dict)

    def _finalize_training(self, *args: Any, **kwargs: Any) -> Any:
        for tracker in self.trackers:
            self.remove_callback(tracker)
        output = super()._finalize_training(*args, **kwargs)
        self.totals = output.metrics
        return output

    def end_tracking(self, scores: Mapping[str, float]) -> None:
        """Give the trackers the scores of the finished model, which may not be the last epoch's, and close them."""
        self.callback_handler.callbacks = self.trackers
        self.log({**self.totals, **scores})
        self.callback_handler.on_train_end(self.args, self.state, self.control)

    def _save_rng_state(self, output_dir: str) -> None:
        """Each process writes its own, and the state that marks the checkpoint as whole must come after all."""
        super()._save_rng_state(output_dir)
        self.accelerator.wait_for_everyone()

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        taught = inputs.pop(TAUGHT, None)
        loss, outputs = super().compute_loss(model, inputs, True, num_items_in_batch)
        if taught is not None:
            kind = cast(Head, getattr(self.model, "head", self.model)).logit_kind
            loss = loss.lerp(imitation_loss(kind, outputs.logits, taught, inputs["labels"]), TEACHERS_SHARE)
        return (loss, outputs) if return_outputs else loss

    def training_step(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        loss = super().training_step(*args, **kwargs)
        if not loss.isfinite():
            raise DivergedError(
                f"the loss is {loss.item()} at step {self.state.global_step + 1}: lower the learning rates"
            )
        return loss


def try_arguments(args: TrainingArguments, momentum: float | None, rows: int) -> None:
    """Set up a Trainer on a toy model, so that what it would refuse at its start is refused before any stage."""
    flags = "these options of the Trainer"
    try:
        toy = torch.nn.Linear(1, 1)
        trainer = HeadzooTrainer(
            toy, args, train_dataset=[{"input_ids": [0]}] * rows, eval_dataset=[], momentum=momentum
        )
        flags = f"--optim {OptimizerNames(args.optim).value}"
        trainer.create_optimizer()
        flags = f"--lr_scheduler_type {SchedulerType(args.lr_scheduler_type).value}"
        trainer.create_scheduler(num_training_steps=max(1000, 2 * int(args.warmup_steps)))
        flags = "the --dataloader options"
        if not len(trainer.get_train_dataloader()):
            raise ValueError(f"the {rows} training rows do not fill one batch")
    except UserError:
        raise
    except Exception as error:  # each library that a flag calls for has errors of its own
        raise UserError(f"cannot use {flags}: {first_line(error)}") from error


class Progress(ProgressCallback):
    """The stock bars, and one short line for each log, all on stderr: stdout is for results."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.current_step = 0
        if state.is_world_process_zero:
            self.training_bar = tqdm(total=state.max_steps, dynamic_ncols=True, disable=args.disable_tqdm)

    def on_prediction_step(self, args: Any, *rest: Any, **kwargs: Any) -> None:
        if not args.disable_tqdm:
            super().on_prediction_step(args, *rest, **kwargs)

    def on_log(self, args: Any, state: Any, control: Any, logs: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        names = ("epoch", "loss", "eval_loss", f"eval_{(args.metric_for_best_model or '').removeprefix('eval_')}")
        shown = {name: logs[name] for name in names if logs and name in logs}
        if state.is_world_process_zero and len(shown) > 1:
            tqdm.write("  ".join(f"{name} {value:.4g}" for name, value in shown.items()), file=sys.stderr)
