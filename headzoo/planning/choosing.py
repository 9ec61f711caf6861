"""Choosing the encoder and the schedule that make the most of the time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from headzoo.models.specs.base import EncoderSpec
from headzoo.planning.candidates import candidates
from headzoo.planning.costs import Costs, steps_and_epochs, usual_flops, usual_seconds
from headzoo.planning.facts import EncoderFacts, Hardware, RowFacts
from headzoo.planning.going_on import FINE_TUNING_ARGUMENTS, FINE_TUNING_OPTIONS
from headzoo.planning.plan import Plan, usual_plan
from headzoo.settings.run_settings import Settings

ENOUGH_STEPS = 250  # with these, one epoch of a larger encoder is worth more than several of a smaller
FEWEST_STEPS = 50  # with time for fewer, the head trains alone


def choose_encoders(settings: Settings, rows: RowFacts, hardware: Hardware, spent: float = 0) -> list[EncoderFacts]:
    """The largest candidate that can be trained well in the time, followed by the smaller ones."""
    every = candidates(settings, rows)
    for number, encoder in enumerate(every[:-1]):
        if (settings.run.freeze_layers or 0) <= encoder.layers and _fitting_plan(
            settings, rows, encoder, hardware, spent
        ):
            return every[number:]
    return every[-1:]


def make_plan(settings: Settings, rows: RowFacts, encoder: EncoderFacts, hardware: Hardware, spent: float = 0) -> Plan:
    """The best schedule for this encoder that fits the time. `spent` is how much of a time limit is gone."""
    if plan := _fitting_plan(settings, rows, encoder, hardware, spent):
        return plan
    *_, plan = _plans(settings, rows, encoder, hardware)
    if settings.run.time_limit is None:
        return plan
    run, left = settings.run, settings.run.seconds - spent
    if encoder.is_pretrained and not _asks_for_fine_tuning(settings) and not _pays_to_fine_tune(plan, left):
        plan = _plan(replace(settings, run=replace(run, freeze_encoder=True)), rows, encoder, hardware)
    # Fine-tuning ends itself in time, but a head must first have its rows read.
    name = "warmup" if plan.warmup else "main"
    if (stage := getattr(plan, name)) and stage.head_learning_rate is None and plan.seconds > left:
        room = left / 4 if plan.warmup else left - (plan.seconds - plan.reading_seconds)
        share = min(1, max(room, left / 4) / plan.reading_seconds)
        fewer = replace(stage, rows=max(min(stage.rows, 100), int(share * stage.rows)))
        plan = replace(plan, reading_seconds=share * plan.reading_seconds, **{name: fewer})
    return plan


def _pays_to_fine_tune(plan: Plan, seconds: float) -> bool:
    """In so many seconds. After a head stage it needs half its schedule, and without one, some steps."""
    if plan.main is None or not plan.main_seconds:
        return True  # there is none to leave out
    share = (seconds - plan.seconds + plan.main_seconds) / plan.main_seconds
    steps, _ = steps_and_epochs(plan.main.rows, plan.main.arguments)
    return share >= 0.5 if plan.warmup else share * steps >= min(steps / 2, FEWEST_STEPS)


def _asks_for_fine_tuning(settings: Settings) -> bool:
    has_options = settings.run.lora or any(getattr(settings.run, name) is not None for name in FINE_TUNING_OPTIONS)
    return has_options or not settings.training.keys().isdisjoint(FINE_TUNING_ARGUMENTS)


def _fitting_plan(
    settings: Settings, rows: RowFacts, encoder: EncoderFacts, hardware: Hardware, spent: float
) -> Plan | None:
    seconds = usual_seconds(rows) if settings.run.time_limit is None else settings.run.seconds - spent
    return next((plan for plan in _plans(settings, rows, encoder, hardware) if plan.seconds <= seconds), None)


def _plans(settings: Settings, rows: RowFacts, encoder: EncoderFacts, hardware: Hardware) -> Iterator[Plan]:
    """The usual plan, and then shorter ones that still train well. None changes what the user has set."""
    yield (usual := _plan(settings, rows, encoder, hardware))
    is_open = not settings.training.keys() & {"num_train_epochs", "max_steps"}
    if usual.main and usual.main.head_learning_rate is not None and encoder.is_pretrained and is_open:
        most, batch = (usual.main.arguments[name] for name in ("num_train_epochs", "per_device_train_batch_size"))
        fewest = 1 if rows.training >= ENOUGH_STEPS * batch else max(2, most // 2)
        for epochs in range(most - 1, fewest - 1, -1):
            shorter = replace(settings, training={**settings.training, "num_train_epochs": epochs})
            yield _plan(shorter, rows, encoder, hardware)


def _plan(settings: Settings, rows: RowFacts, encoder: EncoderFacts, hardware: Hardware) -> Plan:
    """With no time limit, its seconds are those of a usual machine, and leave out the test rows."""
    plan, has_limit = usual_plan(settings, rows, encoder, hardware), settings.run.time_limit is not None
    return timed(plan, rows, encoder, hardware.flops if has_limit else usual_flops(hardware), with_test=has_limit)


def timed(plan: Plan, rows: RowFacts, encoder: EncoderFacts, flops: float, with_test: bool) -> Plan:
    spec_class, run, main = plan.settings.task.spec_class, plan.settings.run, plan.main
    costs = Costs(cast(EncoderSpec, spec_class.of(spec_class.completed(plan.settings.model))), rows, encoder, flops)
    plan = replace(plan, opening_seconds=costs.opening(), closing_seconds=costs.closing(with_test))
    if head := plan.warmup or (main if main and main.head_learning_rate is None else None):
        reading, learning = costs.reading(head.rows + rows.validation), costs.head_stage(head.rows, head.arguments)
        opening = plan.opening_seconds + rows.folds * learning
        plan = replace(plan, opening_seconds=opening, reading_seconds=reading, head_seconds=learning)
    if main and main.head_learning_rate is not None:
        trains_embeddings = not (run.freeze_embeddings or run.freeze_layers or run.lora)
        plan = replace(plan, main_seconds=costs.fine_tuning(main.arguments, run.freeze_layers or 0, trains_embeddings))
    return replace(plan, rows_a_second=1 / max(costs.reading(1), 1e-5))
