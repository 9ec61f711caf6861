"""Types of entity: their tags, and calibrating the scores of the entities that are found."""

import logging
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from headzoo.models.runtime.entities import EntityOptions, Passage
from headzoo.models.runtime.names import distinct_paths, name_key
from headzoo.models.runtime.predictor import Logits, Predictor
from headzoo.models.runtime.tags import Run, run_tags, tag_names
from headzoo.models.specs.entities import EntitySpec
from headzoo.tasks.fitting import fit_temperature
from headzoo.tasks.labels import LabelSpace, rarest_labels
from headzoo.tasks.ner.annotations import outer_entities, tagged_entities
from headzoo.tasks.ner.reader import Target
from headzoo.tasks.ner.scorer import EntityScorer
from headzoo.tasks.ner.splitting import learn_splitting

log = logging.getLogger(__name__)
MAX_TYPES = 200


class EntityLabels(LabelSpace[EntitySpec]):
    rehearsal_shape = (16,)  # words: about a sentence's, so that the new rows have no more say than they should

    def class_counts(self, targets: Sequence[Target]) -> Counter[str]:
        return Counter(name_key(entity["type"]) for target in targets for entity in target["entities"])

    def strata(self, targets: Sequence[Target]) -> list[str]:
        return rarest_labels([[name_key(entity["type"]) for entity in target["entities"]] for target in targets], "")

    def fit(self, targets: Sequence[Target], columns: object, old: EntitySpec | None = None) -> dict[str, Any]:
        targets = [target | {"entities": outer_entities(target["entities"])} for target in targets]
        known, counts = [[kind] for kind in old.label_names()] if old else [], self.class_counts(targets)
        given = ([entity["type"]] for target in targets for entity in target["entities"])
        types = [kind for [kind] in distinct_paths(chain(given, known), known)]
        if not 0 < len(types) <= MAX_TYPES:
            raise ValueError(f"the training rows have {len(types)} types of entity; a model takes 1 to {MAX_TYPES}")
        fields = learn_splitting([target["words"] for target in targets if target["words"] is not None])
        if old:  # raw text is still split into the words that the model learnt from
            counts.update({name_key(target["entities"][0]["type"]): count for target, count in self.known(old)})
            fields |= {
                name: sorted({*fields[name], *(getattr(old, name) or [])}) for name in ("word_joints", "kept_words")
            }
            fields["by_sentence"] = old.by_sentence
        _warn_of_cut_words(targets, EntitySpec(**fields))
        return fields | {"entity_types": types, "entity_counts": [counts[name_key(kind)] for kind in types]}

    def known(self, spec: EntitySpec) -> list[tuple[Target, int]]:
        entities = [{"start": 0, "end": 1, "type": kind} for kind in spec.label_names()]
        targets = ({"text": "a", "words": None, "entities": [entity]} for entity in entities)
        return list(zip(targets, spec.entity_counts or [1] * len(entities), strict=True))

    def encode(self, spec: EntitySpec, targets: Sequence[Target]) -> list[list[int]]:
        """A word has one tag, that of its outer entity. A type that the model lacks is outside any entity."""
        types = {name_key(kind): kind for kind in spec.entity_types or []}
        numbers = {tag: number for number, tag in enumerate(tag_names(spec.entity_types or []))}
        rows = []
        for target in targets:
            spans = Passage.of(target, spec).spans
            starts, ends = [start for start, _ in spans], [end for _, end in spans]
            runs: list[Run] = []
            for entity in outer_entities(target["entities"]):
                first, stop = bisect_right(ends, entity["start"]), bisect_left(starts, entity["end"])
                first = max(first, runs[-1][1] if runs else 0)
                if first < stop and (kind := types.get(name_key(entity["type"]))):
                    runs.append((first, stop, kind))
            rows.append([numbers[tag] for tag in run_tags(runs, len(spans), bioes=True)])
        return rows

    def calibrate(self, predictor: Predictor[EntitySpec, Any], logits: Logits, targets: Sequence[Target]) -> None:
        spec = predictor.spec
        passages: list[Any] = [Passage.of(target, spec) for target in targets]

        def outcomes(temperature: float) -> tuple[np.ndarray, np.ndarray]:
            spec.temperature = temperature
            rows = zip(predictor.decode(passages, logits, EntityOptions()), targets, strict=True)
            given = [verdict for row in rows for verdict in EntityScorer().verdicts(spec, *row) if verdict.given]
            return np.array([each.score for each in given]), np.array([each.right for each in given], bool)

        spec.temperature = fit_temperature(outcomes)

    def draw(
        self, old: Predictor[EntitySpec, Any], spec: EntitySpec, logits: np.ndarray, chance: np.random.Generator
    ) -> list[Target]:
        """The likeliest tags, on words that only hold their places."""
        words = ["a"] * logits.shape[1]
        return [
            {"text": None, "words": words, "entities": tagged_entities(words, prediction["tags"])}
            for prediction in old.decode([words] * len(logits), logits, EntityOptions())
        ]


def _warn_of_cut_words(targets: Sequence[Target], spec: EntitySpec) -> None:
    inexact = []
    for target in (target for target in targets if target["words"] is None):
        edges = set(chain.from_iterable(Passage.of(target, spec).spans))
        inexact += [target["text"][e["start"] : e["end"]] for e in target["entities"] if {e["start"], e["end"]} - edges]
    if inexact:
        log.warning("%d entities, such as %r, cut a word: the model learns the whole word", len(inexact), inexact[0])
