"""Ending a stage in time, with its learning rate decayed."""

import logging
import time
from typing import Any

from torch.optim.lr_scheduler import ReduceLROnPlateau
from transformers import TrainerCallback

from headzoo.ranks import of_first_process

log = logging.getLogger(__name__)
LEAST_SECONDS = 5  # that a stage gets even when the limit has passed
TRUST_IN_PLAN = 0.1  # the plan's pace counts as much as that of this share of the steps


class Deadline(TrainerCallback):
    """The schedule follows the steps or the clock, whichever is further along, and training stops at its end."""

    def __init__(self, end: float, own_seconds: float, later_seconds: float) -> None:
        """The run must be over at `end`, by `time.monotonic`. The others are as planned, of this stage and the rest."""
        self.end, self.own_seconds, self.later_seconds = end, own_seconds, later_seconds

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        self.start, self.skipped = time.monotonic(), 0

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        elapsed, done = time.monotonic() - self.start, state.global_step / state.max_steps
        slowness = (elapsed / self.own_seconds + TRUST_IN_PLAN) / (done + TRUST_IN_PLAN)
        # However late it is, a stage gets a share of what is left: a model that has learnt nothing is no use.
        left = self.end - self.start
        available = max(left - slowness * self.later_seconds, left / 4, LEAST_SECONDS)
        due = of_first_process(min(state.max_steps, int(state.max_steps * elapsed / available)))
        while state.global_step + self.skipped < due:
            self.skipped += 1
            if not isinstance(scheduler := kwargs["lr_scheduler"], ReduceLROnPlateau):
                scheduler.step()
        if self.skipped and state.global_step + self.skipped >= state.max_steps:
            log.info("Stopping for the time limit, after %d of %d steps", state.global_step, state.max_steps)
            control.should_training_stop = True
