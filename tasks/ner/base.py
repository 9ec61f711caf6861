"""What the tasks of named entities share: reading words and entities, and scoring them."""

import logging
import os
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, TypeVar, cast

import torch
from datasets import Dataset
from torch import Tensor

from headzoo.columns import Columns, cell_list, cell_text, find_columns, usual_columns
from headzoo.errors import UserError
from headzoo.files import file_type
from headzoo.models.config import option
from headzoo.models.entities import EntityConfig, Passage
from headzoo.models.feature_tagger import FeatureTaggerConfig
from headzoo.models.names import distinct_paths, name_key
from headzoo.models.tags import Run, run_tags, tag_names
from headzoo.models.windows import check_length
from headzoo.tables import TABLE_TYPES, Row, Source, Table, joined, open_lines, visible_files
from headzoo.tasks.base import USUAL_TEXT_COLUMNS, Predictions, PredictOptions, Task, Verdict
from headzoo.tasks.baselines import Baseline
from headzoo.tasks.fitting import fit_temperature
from headzoo.tasks.ner.conll import DOCUMENT, conll_block, is_conll, read_conll
from headzoo.tasks.ner.labels import are_spans, span_entities, tagged_entities
from headzoo.tasks.ner.splitting import learn_splitting

log = logging.getLogger(__name__)
ColumnsT = TypeVar("ColumnsT", bound=Columns)
Target = dict[str, Any]  # the input's `text` or `words`, and its `entities`
WORD_COLUMNS = ("tokens", "words")
POS_COLUMNS = ("pos", "pos_tags")
MAX_TYPES = 200


@dataclass
class EntityOptions(PredictOptions):
    tags: bool = option(False, "Add the words of a raw text, and a tag for each.")
    conll: bool = option(False, "Print a word and its tag on each line, in place of JSON.")


class EntityTask(Task[ColumnsT]):
    predict_options = EntityOptions
    main_metric = "f1"
    usual_label_columns = ("ner_tags", "tags", "ner", "entities", "spans", "labels", "label")
    usual_group_columns = (DOCUMENT,)

    def sample_file(self, split: str) -> Path:
        return super().sample_file(split).with_name(f"ner_{split}.conll")

    def open(self, source: Source, name: str, columns: ColumnsT) -> Table:
        path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        if path and path.is_dir() and (files := visible_files(path)) and all(map(_holds_conll, files)):
            return joined([EntityTask.open(self, file, name, columns) for file in files])
        if path and _holds_conll(path):
            text, label = (columns.text_columns or WORD_COLUMNS)[0], (columns.label_columns or ["tags"])[0]
            return read_conll(path, [text, POS_COLUMNS[0], label])
        if path and path.is_file() and file_type(path) not in (*TABLE_TYPES, ".txt"):
            raise UserError(f"{path}: not CoNLL columns, whose lines end in a tag such as O or B-PER, nor a table")
        return super().open(source, name, columns)

    def is_usual(self, column: str) -> bool:
        return super().is_usual(column) or column in WORD_COLUMNS

    def class_counts(self, targets: Sequence[Target]) -> Counter[str]:
        return Counter(name_key(entity["type"]) for target in targets for entity in target["entities"])

    def text_columns(self, table: Table, columns: ColumnsT) -> list[str]:
        """Words and raw text can stand in for each other, so a model takes whichever a file has."""
        asked, usual = columns.text_columns, (*WORD_COLUMNS, *USUAL_TEXT_COLUMNS)
        if asked and len(asked) > 1:
            raise UserError(f"--text_columns takes one column for the {self.name} task")
        if asked and (asked[0] not in usual or usual_columns(table, asked)):
            return find_columns(table, asked, "text_columns")
        words, texts = usual_columns(table, WORD_COLUMNS), usual_columns(table, USUAL_TEXT_COLUMNS)
        has_spans = texts and usual_columns(table, ("entities", "spans")) and not usual_columns(table, ["ner_tags"])
        return words[:1] if words and not has_spans else super().text_columns(table, Columns())  # type: ignore[arg-type]

    def label_columns(self, table: Table, columns: ColumnsT) -> list[str]:
        asked = columns.label_columns or [""]
        swap = asked[0] in self.usual_label_columns and not usual_columns(table, asked)
        return super().label_columns(table, Columns() if swap else columns)  # type: ignore[arg-type]

    def read_input(self, row: Row, columns: ColumnsT) -> dict[str, Any]:
        name = (columns.text_columns or [""])[0]
        if name not in row:
            raise ValueError(f"no key {name!r}")
        cell, labels = row[name], self._label_items(row, columns)
        in_words = name_key(name) in WORD_COLUMNS or not are_spans(labels or [])
        if isinstance(cell, str) and not in_words:
            return {"text": check_length(cell_text(cell)), "words": None}
        items = cell_list(cell)
        if items is None and not in_words:
            return {"text": cell_text(cell), "words": None}
        words = cell_text(cell).split() if items is None else list(map(cell_text, items))
        check_length(" ".join(words))
        return {"text": None, "words": words}

    def _label_items(self, row: Row, columns: ColumnsT) -> list[Any] | None:
        cell = row.get((columns.label_columns or [""])[0])
        items = cell_list(cell)
        return cell_text(cell).split() or None if items is None else items

    def read_target(self, row: Row, columns: ColumnsT) -> Target | None:
        if (items := self._label_items(row, columns)) is None:
            return None
        given = EntityTask.read_input(self, row, columns)
        if given["words"] is None:
            return given | {"entities": span_entities(given["text"], items)}
        if items and are_spans(items):
            raise ValueError("spans count characters, so they need raw text, not words: choose it with --text_columns")
        return given | {"entities": tagged_entities(given["words"], items) if items else []}

    def input_text(self, value: dict[str, Any]) -> str:
        return value["text"] or " ".join(value["words"] or [])

    def strata(self, targets: Sequence[Target]) -> list[str]:
        """A row stands for its rarest type."""
        kinds = [[name_key(entity["type"]) for entity in target["entities"]] for target in targets]
        counts = Counter(chain.from_iterable(kinds))
        return [min(row, key=lambda kind: (counts[kind], kind), default="") for row in kinds]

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

    def open_inputs(self, file: str, columns: ColumnsT) -> Table:
        path = Path(file).expanduser()
        if not path.is_file() or file_type(path) in TABLE_TYPES or _holds_conll(path):
            return self.open(file, file, columns)
        names = [name for name in columns.text_columns or () if name_key(name) not in WORD_COLUMNS]
        return self.open(open_lines(path, self.layout(columns), (names or USUAL_TEXT_COLUMNS)[0]), file, columns)


def _holds_conll(path: Path) -> bool:
    return path.is_file() and file_type(path) not in (".parquet", ".xlsx") and is_conll(path)
