"""Run by test_devices.py, in a process of its own: trains, reloads and predicts on a GPU, real or else simulated."""

import gc
import json
import sys
import traceback
from pathlib import Path

import simulated_device
import torch

if not torch.accelerator.is_available():
    simulated_device.install()
torch.set_num_threads(1)

from tiny import inputs_of

import headzoo
from headzoo.folders.model_folder import load_model
from headzoo.models.encoders.attention import Packing, flat_attention

DEVICE = torch.accelerator.current_accelerator()


def train_and_predict(task, options, asked, test_file):
    gc.freeze()  # each run of a Trainer collects garbage
    trained = headzoo.train(task, **options)
    loaded = load_model(options["output_dir"])
    return {
        "devices": [trained.device.type, loaded.device.type, load_model(options["output_dir"], "cpu").device.type],
        "trained": trained.predict(inputs_of(task), **asked),
        "loaded": loaded.predict(inputs_of(task), **asked),
        "scores": headzoo.evaluate(loaded, test_file),
    }


def attend_over_many_rows(rows=6000, heads=12):
    """With one token a row, attention gives back its value."""
    packing = Packing.from_lengths(torch.ones(rows, dtype=torch.long, device=DEVICE), 1, heads)
    values = torch.randn(1, heads, rows + 1, 8, device=DEVICE)
    output, _ = flat_attention(None, values, values, values, None, scaling=1.0, packing=packing)
    return (output - values.transpose(1, 2)).abs().max().item()


def outcome(function, *args):
    try:
        return function(*args)
    except Exception:
        return {"error": traceback.format_exc()}


if __name__ == "__main__":
    results = {name: outcome(train_and_predict, *job) for name, job in json.loads(sys.argv[1]).items()}
    results |= {"device": DEVICE.type, "attention error": outcome(attend_over_many_rows)}
    Path(sys.argv[2]).write_text(json.dumps(results))
