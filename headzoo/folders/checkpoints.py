"""The Trainer's checkpoints in an output folder: which to go on from, and removing them."""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

from headzoo.errors import UserError

log = logging.getLogger(__name__)
WARMUP_CHECKPOINTS, TEACHER_CHECKPOINTS = "checkpoint-head", "checkpoint-teacher"


def numbered_checkpoints(folder: Path) -> list[Path]:
    """The latest first."""
    found = (path for path in folder.glob("checkpoint-*") if path.name.partition("-")[2].isdecimal())
    return sorted(found, key=lambda path: -int(path.name.partition("-")[2]))


def remove_checkpoints(folder: Path, *, keep_numbered: bool = False) -> None:
    for path in [
        *folder.glob(WARMUP_CHECKPOINTS),
        *folder.glob(TEACHER_CHECKPOINTS),
        *([] if keep_numbered else numbered_checkpoints(folder)),
    ]:
        (path / "trainer_state.json").unlink(missing_ok=True)  # first, so that what is left is never taken for whole
        shutil.rmtree(path)


def checkpoint_to_resume(asked: str, folder: Path) -> str | None:
    """None if the run was cut off before its first checkpoint."""
    if asked.lower() not in ("latest", "true") and Path(asked).resolve() != folder.resolve():
        if _state(Path(asked)) is None:
            raise UserError(f"{asked} is not a whole checkpoint. With no value, the flag finds the latest one.")
        candidates = [Path(asked)]
    else:
        candidates = numbered_checkpoints(folder)
    for path in candidates:
        if state := _state(path):
            # A resumed Trainer would run on past an early stop. From the best checkpoint it reaches that stop again.
            stopped = state["stateful_callbacks"]["TrainerControl"]["args"]["should_training_stop"]
            if stopped and state["global_step"] < state["max_steps"] and state["best_model_checkpoint"]:
                path = Path(state["best_model_checkpoint"])
            log.info("Going on from %s", path)
            return str(path)
    log.warning("%s has no whole checkpoint: starting from the beginning", folder)
    return None


def _state(checkpoint: Path) -> dict[str, Any] | None:
    """The Trainer writes its state last, but may have been cut off in that, or in deleting the checkpoint."""
    needed = ("model*.safetensors", "optimizer.pt", "scheduler.pt", "rng_state*.pth")
    try:
        state = json.loads((checkpoint / "trainer_state.json").read_bytes())
    except (OSError, ValueError):
        return None
    return state if all(any(checkpoint.glob(name)) for name in needed) else None
