"""The pooling and the prefix that a sentence encoder was trained with, from the files of sentence-transformers."""

import json
import re
from pathlib import Path, PurePosixPath
from typing import Any

from transformers.utils import cached_file

POOLINGS = {"cls": "cls", "mean": "mean", "max": "max", "lasttoken": "last"}
# These were trained with a prefix before every text, and say so only in their cards.
E5 = re.compile(r"(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?")


def own_options(encoder: str) -> dict[str, Any]:
    """The model options that the encoder, a Hub id or a folder, asks for."""
    options = {"pooling": _pooling(encoder), "text_prefix": _prefix(encoder)}
    return {name: value for name, value in options.items() if value}


def _pooling(encoder: str) -> str | None:
    for module in _read(encoder, "modules.json") or []:
        if module["type"].endswith("Pooling"):
            settings = _read(encoder, str(PurePosixPath(module["path"], "config.json"))) or {}
            # Newer files name the mode, and older ones have a switch for each, such as pooling_mode_cls_token.
            switches = [name.split("_")[2] for name, on in settings.items() if "pooling_mode_" in name and on is True]
            mode = settings.get("pooling_mode", switches)
            return next((POOLINGS[name] for name in POOLINGS if name in mode), None)
    return None


def _prefix(encoder: str) -> str | None:
    """A prompt that only a search query gets, as in bge, is not for the texts of a classifier."""
    settings = _read(encoder, "config_sentence_transformers.json") or {}
    prompts = {name.lower(): prompt for name, prompt in (settings.get("prompts") or {}).items()}
    if prefix := prompts.get(str(settings.get("default_prompt_name")).lower()) or prompts.get("classification"):
        return prefix
    if prompts.get("query") and (prompts.get("passage") or prompts.get("document")):
        return prompts["query"]
    return "query: " if E5.fullmatch(Path(encoder).name) else None


def _read(encoder: str, name: str) -> Any:
    """None if there is no such file or, offline, if none was fetched."""
    file = cached_file(
        encoder, name, _raise_exceptions_for_missing_entries=False, _raise_exceptions_for_connection_errors=False
    )
    return None if file is None else json.loads(Path(file).read_bytes())
