"""What the tasks of named entities share: their labels, and judging and calibrating their answers."""

import logging
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, cast

import torch
from datasets import Dataset
from torch import Tensor

from headzoo.models.config import option
from headzoo.models.families.entities import EntityConfig, Passage
from headzoo.models.feature_tagger import FeatureTaggerConfig
from headzoo.models.runtime.names import distinct_paths, name_key
from headzoo.models.runtime.tags import Run, run_tags, tag_names
from headzoo.tasks.base import ColumnsT, Predictions, PredictOptions, Verdict, rarest_labels
from headzoo.tasks.baselines import Baseline
from headzoo.tasks.fitting import fit_temperature
from headzoo.tasks.ner.conll import conll_block
from headzoo.tasks.ner.reading import EntityReader, Target
from headzoo.tasks.ner.splitting import learn_splitting

log = logging.getLogger(__name__)
MAX_TYPES = 200


@dataclass
class EntityOptions(PredictOptions):
    tags: bool = option(False, "Add the words of a raw text, and a tag for each.")
    conll: bool = option(False, "Print a word and its tag on each line, in place of JSON.")


class EntityTask(EntityReader[ColumnsT]):
    predict_options = EntityOptions
    main_metric = "f1"

    def class_counts(self, targets: Sequence[Target]) -> Counter[str]:
        return Counter(name_key(entity["type"]) for target in targets for entity in target["entities"])

    def strata(self, targets: Sequence[Target]) -> list[str]:
        return rarest_labels([[name_key(entity["type"]) for entity in target["entities"]] for target in targets], "")

    def label_space(self, targets: Sequence[Target], columns: ColumnsT) -> dict[str, Any]:
        types = [kind for [kind] in distinct_paths([e["type"]] for target in targets for e in target["entities"])]
        if not 0 < len(types) <= MAX_TYPES:
            raise ValueError(f"the training rows have {len(types)} types of entity; a model takes 1 to {MAX_TYPES}")
        space = learn_splitting([t["words"] for t in targets if t["words"] is not None])
        space["entity_types"] = types
        config, inexact = EntityConfig(**space), []
        for target in (target for target in targets if target["words"] is None):
            edges = set(chain.from_iterable(Passage.of(target, config).spans))
            inexact += [
                target["text"][e["start"] : e["end"]] for e in target["entities"] if {e["start"], e["end"]} - edges
            ]
        if inexact:
            log.warning(
                "%d entities, such as %r, cut a word: the model learns the whole word", len(inexact), inexact[0]
            )
        return space

    def known_targets(self, config: EntityConfig) -> list[Target]:
        entities = ({"start": 0, "end": 1, "type": kind} for kind in config.entity_types or [])
        return [{"text": "a", "words": None, "entities": [entity]} for entity in entities]

    def encode_targets(self, config: EntityConfig, targets: Sequence[Target]) -> list[list[int]]:
        """A type that the model lacks is outside any entity."""
        types = {name_key(kind): kind for kind in config.entity_types or []}
        numbers = {tag: number for number, tag in enumerate(tag_names(config.entity_types or []))}
        rows = []
        for target in targets:
            spans = Passage.of(target, config).spans
            starts, ends = [start for start, _ in spans], [end for _, end in spans]
            runs: list[Run] = []
            for entity in target["entities"]:
                first, stop = bisect_right(ends, entity["start"]), bisect_left(starts, entity["end"])
                first = max(first, runs[-1][1] if runs else 0)
                if first < stop and (kind := types.get(name_key(entity["type"]))):
                    runs.append((first, stop, kind))
            rows.append([numbers[tag] for tag in run_tags(runs, len(spans), bioes=True)])
        return rows

    def metrics(self, config: EntityConfig) -> list[Any]:
        from headzoo.tasks.ner.metrics import EntityScores

        return [EntityScores()]

    def metric_rows(
        self, config: EntityConfig, predictions: Iterable[dict[str, Any]], targets: Iterable[Target]
    ) -> Iterable[Any]:
        spelling = {name_key(kind): kind for kind in config.entity_types or []}

        def entities(items: Sequence[dict[str, Any]], key: str, target: Target) -> list[dict[str, Any]]:
            text = self.input_text(target)
            return [
                {"start": e["start"], "end": e["end"], "type": spelling.setdefault(name_key(e[key]), e[key])}
                | {"words": len(text[e["start"] : e["end"]].split())}
                for e in items
            ]

        rows = zip(predictions, targets, strict=True)
        return ((entities(p["entities"], "entity_group", t), entities(t["entities"], "type", t)) for p, t in rows)

    def calibrate(self, config: EntityConfig, predict: Callable[[], list[dict[str, Any]]], rows: Dataset) -> None:
        """`predict` answers for the rows, at the config's temperature."""
        targets = rows["target"][:]

        def outcomes(temperature: float) -> tuple[Tensor, Tensor]:
            config.temperature = temperature
            given = [
                v for pair in zip(predict(), targets, strict=True) for v in self.verdicts(config, *pair) if v.given
            ]
            return torch.tensor([v.score for v in given]), torch.tensor([v.right for v in given], dtype=torch.bool)

        config.temperature = fit_temperature(outcomes)

    def verdicts(self, config: EntityConfig, prediction: dict[str, Any], target: Target) -> list[Verdict]:
        true = {(entity["start"], entity["end"]): (entity["type"],) for entity in target["entities"]}
        given = [
            Verdict(e["score"], (e["entity_group"],), true.pop((e["start"], e["end"]), ()), e.get("unsure", False))
            for e in prediction["entities"]
        ]
        return given + [Verdict(0.0, (), kind) for kind in true.values()]

    def marked(self, value: Any, prediction: dict[str, Any], target: Target) -> list[list[tuple[str, str]]]:
        text, lines = self.input_text(value), []
        for entities, key in [(target["entities"], "type"), (prediction["entities"], "entity_group")]:
            cuts = [0, *(place for entity in entities for place in (entity["start"], entity["end"])), len(text)]
            kinds = ["", *(kind for entity in entities for kind in (entity[key], ""))]
            lines.append([(text[a:b], kind) for (a, b), kind in zip(pairwise(cuts), kinds, strict=True)])
        return lines

    def baselines(self, config: EntityConfig, train: Dataset, validation: Dataset | None) -> dict[str, Baseline]:
        from headzoo.tasks.ner.features import FeatureColumns, FeatureTask  # it builds on this module

        def tagger() -> Any:
            space = self.label_space(train["target"][:], cast(Any, None))
            return FeatureTask().fit(FeatureTaggerConfig(**space), train, None, FeatureColumns(), 0).predict

        return {"no entities": lambda: lambda inputs: [{"entities": []} for _ in inputs], "feature tagger": tagger}

    def predict_inputs(self, model: Any, inputs: Any, conll: bool = False, **options: Any) -> Predictions:
        if not conll:
            return super().predict_inputs(model, inputs, **options)
        return (conll_block(row["words"], row["tags"]) for row in model.iter_predictions(inputs, tags=True))
