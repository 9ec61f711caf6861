"""How time and memory grow with the labels, the length of a document, and the rows. The texts are random words."""

import json
import random
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModel, AutoTokenizer

import headzoo
from benchmarks.common import own_process, peak_memory, print_table
from headzoo import cli
from headzoo.defaults import ENGLISH_ENCODER
from headzoo.models.retrieval import RetrievalModel

ENCODER = ENGLISH_ENCODER
WORDS = sorted(word for word in AutoTokenizer.from_pretrained(ENCODER).vocab if word.isascii() and word.isalpha())
CHANCE = random.Random(0)


def text(tokens: int) -> str:
    return " ".join(CHANCE.choices(WORDS, k=tokens))


def write_rows(file: Path, count: int, tokens: int, labels: list[str]) -> Path:
    with file.open("w") as stream:
        stream.write("text,label\n")
        stream.writelines(f"{text(tokens)},{CHANCE.choice(labels)}\n" for _ in range(count))
    return file


def labels(size: int, folder: Path) -> dict[str, Any]:
    """One epoch of fine-tuning `retrieval` on 480 rows of 500 tokens, with a tree of two levels."""
    side = round(size**0.5)
    paths = [f"{top} > {text(2)}" for top in (text(2) for _ in range(side)) for _ in range(side - 1)]
    (tree := folder / "tree.txt").write_text("\n".join(paths))
    options: Any = {"num_train_epochs": 1, "head_warmup_epochs": 0, "validation_fraction": 0, "save_strategy": "no"}
    rows = write_rows(folder / "rows.csv", 480, 500, paths)
    headzoo.train("retrieval", rows, taxonomy_file=tree, output_dir=folder, **options)
    summary = json.loads((folder / "metrics.json").read_text())["history"]["fine_tuning"][-1]
    return {"rows a second": summary["train_samples_per_second"]}


def document(size: int, folder: Path) -> dict[str, Any]:
    """`predict` on one text of this many tokens."""
    model, long = RetrievalModel.from_encoder(ENCODER, paths=[[text(2)] for _ in range(100)]), text(size)
    model.predict(text(1000))
    start = time.perf_counter()
    model.predict(long)
    return {"seconds": f"{time.perf_counter() - start:.1f}"}


def rows(size: int, folder: Path) -> dict[str, Any]:
    """The commands on a file of this many rows, with an encoder of one narrow layer."""
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    AutoModel.from_config(AutoConfig.from_pretrained(ENCODER, **sizes)).save_pretrained(folder / "tiny")
    AutoTokenizer.from_pretrained(ENCODER).save_pretrained(folder / "tiny")
    headzoo.train("hierarchy", model_name_or_path=folder / "tiny", freeze_encoder=True, max_steps=1, output_dir=folder)
    file, result = write_rows(folder / "rows.csv", size, 8, ["Billing", "Delivery > Delays"]), {}
    for command, flags in [("predict", ["--input_file"]), ("evaluate", ["--label_columns=label", "--test_file"])]:
        start = time.perf_counter()
        with (folder / "printed").open("w") as printed, redirect_stdout(printed):
            assert cli.main([command, str(folder), *flags, str(file)]) == 0
        result[f"{command}, seconds"] = f"{time.perf_counter() - start:.1f}"
    return result


MEASURES: dict[str, tuple[Callable[[int, Path], dict[str, Any]], list[int]]] = {
    "labels": (labels, [100, 10_000]),
    "tokens": (document, [25_000, 100_000, 200_000]),
    "rows": (rows, [10_000, 1_000_000]),
}


def measured(name: str, size: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        return {name: f"{size:,}"} | MEASURES[name][0](size, Path(folder)) | {"peak memory, MiB": round(peak_memory())}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=MEASURES)
    name, table = parser.parse_args().measure, []
    for size in MEASURES[name][1]:
        with own_process() as call:
            table.append(call(measured, name, size))
    print_table(table)


if __name__ == "__main__":
    main()
