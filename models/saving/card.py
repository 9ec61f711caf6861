"""The model card, made from the config alone."""

import re
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

from ..specs.base import CAVEATS, MIN_WORD_ROWS, ModelSpec

UNKNOWN_ID = "FOLDER_OR_HUB_ID"
TAG = "headzoo"
SHOWN_LABELS = 100
SHOWN_SCORES = 12
TEMPLATE = """\
---
{metadata}
---

# {title}

{summary} Trained with headzoo{base}.

## Use

```python
from transformers import pipeline

predict = pipeline(model="{model_id}", trust_remote_code=True)
print(predict([{example!r}]))
```

That runs the code in this repository, which needs {needs}. With headzoo installed, `import headzoo` first and leave
out `trust_remote_code`. `AutoModel.from_pretrained` loads the model itself, whose `predict` gives the same answers.

## Labels

{labels}

## Scores

{scores}

## Training

{settings}

## Limits and bias

- The scores hold for texts like those it was scored on, not for another language, domain or period.
- It can give only the labels above, and gives an answer even for a text that fits none.
- It repeats the mistakes and biases of its training labels and of any pretrained encoder. They have not been measured
  here. Have a person review decisions about people.

## What it can reveal of its training rows

- It holds no training texts. It does hold the names of the labels and columns, and how common each label was.
- {rare_words}
- Trained weights fit their rows closely. Someone who has a text can often tell whether it was a training row, and
  which label it had. Nothing here is differential privacy.
- With a transformer, it holds a summary of the vectors that the encoder gave its rows: means of five rows or more,
  and their spread. That can show what groups of rows were about.
- A gazetteer or a list of lemmas that it was given is stored as hashes, which can be matched against guessed names.
"""
RARE_WORDS = (
    f"Its weights show which words, or parts of words, stood in {MIN_WORD_ROWS} or more distinct rows, and the labels "
    "that they went with.\n  No rarer word has a weight or an entry that was fitted for it."
)
RARE_WORDS_OF_FORMAT_1 = "Its weights can show the words of a single row, and that row's label."


def model_card(config: ModelSpec) -> str:
    labels, facts = config.label_names(), config.card or {}
    scores = {split: _shown_scores(values) for split, values in facts.get("scores", {}).items()}
    title, data = config.model_type, facts.get("dataset")
    results = [
        EvalResult(config.hub_task, data or "unpublished", data or "Unpublished", name, value, dataset_split=split)
        for split, values in scores.items()
        for name, value in values.items()
    ]
    metadata = ModelCardData(
        model_name=title,
        library_name="transformers",
        pipeline_tag=config.hub_task,
        tags=[TAG, title],
        eval_results=results or None,
        datasets=data and [data],
        base_model=facts.get("base_model"),
        license=facts.get("license"),
        language=facts.get("language"),
    )
    names = dict.fromkeys(name for values in scores.values() for name in values)
    rows = [[name, *(_number(values.get(name)) for values in scores.values())] for name in names]
    more = f"\n\nAnd {len(labels) - SHOWN_LABELS:,} more, in `config.json`." if len(labels) > SHOWN_LABELS else ""
    source = getattr(config, "encoder_source", None) or {}
    return TEMPLATE.format(
        metadata=metadata.to_yaml(),
        title=title,
        summary=config.summary,
        base=f", from {_text(facts['base_model'])}" if facts.get("base_model") else "",
        model_id=UNKNOWN_ID,
        example=config.example,
        needs=" and ".join(filter(None, ["torch", "transformers", source.get("needs")])),
        labels="\n".join(f"- {_text(label)}" for label in labels[:SHOWN_LABELS]) + more,
        rare_words=RARE_WORDS_OF_FORMAT_1 if has_rare_words(config) else RARE_WORDS,
        scores=_table(["metric", *scores], rows),
        settings=_table(["setting", "value"], list(facts.get("settings", {}).items())),
    )


def has_rare_words(config: ModelSpec) -> bool:
    """Whether the model, or one that it went on from, is of format 1, which fitted weights for the rarest words too."""
    return config.format_version == 1 or (config.card or {}).get("has_rare_words", False)


def is_card(text: str) -> bool:
    """Whether a README is one of these cards, perhaps edited."""
    return text.startswith("---") and f"\n- {TAG}\n" in text


def _shown_scores(scores: dict[str, float]) -> dict[str, float]:
    return dict(list(scores.items())[:SHOWN_SCORES]) | {name: scores[name] for name in CAVEATS if name in scores}


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def _table(header: list[str], rows: list[Any]) -> str:
    lines = [header, ["---"] * len(header), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else "None recorded."


def _text(value: Any) -> str:
    """As character references, marks mean nothing to Markdown or HTML."""
    marks = r"[\\`*\[\]<>&|#!~$:@{}]|^[-+=]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|(?<=\d)[.)](?= )"
    return re.sub(marks, lambda mark: f"&#{ord(mark[0])};", " ".join(str(value).split()))
