"""Decoding a path in a tree of labels, or several; and finding the span of a text that supports one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ..specs.options import option
from ..specs.paths import PathSpec, RetrievalSpec
from .lengths import window_starts
from .names import with_ancestors
from .predictions import Input, PathPrediction, ScoredPath, ScoredPaths, TextSpan
from .predictor import Logits, Predictor, RankOptions, likeliest
from .tokenizing import token_spans

EVIDENCE_TOKENS = 32
PathSpecT = TypeVar("PathSpecT", bound=PathSpec)


class PathPredictor(Predictor[PathSpecT, PathPrediction]):
    options_class = RankOptions

    @property
    def logits_a_row(self) -> int:
        return len(self.spec.paths or [])

    def decode(self, inputs: Sequence[Input], logits: Logits, options: RankOptions) -> list[PathPrediction]:
        """The best `path` and its `score`. `top_k` adds that many paths; a threshold adds `paths` and `scores`."""
        paths, threshold = self.spec.paths or [], options.threshold or self.spec.threshold
        chances, least = self.chances(logits), options.min_precision
        if self.spec.independent_labels:
            counts = (chances >= threshold).sum(1).clip(min=1)
        elif threshold and least is not None:
            raise ValueError("min_precision does not apply where several paths share one score: raise the threshold")
        else:
            counts = (chances >= threshold * chances.max(1, keepdims=True)).sum(1) if threshold else [1] * len(chances)
        predictions = []
        for count, numbers, scores in zip(counts, *likeliest(chances, max(options.top_k or 1, *counts)), strict=True):
            ranked = [ScoredPath(path=list(paths[n]), score=score) for n, score in zip(numbers, scores, strict=True)]
            prediction = PathPrediction(**ranked[0])
            if threshold:
                prediction["paths"], prediction["scores"] = [each["path"] for each in ranked[:count]], scores[:count]
            if options.top_k:
                prediction["top_k"] = ranked[: options.top_k]
            predictions.append(prediction)
        if least is not None and threshold:
            for prediction in predictions:
                _hold_back_unsure(prediction, least)
        elif least is not None:
            self._go_up_until_sure(predictions, chances, least)
        return predictions

    def _go_up_until_sure(self, predictions: list[PathPrediction], chances: np.ndarray, least: float) -> None:
        """Answer with each row's deepest node whose paths together are that likely.

        Where there is none, the path is empty and the score is that of the likeliest node, which is below the bar.
        """
        below = sorted((node, n) for n, path in enumerate(self.spec.paths or []) for node in with_ancestors([path]))
        starts = [place for place, (node, _) in enumerate(below) if not place or node != below[place - 1][0]]
        nodes = [below[start][0] for start in starts]
        totals = np.add.reduceat(chances[:, [number for _, number in below]], starts, axis=1).clip(max=1)
        ranks = (np.array(list(map(len, nodes))) + totals / 2) * (totals >= least)
        for prediction, own_totals, number in zip(predictions, totals, ranks.argmax(1), strict=True):
            best = ScoredPaths(path=prediction["path"], score=prediction["score"])
            is_sure = own_totals[number] >= least
            prediction["path"] = list(nodes[number]) if is_sure else []
            prediction["score"] = float(own_totals[number] if is_sure else own_totals.max())
            prediction["unsure"], prediction["best"] = not is_sure, best


def _hold_back_unsure(prediction: PathPrediction, least: float) -> None:
    """Of several paths, those that are less likely than that go."""
    paths, scores = prediction["paths"], prediction["scores"]
    prediction["best"] = {"path": paths[0], "score": scores[0], "paths": paths, "scores": scores}
    count = sum(score >= least for score in scores)
    prediction["paths"], prediction["scores"] = paths[:count], scores[:count]
    prediction["path"], prediction["unsure"] = paths[0] if count else [], count < len(paths)


@dataclass
class RetrievalOptions(RankOptions):
    evidence: bool = option(False, "Add the span of the text that supports the answer most.")


class RetrievalPredictor(PathPredictor[RetrievalSpec]):
    options_class = RetrievalOptions

    def predict_chunk(self, inputs: Sequence[Input], options: RetrievalOptions) -> list[PathPrediction]:
        predictions = super().predict_chunk(inputs, options)
        if options.evidence:
            numbers = {tuple(path): number for number, path in enumerate(self.spec.paths or [])}
            for text, prediction in zip(inputs, predictions, strict=True):
                path = prediction.get("best", prediction)["path"]
                prediction["evidence"] = self._evidence(str(text), numbers[tuple(path)])
        return predictions

    def _evidence(self, text: str, path: int) -> TextSpan:
        """The window that, read alone, makes the path likeliest; then the short stretch of that window that does."""
        (_, tokens), spec = token_spans(self.tokenizer, text), self.spec
        for size, overlap in [(spec.window_room, spec.window_overlap or 0), (EVIDENCE_TOKENS, EVIDENCE_TOKENS // 2)]:
            starts = window_starts(len(tokens), size, overlap)[: spec.max_windows if size > EVIDENCE_TOKENS else None]
            last = max(0, len(tokens) - size)  # all pieces have one length, so that none stands out by being short
            pieces = [tokens[min(start, last) : min(start, last) + size] for start in starts]
            tokens = pieces[0]
            if len(pieces) > 1:
                texts = [text[piece[0][0] : piece[-1][1]] for piece in pieces]
                logits = np.asarray(self.backend.logits(self.tokenize(texts)))
                log_odds = logits[:, path]  # unlike probabilities, these do not round to 1
                if not spec.independent_labels:
                    log_odds = log_odds - np.logaddexp.reduce(np.delete(logits, path, axis=1), axis=1)
                tokens = pieces[log_odds.argmax()]
        start, end = (tokens[0][0], tokens[-1][1]) if tokens else (0, 0)
        # Out to whole words, in scripts that have spaces.
        start -= len(re.split(r"[^A-Za-zÀ-ɏ]", text[max(0, start - 30) : start + 1])[-1][:-1])
        end += len(re.split(r"[^A-Za-zÀ-ɏ]", text[max(0, end - 1) : end + 30])[0][1:])
        return {"start": start, "end": end, "text": text[start:end]}
