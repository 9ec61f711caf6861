"""Judging entities."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from headzoo.models.runtime.names import name_key
from headzoo.models.specs.entities import EntitySpec
from headzoo.tasks.ner.annotations import outer_entities
from headzoo.tasks.ner.reader import Target, joined_text
from headzoo.tasks.scorer import Prediction, Scorer, Verdict


class EntityScorer(Scorer[EntitySpec]):
    main_metric = "f1"

    def metrics(self, spec: EntitySpec) -> list[Any]:
        from headzoo.tasks.ner.metrics import EntityScores

        return [EntityScores()]

    def metric_rows(
        self, spec: EntitySpec, predictions: Iterable[Prediction], targets: Iterable[Target]
    ) -> Iterable[Any]:
        spelling = {name_key(kind): kind for kind in spec.entity_types or []}

        def entities(items: Sequence[dict[str, Any]], key: str, target: Target) -> list[dict[str, Any]]:
            text = joined_text(target)
            return [
                {"start": e["start"], "end": e["end"], "type": spelling.setdefault(name_key(e[key]), e[key])}
                | {"words": len(text[e["start"] : e["end"]].split())}
                for e in items
            ]

        rows = zip(predictions, targets, strict=True)
        return ((entities(p["entities"], "entity_group", t), entities(t["entities"], "type", t)) for p, t in rows)

    def verdicts(self, spec: EntitySpec, prediction: Prediction, target: Target) -> list[Verdict]:
        unfound = defaultdict(list)  # the same words may be entities of several types
        for entity in target["entities"]:
            unfound[entity["start"], entity["end"]].append(entity["type"])
        verdicts = []
        for entity in prediction["entities"]:
            given, kinds = entity["entity_group"], unfound[entity["start"], entity["end"]]
            kinds.sort(key=lambda kind: name_key(kind) == name_key(given))
            true = (kinds.pop(),) if kinds else ()
            verdicts.append(Verdict(entity["score"], (given,), true, entity.get("unsure", False)))
        return verdicts + [Verdict(0.0, (), (kind,)) for kinds in unfound.values() for kind in kinds]

    def marked(self, text: str, prediction: Prediction, target: Target) -> list[list[tuple[str, str]]]:
        """A line cannot show entities that overlap, so it has the outer ones."""
        lines = []
        for entities, key in [(outer_entities(target["entities"]), "type"), (prediction["entities"], "entity_group")]:
            cuts = [0, *(place for entity in entities for place in (entity["start"], entity["end"])), len(text)]
            kinds = ["", *(kind for entity in entities for kind in (entity[key], ""))]
            lines.append([(text[a:b], kind) for (a, b), kind in zip(pairwise(cuts), kinds, strict=True)])
        return lines
