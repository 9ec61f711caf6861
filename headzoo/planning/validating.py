"""When a stage validates and saves, and whether validation chooses its weights."""

from collections.abc import Mapping
from typing import Any

from headzoo.errors import UserError
from headzoo.tasks.scorer import is_better_higher

# On fewer validation rows, chance would decide which epoch or stage is best. The schedule then runs to its end.
MIN_ROWS_TO_CHOOSE = 200
NEED_VALIDATION = ("eval_steps", "eval_on_start", "metric_for_best_model", "load_best_model_at_end")


def with_validation(given: Mapping[str, Any], rows: int, main_metric: str, stops_early: bool = False) -> dict[str, Any]:
    """TrainingArguments that validate regularly on so many rows and, where that can be told, end with the best model.

    `stops_early` says that the user asked for early stopping.
    """
    # The best model is kept through checkpoints, so saving follows validation unless it is set apart.
    steps = given.get("eval_steps", given.get("save_steps"))
    strategy = given.get("eval_strategy", given.get("save_strategy", "steps" if steps else "epoch"))
    if strategy in ("no", "best") and "eval_strategy" not in given:
        strategy = "epoch"
    arguments: dict[str, Any] = {
        "per_device_eval_batch_size": given["per_device_train_batch_size"],
        "eval_strategy": strategy if rows else "no",
        "save_strategy": "epoch" if strategy == "no" else strategy,
        "logging_strategy": "steps" if "logging_steps" in given else "epoch",
        "save_total_limit": 1,
        "label_names": ["labels"],
        "remove_unused_columns": False,
        "restore_callback_states_from_checkpoint": True,
        "ddp_broadcast_buffers": False,  # no buffer is learnt from the batches
        "ddp_find_unused_parameters": False,
        **(dict.fromkeys(("eval_steps", "save_steps"), steps) if steps else {}),
        **given,
    }
    strategy_asks_for_best = given.get("save_strategy") == "best"
    if not rows:
        if arguments["eval_strategy"] != "no" or any(map(given.get, NEED_VALIDATION)) or strategy_asks_for_best:
            raise UserError("options for validation do not apply: there are no validation rows")
    elif arguments["eval_strategy"] != "no":
        has_enough_rows = rows >= MIN_ROWS_TO_CHOOSE
        is_asked = stops_early or "metric_for_best_model" in given or strategy_asks_for_best
        metric = main_metric if has_enough_rows else "loss"  # one row more or less right moves a metric too much
        arguments.setdefault(
            "greater_is_better", is_better_higher(arguments.setdefault("metric_for_best_model", metric))
        )
        arguments.setdefault(
            "load_best_model_at_end", (has_enough_rows or is_asked) and arguments["save_strategy"] != "no"
        )
    return arguments
