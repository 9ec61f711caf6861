"""Prediction beside stock models, through each interface. Each system has a process, and they take turns."""

import json
import statistics
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer, pipeline

from benchmarks import stock_predict
from benchmarks.common import DEVICE, ROOT, clock, own_process, peak_memory, read_splits, spread
from benchmarks.peers import stock_model
from benchmarks.stock_predict import SortedBatches
from benchmarks.texts import cut_inputs
from benchmarks.training import scored_rows
from headzoo.data.storage import evenly_spaced
from headzoo.errors import UserError
from headzoo.export.exporting import export
from headzoo.folders.model_folder import load_model
from headzoo.models.encoders.loading import has_native_bf16
from headzoo.settings.options import ExportOptions
from headzoo.splits.loading import Splits
from headzoo.tasks import TASKS

EXPORTS = ("int8", "distilled")
PEERS = ("stock-pipeline", "stock-sorted", "stock-onnx")
COMMANDS = ("stock-script", "command", "int8-command")
PREDICTORS = (*PEERS, "predict", "pipeline", *EXPORTS, *COMMANDS)
STOCK_DTYPE = "bfloat16" if has_native_bf16(DEVICE) else "float32"
BUDGETS = (256, 512, 1024, 2048) if DEVICE.type == "cpu" else (1024, 8192, 32768)
PIPELINE_ROWS = 300  # it reads one row at a time, so its speed on these is its speed on all
LEAST_SECONDS = 0.15  # of a turn


class System:
    """What a process holds between its turns."""

    predict: Callable[[Sequence[Any]], Any]
    in_encoder = 0.0  # seconds


def prepare(options: Namespace, splits: Splits, source: str, work: Path) -> dict[str, float | str]:
    """Write the stock model and the exports. Returns the seconds that each export took, or why it was refused."""
    stock = stock_model(options.encoder, splits)
    # Its head is untrained, which costs nothing in speed, once a tagger no longer finds an entity in every word.
    [*stock.model.parameters()][-1].data[0] = 100
    for part in (stock.model, stock.tokenizer):
        part.save_pretrained(work / "stock")
    if "stock-onnx" in options.predictors:
        stock_predict.write_int8(str(work / "stock"))
    layers = options.layers or max(1, AutoConfig.from_pretrained(source).text_config.num_hidden_layers * 2 // 3)
    files = [str(options.test_file)], [str(options.train_file)]
    exports = {
        "int8": ExportOptions(int8=True),
        "distilled": ExportOptions(True, files[0], layers, files[1], options.distilling_epochs),
    }
    outcomes: dict[str, float | str] = {}
    for name in (name for name in EXPORTS if {name, f"{name}-command"} & set(options.predictors)):
        start = clock()
        try:
            export(source, work / name, exports[name], overwrite=False)
            outcomes[name] = clock() - start
        except UserError as error:
            outcomes[name] = str(error)
    return outcomes


def start(name: str, source: str, work: Path, sample: Sequence[Any]) -> list[str]:
    """Load a system. A peer with batches gets the settings that are fastest on the sample, and they are returned."""
    stock, folder = str(work / "stock"), str(work / name) if name in EXPORTS else source
    if name == "stock-pipeline":
        System.predict = stock_predict.as_it_comes(stock)
    elif name == "pipeline":
        System.predict = pipeline(model=folder)  # type: ignore[call-overload]
    elif name not in PEERS:
        System.predict = _with_timed_encoder(load_model(folder)).predict
    else:
        kinds = ["int8"] if name == "stock-onnx" else ["eager", "sdpa"]
        tried = {}
        for kind in kinds:
            dtype = getattr(torch, STOCK_DTYPE)
            logits = stock_predict.in_onnx(stock) if kind == "int8" else stock_predict.in_torch(stock, dtype, kind)
            for budget in BUDGETS:
                System.predict = SortedBatches(stock, logits, budget)
                tried[kind, str(budget)] = min(take_turn(sample)[0] for _ in range(2)), System.predict
        best = min(tried, key=lambda key: tried[key][0])
        System.predict = tried[best][1]
        return list(best)
    take_turn(sample)
    return []


def _with_timed_encoder(model: Any) -> Any:
    encode, threads = model.token_states, torch.get_num_threads()

    def timed(*args: Any) -> Any:
        begin = clock()
        states = encode(*args)
        System.in_encoder += (clock() - begin) * torch.get_num_threads() / threads  # an export's threads overlap
        return states

    model.token_states = timed
    return model


def take_turn(inputs: Sequence[Any]) -> tuple[float, float]:
    """Seconds for one call, and the share of them outside the encoder. A quick call is repeated, for its median."""
    System.in_encoder = 0
    calls: list[float] = []
    while sum(calls) < LEAST_SECONDS:
        begin = clock()
        System.predict(inputs)
        calls.append(clock() - begin)
    return statistics.median(calls), 1 - System.in_encoder / sum(calls)


def _run_command(name: str, source: str, work: Path, inputs: Sequence[Any], stock_settings: list[str]) -> float:
    """Seconds for a whole process, from a file to JSON Lines."""
    file, rows = work / "inputs.jsonl", [[value] if isinstance(value, str) else value for value in inputs]
    names = ["text", "text_pair"][: len(rows[0])]
    file.write_text("".join(json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in rows), encoding="utf-8")
    words: list[Any] = [ROOT / "run_task.py", "predict", work / "int8" if name == "int8-command" else source]
    words += ["--input_file", file, "--text_columns", *names]
    if name == "stock-script":
        words = ["-m", "benchmarks.stock_predict", work / "stock", file, STOCK_DTYPE, *stock_settings]
    begin = clock()
    printed = subprocess.run([sys.executable, *words], stdout=subprocess.PIPE, check=True, cwd=ROOT).stdout
    assert printed.count(b"\n") == len(inputs)
    return clock() - begin


def answers(folder: str, rows: Any, task_name: str, **options: Any) -> tuple[list[Any], float]:
    """Each row's answer without its score, and the main metric."""
    task, model = TASKS[task_name], AutoModel.from_pretrained(folder, **options).to(DEVICE)
    predictions, targets = model.predict(rows["input"][:]), rows["target"][:]
    verdicts = (task.scorer.verdicts(model.config, *pair) for pair in zip(predictions, targets, strict=True))
    given = [[verdict.given for verdict in row if verdict.given] for row in verdicts]
    places = [[(entity["start"], entity["end"]) for entity in row.get("entities", ())] for row in predictions]
    scores = task.scorer.score(model.config, predictions, targets)
    return list(zip(given, places, strict=True)), scores[task.scorer.main_metric]


def _quality_table(options: Namespace, rows: Any, source: str, work: Path, exports: dict[str, Any]) -> list[Any]:
    table, metric = [], TASKS[options.task].scorer.main_metric
    with own_process() as call:
        exact, score = call(answers, source, rows, options.task, precision="fp32")
        table.append({"model": "in fp32", metric: f"{score:.3f}", "same answers": "", "export, seconds": ""})
        for name, outcome in {"predict": 0, **exports}.items():
            if isinstance(outcome, str):
                table.append(dict.fromkeys(table[0], "") | {"model": name, "export, seconds": f"refused: {outcome}"})
                continue
            given, score = call(answers, str(work / name) if outcome else source, rows, options.task)
            same = statistics.fmean(a == b for a, b in zip(given, exact, strict=True))
            cells = name, f"{score:.3f}", f"{same:.1%}", f"{outcome:.0f}" if outcome else ""
            table.append(dict(zip(table[0], cells, strict=True)))
    return table


def prediction_tables(options: Namespace, source: str, work: Path) -> list[list[dict[str, Any]]]:
    task, splits = TASKS[options.task], read_splits(options.task, options.data_flags)
    rows, tokenizer = scored_rows(splits, options), AutoTokenizer.from_pretrained(options.encoder)
    texts, parts = list(map(task.reader.input_text, rows["input"][:])), getattr(task.spec_class, "texts_per_input", 1)
    with own_process() as call:
        exports = call(prepare, options, splits, source, work)
    names = [name for name in options.predictors if not isinstance(exports.get(name.partition("-")[0]), str)]
    table: list[dict[str, Any]] = []
    with ExitStack() as stack:
        calls = {name: stack.enter_context(own_process()) for name in names if name not in COMMANDS}
        sample = cut_inputs(tokenizer, texts, "mixed", 48, parts)
        settings = {name: call(start, name, source, work, sample) for name, call in calls.items()}
        for length, count in options.cells:
            inputs = cut_inputs(tokenizer, texts, length, count, parts)
            turns: dict[str, list[tuple[float, float]]] = {name: [] for name in names}
            begin = clock()
            for turn, name in product(range(options.repeats), names):
                if turn and name == names[0] and clock() - begin > options.cell_seconds:
                    break
                if name not in COMMANDS:
                    few = name == "stock-pipeline" and count > PIPELINE_ROWS
                    some = [inputs[row] for row in evenly_spaced(count, PIPELINE_ROWS)] if few else inputs
                    seconds, outside = calls[name](take_turn, some)
                    turns[name].append((len(some) / seconds, outside))
                elif length == options.cells[0][0] and not turn:
                    stock = settings.get("stock-sorted", ["sdpa", str(BUDGETS[-2])])
                    turns[name].append((count / _run_command(name, source, work, inputs, stock), 1))
            table += _speed_rows({"texts": length, "rows": count}, {name: own for name, own in turns.items() if own})
        memory = [
            {"system": name, "MiB": f"{call(peak_memory):,.0f}", "tuned to": " ".join(settings[name])}
            for name, call in calls.items()
        ]
    return [table, memory, _quality_table(options, rows, source, work, exports)]


def _speed_rows(cell: dict[str, Any], turns: dict[str, list[tuple[float, float]]]) -> list[dict[str, Any]]:
    """A ratio is the median of those of each turn. A command is compared with the stock script alone."""
    rows = []
    for name, own in turns.items():
        speeds, outside = zip(*own, strict=True)
        row = cell | {"system": name, "rows a second": spread(speeds)}
        for peer in (*PEERS, COMMANDS[0]):
            applies = peer in turns and not name.startswith("stock") and (peer in COMMANDS) == (name in COMMANDS)
            ratios = (speed / other for speed, (other, _) in zip(speeds, turns.get(peer, []), strict=True))
            row[f"x {peer}"] = f"{statistics.median(ratios):.2f}" if applies else ""
        rows.append(row | {"outside the encoder": f"{statistics.median(outside):.0%}" if max(outside) < 1 else ""})
    return rows
