"""Keeping an output folder for one run, and never replacing a model unasked."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from headzoo.data.locks import sole_writer
from headzoo.errors import UserError
from headzoo.folders.checkpoints import numbered_checkpoints
from headzoo.process import is_first_process

OCCUPIED = (
    *("config.json", "*.safetensors", "pytorch_model*.bin", "tokenizer*.json", "model.onnx*", "adapter/adapter_*"),
    *("recipe.yaml", "metrics.json", "report.html"),
)
STAGING = ".saving-"


@contextmanager
def claimed(folder: Path, *, overwrite: bool, resume: bool = False) -> Iterator[None]:
    """Keep a folder for this run. Refused if it cannot be written, is in use, or holds what saving would replace."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UserError(f"cannot save to {folder}: {existing} is not a writable folder")
    with sole_writer(folder) if is_first_process() else nullcontext():
        if not overwrite:
            check_unoccupied(folder, resume)
        yield


def check_unoccupied(folder: Path, resume: bool = False) -> None:
    cut_off_in_saving = any(folder.glob(f"{STAGING}*")) and not (folder / "config.json").exists()
    if resume and cut_off_in_saving:
        return
    if found := [path for pattern in OCCUPIED for path in sorted(folder.glob(pattern))]:
        raise UserError(
            f"{folder} already holds {found[0].name}. Choose another --output_dir, or add --overwrite_output_dir."
        )
    if not resume and numbered_checkpoints(folder):
        raise UserError(f"{folder} holds an unfinished run. Add --resume_from_checkpoint, or --overwrite_output_dir.")
