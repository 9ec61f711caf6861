"""headzoo with no flags beside its best peer, on many data sets and sizes: wins, losses, error ratio and time."""

import json
import math
import multiprocessing
import os
import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from benchmarks import quality
from benchmarks.common import print_table, read_splits
from benchmarks.sets import SETS
from headzoo.tasks.scorer import is_better_higher

PEERS = ("stock-trainer", "tfidf-linear", "frozen-linear")
STOCK_RATES = (1e-4, 3e-4)
Record = Mapping[str, Any]


class Job(NamedTuple):
    data: str
    rows: int
    system: str  # a peer, or `headzoo` and any flags


def run(job: Job, root: Path) -> Record:
    data = SETS[job.data]
    options = Namespace(task=data.task, encoder=None, metrics=None, stock_rates=STOCK_RATES, stock_epochs=None)
    vars(options).update(data.files(root), data_flags=[*data.flags, f"--max_train_samples={job.rows}"])
    splits = read_splits(data.task, quality.data_flags(options))
    if job.system in PEERS:
        options.encoder = quality.small_encoder(options)
    start, metric = time.perf_counter(), splits.task.scorer.main_metric
    result = quality.run_system(job.system, options)
    scores = {"metric": metric, "validation": result.validation[metric], "test": result.test[metric]}
    seconds = (time.perf_counter() - start) / (len(STOCK_RATES) if job.system == "stock-trainer" else 1)
    return job._asdict() | scores | {"test_rows": len(splits.test or ()), "seconds": seconds, "how": result.settings}


def error_of(record: Record) -> float:
    return 1 - record["test"] if is_better_higher(record["metric"]) else record["test"]


def standard_error(record: Record) -> float:
    """Rough: that of a share of the test rows or, for a squared error, that of normal errors."""
    error, rows = error_of(record), record["test_rows"]
    return math.sqrt(error * (1 - error) / rows) if is_better_higher(record["metric"]) else error * math.sqrt(2 / rows)


def comparison(ours: Record, peers: Sequence[Record]) -> dict[str, Any]:
    """Against the peer that is best on the test rows, which favours the peers."""
    best = min(peers, key=error_of)
    lead = (error_of(best) - error_of(ours)) / max(standard_error(best), 1e-9)
    return {
        **{name: ours[name] for name in ("data", "rows", "metric")},
        "headzoo": ours["test"],
        "best peer": best["test"],
        "which": best["system"],
        "verdict": "win" if lead > 1 else "loss" if lead < -1 else "tie",
        "error ratio": max(error_of(ours), 1e-9) / max(error_of(best), 1e-9),
        "seconds": round(ours["seconds"]),
        "its seconds": round(best["seconds"]),
    }


def parse() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path, help="Laid out as in benchmarks/sets.py.")
    parser.add_argument("--sets", nargs="+", choices=[*SETS, "develop", "check"], default=list(SETS))
    parser.add_argument("--sizes", nargs="+", default=["200", "2000", "whole"])
    parser.add_argument("--flags", default="", help="For headzoo, as in --flags='--time_limit 5m'.")
    parser.add_argument("--results", type=Path, default=Path("outputs/suite.jsonl"), help="Kept between runs.")
    parser.add_argument("--again", action="store_true", help="Repeat headzoo's runs, as after a change of its code.")
    parser.add_argument("--jobs", type=int, default=2, help="Runs at a time, with one thread each.")
    return parser.parse_args()


def main() -> None:
    options = parse()
    ours, cells = f"headzoo {options.flags}".strip(), {}
    for name, data in SETS.items():
        for size in options.sizes if {name, data.half} & set(options.sets) else ():
            rows = data.rows if size == "whole" else min(int(size), data.rows)
            peers = PEERS[:1] if data.task == "ner" else PEERS
            cells[name, rows] = [Job(name, rows, system) for system in (ours, *peers)]
    options.results.parent.mkdir(parents=True, exist_ok=True)
    options.results.touch()
    kept = map(json.loads, options.results.read_text().splitlines())
    records = {Job(each["data"], each["rows"], each["system"]): each for each in kept}
    due = [
        job for jobs in cells.values() for job in jobs if job not in records or (options.again and job.system == ours)
    ]

    os.environ |= {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        futures = {pool.submit(run, job, options.data_folder): job for job in due}
        for future in as_completed(futures):
            if error := future.exception():
                print(f"{futures[future]} failed: {error!r}", file=sys.stderr)
                continue
            records[futures[future]] = future.result()
            with options.results.open("a") as file:
                print(json.dumps(future.result()), file=file)
    if missing := [job for jobs in cells.values() for job in jobs if job not in records]:
        sys.exit(f"{len(missing)} runs failed. The others are kept in {options.results}.")

    table = [comparison(records[own], [records[peer] for peer in peers]) for own, *peers in cells.values()]
    print_table(table)
    verdicts, ratio = Counter(row["verdict"] for row in table), geometric_mean(row["error ratio"] for row in table)
    print(f"\nWins {verdicts['win']}, ties {verdicts['tie']}, losses {verdicts['loss']}; mean error ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
