"""A search for the options with the best validation score, on Optuna. It never opens the test rows."""

import json
import logging
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import truncnorm
from transformers import TrainerCallback

from headzoo.errors import UserError, write_errors
from headzoo.evaluation.report import text_table
from headzoo.folders.claiming import check_unoccupied
from headzoo.planning.facts import row_facts
from headzoo.search.space import TRAINING_ROW_OPTIONS, Range, Variants, row_options
from headzoo.settings.recipes import NOT_SAVED, recipe_text
from headzoo.splits.loading import Splits
from headzoo.tasks.scorer import is_better_higher
from headzoo.training.features import FeatureCache
from headzoo.training.fitting import fit_model
from headzoo.training.trainer import DivergedError

try:
    import optuna
    from optuna.trial import TrialState
    from sqlalchemy.exc import OperationalError
except ImportError as error:
    raise UserError("sweep needs the sweep extra: pip install 'headzoo[sweep]'") from error

log = logging.getLogger(__name__)
STUDY, BEST = "sweep.db", "best_recipe.yaml"
FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
SHOWN_TRIALS = 10


class Pruning(TrainerCallback):
    def __init__(self, trial: optuna.Trial, metric: str) -> None:
        self.trial, self.metric, self.validations = trial, metric, 0

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.validations += 1
        self.trial.report(kwargs["metrics"][f"eval_{self.metric}"], self.validations)
        if self.trial.should_prune():
            raise optuna.TrialPruned


def sweep(variants: Variants, splits: Splits, folder: Path, search: str, trials: int, spread: float) -> dict[str, Any]:
    """Goes on until the folder's study has `trials` of this search, or the whole grid."""
    if not variants.space or variants.space.keys() & TRAINING_ROW_OPTIONS:
        raise UserError("sweep needs --vary, with options of the model or of training")
    with write_errors(folder, OperationalError, optuna.exceptions.StorageInternalError):
        return _search(variants, splits, folder, search, trials, spread)


def _search(
    variants: Variants, splits: Splits, folder: Path, search: str, trials: int, spread: float
) -> dict[str, Any]:
    task, cache = splits.task, FeatureCache()
    grid = variants.grid() if search == "grid" else []
    if splits.validation is None:
        raise UserError("sweep needs validation rows")
    study = _open_study(folder, variants, task.scorer.main_metric)

    def objective(trial: optuna.Trial, point: dict[str, Any] | None) -> float:
        trial.set_user_attr("search", search)
        point = point or {name: _suggest(trial, name, values) for name, values in variants.space.items()}
        trial.set_user_attr("point", point)
        log.info("Trial %d: %s", trial.number, point)
        callbacks = [Pruning(trial, task.scorer.main_metric)] if search == "tpe" else []
        try:
            with tempfile.TemporaryDirectory() as scratch:
                settings = variants.settings(point)
                fitted = fit_model(settings, splits, row_facts(settings, splits), Path(scratch), None, cache, callbacks)
        except DivergedError as error:
            raise optuna.TrialPruned from error
        assert fitted.validation is not None
        fitted.end_tracking({"validation": fitted.validation.scores})
        trial.set_user_attr("recipe", recipe_text(fitted.recipe))
        return fitted.validation.scores[task.scorer.main_metric]

    while True:
        done = [trial.user_attrs for trial in study.get_trials(states=FINISHED)]
        if search == "grid":
            point = next((point for point in grid if point not in [each["point"] for each in done]), None)
            if point is None:
                break
        elif (count := sum(each["search"] == search for each in done)) >= trials:
            break
        else:
            point = _around(variants, _best_point(study), spread, count) if search == "random" else None
        study.optimize(partial(objective, point=point), n_trials=1)
        if _best_point(study):
            (folder / BEST).write_text(study.best_trial.user_attrs["recipe"], encoding="utf-8")

    ranked = sorted(
        study.get_trials(states=[TrialState.COMPLETE]),
        key=lambda t: -task.scorer.merit({task.scorer.main_metric: t.values[0]}),
    )
    if not ranked:
        raise UserError("the loss was not finite in any trial: lower the learning rates")
    shown = (
        {task.scorer.main_metric: t.value, "options": json.dumps(t.user_attrs["point"])} for t in ranked[:SHOWN_TRIALS]
    )
    log.info("%s", text_table(list(shown)))
    return {
        "best": _best_point(study),
        task.scorer.main_metric: study.best_value,
        "trials": len(done),
        "recipe": str(folder / BEST),
    }


def _open_study(folder: Path, variants: Variants, metric: str) -> optuna.Study:
    run, fresh = variants.settings().run, not (folder / STUDY).exists()
    if run.overwrite_output_dir:
        (folder / STUDY).unlink(missing_ok=True)
    elif fresh:
        check_unoccupied(folder)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        storage=f"sqlite:///{folder / STUDY}",
        study_name="headzoo",
        direction="maximize" if is_better_higher(metric) else "minimize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=1),
        load_if_exists=True,
    )
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=len(study.trials))
    # The options that vary may change from one search to the next. Scores on other rows could not be compared.
    given = {**variants.recipe, **variants.flags}
    data = {
        name: value for name, value in given.items() if name in row_options(variants.task) and name not in NOT_SAVED
    }
    data |= {"task": variants.task.name, "data_seed": variants.settings().data_seed}
    data = {name: value for name, value in data.items() if name not in ("test_file", "report")}
    if study.user_attrs.get("data", data) != data:
        raise UserError(
            f"{folder} holds a sweep on other rows. Choose another --output_dir, or add --overwrite_output_dir."
        )
    study.set_user_attr("data", data)
    return study


def _suggest(trial: optuna.Trial, name: str, values: Range | list[Any]) -> Any:
    if not isinstance(values, Range):
        return values[trial.suggest_categorical(f"{name} of {values}", list(range(len(values))))]
    return values.value(trial.suggest_float(f"{name} in {values}", 0, 1))


def _best_point(study: optuna.Study) -> dict[str, Any]:
    return study.best_trial.user_attrs["point"] if study.get_trials(states=[TrialState.COMPLETE]) else {}


def _around(variants: Variants, best: dict[str, Any], spread: float, number: int) -> dict[str, Any]:
    """The middle is an option's own flag, or else its value in the best trial so far, or else that of its range."""
    chance, center, point = np.random.default_rng(number), {**best, **variants.flags}, {}
    for name, values in variants.space.items():
        if isinstance(values, Range):
            mean = values.place(center[name]) if name in center else 0.5
            point[name] = values.value(
                truncnorm.rvs(-mean / spread, (1 - mean) / spread, mean, spread, random_state=chance)
            )
        else:
            point[name] = values[chance.integers(len(values))]
    return point
