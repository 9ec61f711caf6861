"""One self-contained page on how good a model is and where it fails, and a table for the terminal."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from headzoo.evaluation.scorecard import Example, Scorecard
from headzoo.models.runtime.names import LabelPath, with_ancestors
from headzoo.models.specs.base import CAVEATS

MOST_SCORES = 10
MOST_CLASSES = 2000
MOST_CONFUSIONS = 15
SHOWN_CHARACTERS = 600


def headline(scores: Mapping[str, float]) -> list[str]:
    """The metrics that are about all rows: those of a class come after them, in any number."""
    names = [
        name
        for name in scores
        if name not in ("ece", "rows", *CAVEATS) and not name.startswith(("precision_", "recall_", "f1_", "support"))
    ]
    return [*names[:MOST_SCORES], *(name for name in ("ece", *CAVEATS) if name in scores)]


def text_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Markdown, padded to be read as it is."""
    cells = [list(rows[0]), *([f"{v:.3f}" if isinstance(v, float) else str(v) for v in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in cells)


def score_rows(splits: Mapping[str, Scorecard]) -> list[dict[str, Any]]:
    first, *_ = splits.values()
    caveats = {name: 0 for each in splits.values() for name in CAVEATS if name in each.scores}
    names = headline(first.scores | caveats)
    return [{"metric": name} | {split: each.scores.get(name, "") for split, each in splits.items()} for name in names]


def is_report(path: Path) -> bool:
    return path.is_file() and b"<title>headzoo report" in path.read_bytes()[:1000]


def report_page(splits: Mapping[str, Scorecard], history: Mapping[str, Any]) -> str:
    """The details are of the last split."""
    import jinja2  # these are slow to import

    from headzoo.evaluation import plots
    from headzoo.tasks.metrics import class_totals, precision_recall_f1

    *_, (split, scorecard) = splits.items()
    right, given, true = class_totals(scorecard.confusions)

    def name(key: LabelPath) -> str:
        return " > ".join(scorecard.spellings[key]) or "(none)"

    labels = sorted((true | given).keys() - {()}, key=lambda key: (right[key] - true[key], key))
    classes = [
        {"name": name(key), "rows": true[key], "missed": true[key] - right[key]}
        | precision_recall_f1(right[key], given[key], true[key])
        for key in labels
    ]
    mistakes = [(name(a), name(b), count) for (a, b), count in scorecard.confusions.most_common() if a != b]
    commonest = max((key for key in true if key), key=true.__getitem__, default=None)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).render(
        task=scorecard.task.name,
        split=split,
        rows=scorecard.rows,
        scores=score_rows(splits),
        scorecards=splits,
        baseline=commonest and (name(commonest), true[commonest] / (true.total() - true[()])),
        curves={stage: plots.curves(entries, scorecard.task.scorer) for stage, entries in history.items()},
        reliability=plots.reliability(scorecard.bins),
        classes=classes[:MOST_CLASSES],
        more_classes=max(0, len(classes) - MOST_CLASSES),
        confusions=mistakes[:MOST_CONFUSIONS],
        tree=_tree(scorecard) if any(len(key) > 1 for key in true) else [],
        examples={
            kind: [_shown(scorecard, e) for e in sorted(kept)[::-1]] for kind, kept in scorecard.examples.items()
        },
    )


def _tree(scorecard: Scorecard) -> list[dict[str, Any]]:
    """Each node has the rows below it, and the share of them whose answer is below it too."""
    nodes: dict[LabelPath, dict[str, Any]] = defaultdict(lambda: {"rows": 0, "right": 0, "children": []})
    for (true, given), count in sorted(scorecard.confusions.items()):
        for key in with_ancestors([true]):
            if key not in nodes:
                nodes[key]["name"] = scorecard.spellings[true][len(key) - 1]
                nodes[key[:-1]]["children"].append(nodes[key])
            nodes[key]["rows"] += count
            nodes[key]["right"] += count * (given[: len(key)] == key)
    return nodes[()]["children"]


def _shown(scorecard: Scorecard, example: Example) -> dict[str, Any]:
    lines, whole = [], scorecard.task.reader.input_text(example.row["input"])
    for pieces in scorecard.task.scorer.marked(whole, example.prediction, example.row["target"]):
        room, line = SHOWN_CHARACTERS, []
        for text, label in pieces:
            if room >= 0:
                line.append((text[:room] + "…" * (len(text) > room), label))
            room -= len(text)
        lines.append(line)
    true, given = (" > ".join(label) or "(none)" for label in (example.verdict.true, example.verdict.given))
    return {"row": example.row["row"] + 1, "lines": lines, "true": true, "given": given, "score": example.verdict.score}
