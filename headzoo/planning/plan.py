"""The plan of a run, as a pure function of the flags and the facts. Training executes it; `recipe.yaml` is its text.

With many labels, a new head's gradients disturb the encoder before the head has learnt anything. So the head may go
first, alone on cached vectors. That is cheap, and it sets a score that fine-tuning has to beat.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from headzoo import defaults
from headzoo.errors import UserError
from headzoo.models.specs.options import option_fields
from headzoo.planning.facts import EncoderFacts, Hardware, RowFacts
from headzoo.planning.going_on import RehearsalPlan, plan_rehearsal, with_frozen_encoder
from headzoo.planning.validating import with_validation
from headzoo.settings.run_settings import Settings

SAVING_ARGUMENTS = {"eval_strategy", "save_strategy", "eval_steps", "save_steps"}
# What the warm-up takes from the user's TrainingArguments. The rest describe fine-tuning.
SHARED_ARGUMENTS = (
    *("seed", "data_seed", "full_determinism", "use_cpu", "bf16", "fp16", "ddp_backend", "ddp_timeout"),
    *("disable_tqdm", "log_level", "metric_for_best_model", "greater_is_better"),
)


@dataclass(frozen=True)
class Stage:
    """One run of the Trainer."""

    name: str
    rows: int  # of the training rows; if not all, a random choice
    arguments: Mapping[str, Any]  # its TrainingArguments, but for the folder
    head_learning_rate: float | None = None  # None where the head trains alone
    patience: int = 0


@dataclass(frozen=True)
class Plan:
    settings: Settings  # with every default that the facts decide spelt out; `model` has the labels too
    main: Stage | None = None  # None where there are no rows to train on
    warmup: Stage | None = None
    rehearsal: RehearsalPlan | None = None
    # Estimates, in the order of the run:
    opening_seconds: float = 0
    reading_seconds: float = 0  # of the rows that a head trains on alone
    head_seconds: float = 0
    main_seconds: float = 0  # of fine-tuning
    closing_seconds: float = 0
    rows_a_second: float = 0  # in prediction

    @property
    def seconds(self) -> float:
        head = self.reading_seconds + self.head_seconds
        return self.opening_seconds + head + self.main_seconds + self.closing_seconds


def usual_plan(settings: Settings, rows: RowFacts, encoder: EncoderFacts, hardware: Hardware) -> Plan:
    """With no regard to time."""
    run = replace(settings.run, model_name_or_path=encoder.name, encoder_size=None)
    settings = replace(settings, run=run, model=_model_fields(settings, rows, encoder))
    if not rows.training:
        return Plan(settings)
    if rehearsal := plan_rehearsal(settings, rows):
        settings = with_frozen_encoder(settings)
    is_frozen = settings.run.freeze_encoder
    settings = _head_alone(settings, rows, encoder, rehearsal) if is_frozen else _fine_tuning(settings, rows, encoder)

    def complete(arguments: Mapping[str, Any], stops_early: bool = False) -> dict[str, Any]:
        arguments = {"use_cpu": not hardware.has_accelerator, **arguments}
        return with_validation(arguments, rows.validation, settings.task.scorer.main_metric, stops_early)

    run, given = settings.run, settings.training
    patience = defaults.PATIENCE if run.early_stopping_patience is None else run.early_stopping_patience
    if not is_frozen and given["num_train_epochs"] > defaults.MOST_EPOCHS and rows.training < defaults.FEW_ROWS:
        given = given if given.keys() & SAVING_ARGUMENTS else {"save_steps": 0.25, **given}  # its epochs are short
    arguments = complete(given, stops_early=bool(run.early_stopping_patience))
    if is_frozen:
        arguments["learning_rate"] = run.head_learning_rate
        return Plan(settings, Stage("head", rows.training, arguments, None, patience), rehearsal=rehearsal)
    main = Stage("fine_tuning", rows.training, arguments, run.head_learning_rate, patience)
    if not run.head_warmup_epochs:
        return Plan(settings, main)
    count = _warmup_rows(settings, rows)
    arguments = defaults.head_arguments(count) | {name: given[name] for name in SHARED_ARGUMENTS if name in given}
    arguments |= {"num_train_epochs": run.head_warmup_epochs, "learning_rate": defaults.HEAD_ALONE_RATE}
    return Plan(settings, main, Stage("head", count, complete(arguments)))


def _model_fields(settings: Settings, rows: RowFacts, encoder: EncoderFacts) -> dict[str, Any]:
    """Those of the rows and the flags, over what the encoder asks for and the way to read two texts."""
    known, given = {item.name for item in option_fields(settings.task.spec_class)}, dict(rows.fields)
    suited = {name: value for name, value in encoder.own_options.items() if name in known}
    if given.get("ordered") and encoder.is_sentence_encoder:
        suited["apart"] = True
    is_plain = not any(map(given.get, ("ordered", "apart", "pooling"))) and "majority_ratio" not in given
    is_new_transformer = encoder.is_pretrained and rows.old is None
    runs_on = rows.run_on and given.get("running_text") and not given["columns"].get("context_sentences")
    if given.get("passages", runs_on and is_plain and is_new_transformer and not settings.run.freeze_encoder):
        suited |= {"passages": True, "pooling": "mean"}
    return suited | given


def _head_alone(settings: Settings, rows: RowFacts, encoder: EncoderFacts, rehearsal: RehearsalPlan | None) -> Settings:
    if not encoder.is_pretrained and rows.old is None:
        raise UserError("a GRU on word vectors starts untrained: add --freeze_encoder false")
    arguments = defaults.head_arguments(rows.training)
    if rehearsal:
        arguments = defaults.rehearsal_arguments(rehearsal.drawn_rows + rehearsal.repeats * rows.training)
    return _with_defaults(settings, arguments, head_learning_rate=defaults.HEAD_ALONE_RATE)


def _fine_tuning(settings: Settings, rows: RowFacts, encoder: EncoderFacts) -> Settings:
    run, tuning = settings.run, settings.task.tuning
    if run.lora:
        tuning = replace(tuning, rate=tuning.rate * defaults.LORA_RATE_FACTOR)
    if (run.freeze_layers or 0) > encoder.layers:
        raise UserError(f"--freeze_layers {run.freeze_layers}: the encoder has {encoder.layers} layers to freeze")
    usually = tuning.freeze_embeddings or encoder.vocabulary * encoder.width > defaults.LARGEST_TRAINED_TABLE
    is_asked = usually if run.freeze_embeddings is None else run.freeze_embeddings
    freezes_embeddings = is_asked and encoder.is_pretrained and not run.lora
    share = max(tuning.frozen_share, 1 / 3 if encoder.layer_weights > defaults.DEEP_ENCODER_WEIGHTS else 0)
    warms_up = encoder.is_pretrained and tuning.warmup_rows
    return _with_defaults(
        replace(settings, run=replace(run, freeze_embeddings=freezes_embeddings)),
        defaults.fine_tuning_arguments(rows.training, encoder.width, tuning, encoder.is_pretrained),
        head_learning_rate=tuning.head_rate,
        head_warmup_epochs=defaults.head_arguments(_warmup_rows(settings, rows))["num_train_epochs"] if warms_up else 0,
        freeze_layers=round(share * encoder.layers) if freezes_embeddings else 0,
    )


def _warmup_rows(settings: Settings, rows: RowFacts) -> int:
    return min(rows.training, defaults.warmup_rows(settings.task.tuning, rows.labels))


def _with_defaults(settings: Settings, arguments: Mapping[str, Any], **options: Any) -> Settings:
    """A flag that the user gave wins over each of these TrainingArguments and run options."""
    unset = {name: value for name, value in options.items() if getattr(settings.run, name) is None}
    return replace(settings, run=replace(settings.run, **unset), training={**arguments, **settings.training})
