"""Writing and opening model folders."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel

from headzoo.errors import UserError, first_line
from headzoo.models.config import PredictorConfig
from headzoo.models.predictor import Predictor

WARMUP_CHECKPOINTS = "checkpoint-head"
NUMBERED_CHECKPOINTS = "checkpoint-[0-9]*"
MODEL_FILES = ("config.json", "*.safetensors", "pytorch_model*.bin", "tokenizer*.json", "recipe.yaml", "metrics.json")
LOAD_ERRORS = (OSError, ValueError, RuntimeError, ImportError, SafetensorError)


def _find(folder: Path, *patterns: str) -> list[Path]:
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


def check_output_dir(folder: Path, *, overwrite: bool, resume: bool) -> None:
    """Refuse, before any training, a folder that cannot be written or that holds something saving would replace."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UserError(f"cannot save to {folder}: {existing} is not a writable folder")
    if overwrite:
        return
    if found := _find(folder, *MODEL_FILES):
        raise UserError(
            f"{folder} already holds {found[0].name}. Choose another --output_dir, or add --overwrite_output_dir."
        )
    if not resume and (found := _find(folder, NUMBERED_CHECKPOINTS)):
        raise UserError(
            f"{folder} holds an unfinished run. Add --resume_from_checkpoint {found[-1]}, or --overwrite_output_dir."
        )


def remove_checkpoints(folder: Path, *, keep_numbered: bool = False) -> None:
    numbered = [] if keep_numbered else _find(folder, NUMBERED_CHECKPOINTS)
    for path in _find(folder, WARMUP_CHECKPOINTS) + numbered:
        shutil.rmtree(path)


def save_folder(model: Predictor, folder: Path, texts: Mapping[str, str]) -> None:
    """Write the model and some text files. An earlier model stays whole until all of the new one is on disk."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".saving-") as staging:
        model.save_pretrained(staging)
        for name, text in texts.items():
            Path(staging, name).write_text(text, encoding="utf-8")
        # Without its config a folder does not load, so a half-replaced one cannot pass for a model.
        (folder / "config.json").unlink(missing_ok=True)
        for path in sorted(Path(staging).iterdir(), key=lambda path: path.name == "config.json"):
            path.replace(folder / path.name)


def load_model(name_or_path: str | os.PathLike[str]) -> Predictor:
    """A trained model from a folder or the Hub, on the accelerator if there is one. No repository's code is run."""
    if Path(name_or_path).is_dir() and not Path(name_or_path, "config.json").exists():
        raise UserError(f"{name_or_path} is not a model folder: it has no config.json")
    try:
        config = AutoConfig.from_pretrained(name_or_path, trust_remote_code=False)
        if not isinstance(config, PredictorConfig):
            raise ValueError(f"it is a {config.model_type} model, not one trained by headzoo")
        model, report = AutoModel.from_pretrained(name_or_path, trust_remote_code=False, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    except LOAD_ERRORS as error:
        raise UserError(f"cannot load the model {name_or_path}: {first_line(error)}") from error
    return model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")
