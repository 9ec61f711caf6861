"""Training rows a second and peak memory, beside the stock Trainer: the same rows, encoder and batch size."""

import json
import statistics
import subprocess
import sys
import tempfile
from argparse import SUPPRESS, Namespace
from pathlib import Path
from typing import Any

from transformers import AutoConfig

from benchmarks.common import as_flags, data_parser, encoder_of, peak_memory, print_table, read_splits
from benchmarks.peers import stock_model
from headzoo import cli
from headzoo.models.config import HeadzooConfig
from headzoo.models.encoder import set_dropout
from headzoo.options import train_parser
from headzoo.tasks import TASKS

# The first reads every token and trains every weight, as the peers do, and is the one they are compared with.
OURS = {"headzoo, every token and weight": {"token_dropout": 0, "freeze_embeddings": False}, "headzoo, defaults": {}}
PEERS = {"stock, eager attention": "eager", "stock, SDPA": "sdpa"}
SAME_DROPOUT = "stock, eager, with our dropout"


def one_epoch(name: str, options: Namespace, folder: str) -> float:
    """Rows a second over one epoch, by the Trainer's own clock."""
    rows = {"train_file": options.train_file, "max_train_samples": options.rows, "validation_fraction": 0}
    if name in OURS:
        known = train_parser(TASKS[options.task]).names
        flags = rows | {flag: value for flag, value in OURS[name].items() if flag in known}
        flags |= {"model_name_or_path": options.encoder, "output_dir": folder, "head_warmup_epochs": 0}
        flags |= {"num_train_epochs": 1, "per_device_train_batch_size": 32, "save_strategy": "no", "report": False}
        assert cli.main(["train", options.task, *as_flags(flags)]) == 0
        summary = json.loads(Path(folder, "metrics.json").read_text())["history"]["fine_tuning"][-1]
    else:
        config = AutoConfig.from_pretrained(encoder_of(options))
        before = config.to_dict()
        if name == SAME_DROPOUT:
            set_dropout(config, HeadzooConfig.hidden_dropout, HeadzooConfig.attention_dropout)
        changed = {key: value for key, value in config.to_dict().items() if value != before[key]}
        splits, attention = read_splits(options.task, as_flags(rows)), PEERS.get(name, "eager")
        stock = stock_model(encoder_of(options), options.task, splits, attn_implementation=attention, **changed)
        summary = stock.trainer(folder, num_train_epochs=1).train().metrics
    return summary["train_samples_per_second"]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--rows", type=int, default=6400, help="With fewer, the peer groups lengths less well.")
    parser.add_argument("--repeats", type=int, default=3)
    names = [*OURS, *PEERS, SAME_DROPOUT]
    parser.add_argument("--systems", nargs="+", choices=names, default=names)
    parser.add_argument("--only", help=SUPPRESS)
    options = parser.parse_args()
    if options.only:
        with tempfile.TemporaryDirectory() as folder:
            speed = one_epoch(options.only, options, folder)
        print(json.dumps({"speed": speed, "peak": peak_memory()}))
        return

    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in options.systems}
    for _ in range(options.repeats):  # in turn, so that a slow spell of the machine falls on all
        for name, results in runs.items():
            command = [sys.executable, "-m", "benchmarks.throughput", *sys.argv[1:], "--only", name]
            output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
            results.append(json.loads(output.splitlines()[-1]))
    speeds = {name: sorted(result["speed"] for result in results) for name, results in runs.items()}
    ours = statistics.median(speeds[options.systems[0]])
    print_table(
        [
            {
                "trainer": name,
                "rows a second (range)": f"{statistics.median(speed):.1f} ({speed[0]:.1f}-{speed[-1]:.1f})",
                "first row / this row": f"{ours / statistics.median(speed):.2f}x",
                "peak memory, MiB": f"{max(result['peak'] for result in runs[name]):.0f}",
            }
            for name, speed in speeds.items()
        ]
    )


if __name__ == "__main__":
    main()
