"""What is fitted on rows that training did not see: the lexicon's blend, and the calibration."""

from typing import NamedTuple

import numpy as np

from headzoo.data.storage import Rows
from headzoo.evaluation.scorecard import Scorecard
from headzoo.models.base import HeadzooModel
from headzoo.models.heads.lexicon import Lexicon
from headzoo.tasks import task_of
from headzoo.training.lexicon import fit_blend
from headzoo.training.rehearsal import Rehearsal


class HeldOut(NamedTuple):
    rows: Rows
    outputs: np.ndarray  # the head's logits or, with a lexicon, its `blend_terms`


def finish(
    model: HeadzooModel, lexicon: Lexicon | None, held: HeldOut | None, rehearsal: Rehearsal | None
) -> Scorecard | None:
    """Returns the finished model's scores on those rows. One that rehearsed keeps the old blend and calibration."""
    spec, labels = model.config, task_of(model.config).labels
    scorecard = None
    if rehearsal:
        labels.keep_calibration(rehearsal.old.config, spec)
    if held:
        logits, targets = held.outputs, held.rows["target"][:]
        if lexicon and not rehearsal:
            fit_blend(lexicon, held.outputs, labels.encode(spec, targets), spec.independent_labels)
        if lexicon:
            logits = held.outputs @ lexicon.blend.numpy()
        if not rehearsal:
            labels.calibrate(model.predictor(), logits, targets)
        scorecard = scorecard_of(model, held.rows, logits)
        if rehearsal and (unscored := rehearsal.unscored_labels(held.rows)):
            scorecard.scores["unscored_old_labels"] = unscored
    if lexicon:
        model.set_lexicon(lexicon)
    return scorecard


def scorecard_of(model: HeadzooModel, rows: Rows, logits: np.ndarray) -> Scorecard:
    listed, predictor = rows.to_list(), model.predictor()
    predictions = predictor.decode([row["input"] for row in listed], logits, predictor.options_class())
    return Scorecard(model.config, listed, predictions)
