"""Training on all rows where each label has few, since holding any out would cost too much."""

import math
import random
from dataclasses import replace

from headzoo.folders.stored import is_vector_file
from headzoo.planning.validating import NEED_VALIDATION
from headzoo.settings.run_settings import Settings
from headzoo.splits.loading import Splits, text_keys
from headzoo.splits.sampling import deal_folds

FOLDS, ENOUGH_SCORED_ROWS = 5, 400
MOST_ROWS, FEW_ROWS_A_LABEL = 2000, 20
LEAST_SECONDS = 60


def folded(settings: Settings, splits: Splits) -> Splits:
    """The splits with `folds` in place of validation rows, where that pays and a head can train alone to use them."""
    task, run, rows = splits.task, settings.run, splits.whole
    if rows is None or splits.validation is None or len(rows) > MOST_ROWS or run.seconds < LEAST_SECONDS:
        return splits
    has_head_stage = task.has_encoder and task.tuning.warmup_rows and run.head_warmup_epochs != 0
    if (
        not has_head_stage
        or is_vector_file(run.model_name_or_path or ".")
        or splits.old
        or run.teacher
        or run.unlabelled_file
    ):
        return splits
    validating = settings.training.keys() & {*NEED_VALIDATION, "eval_strategy", "save_strategy", "lr_scheduler_type"}
    targets = rows["target"][:]
    if (
        validating
        or run.early_stopping_patience
        or len(rows) >= FEW_ROWS_A_LABEL * len(task.labels.class_counts(targets))
    ):
        return splits
    folds = deal_folds(text_keys(task, rows), task.labels.strata(targets), FOLDS, random.Random(settings.data_seed))
    return replace(splits, train=rows, validation=None, folds=folds[: math.ceil(ENOUGH_SCORED_ROWS / len(folds[0]))])
