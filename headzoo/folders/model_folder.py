"""Writing and opening model folders."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel

from headzoo.data.locks import sole_writer
from headzoo.errors import UserError, first_line, write_errors
from headzoo.folders.checkpoints import numbered_checkpoints
from headzoo.models.config import PredictorConfig
from headzoo.models.predictor import Predictor
from headzoo.models.saving.card import is_card, model_card
from headzoo.models.saving.sharing import model_files
from headzoo.process import is_first_process

log = logging.getLogger(__name__)
CARD = "README.md"
RUN_FILES = ("recipe.yaml", "metrics.json", "report.html")
OCCUPIED = (
    "config.json",
    "*.safetensors",
    "pytorch_model*.bin",
    "tokenizer*.json",
    "model.onnx*",
    "adapter/adapter_*",
    *RUN_FILES,
)
STAGING = ".saving-"
LOAD_ERRORS = (OSError, ValueError, RuntimeError, ImportError, SafetensorError)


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
    cut_off_in_saving = model_files(folder, [f"{STAGING}*"]) and not (folder / "config.json").exists()
    if resume and cut_off_in_saving:
        return
    if found := model_files(folder, OCCUPIED):
        raise UserError(
            f"{folder} already holds {found[0].name}. Choose another --output_dir, or add --overwrite_output_dir."
        )
    if not resume and numbered_checkpoints(folder):
        raise UserError(f"{folder} holds an unfinished run. Add --resume_from_checkpoint, or --overwrite_output_dir.")


def save_with_card(model: Predictor, folder: Path) -> None:
    model.save_pretrained(folder)
    (folder / CARD).write_text(model_card(model), encoding="utf-8")


def own_card(folder: Path) -> str | None:
    text = (folder / CARD).read_text(encoding="utf-8", errors="replace") if (folder / CARD).is_file() else ""
    return text if is_card(text) else None


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder to write a model in. An earlier model stays whole until all of the new one is on disk."""
    with write_errors(folder, Exception):  # the tokenizers library raises nothing more exact
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(dir=folder, prefix=STAGING))
        try:
            yield staging
        except BaseException:
            shutil.rmtree(staging)
            raise
    if (folder / CARD).exists() and own_card(folder) is None:
        log.warning("Leaving %s as it is: it is not a model card of headzoo's", folder / CARD)
        (staging / CARD).unlink()
    # Without its config a folder does not load, so a half-replaced one cannot pass for a model.
    for path in [*model_files(folder), *folder.glob("report.html")]:
        path.unlink()
    for path in sorted(filter(Path.is_file, staging.rglob("*")), key=lambda path: path.name == "config.json"):
        target = folder / path.relative_to(staging)
        target.parent.mkdir(exist_ok=True)
        path.replace(target)
    for path in model_files(folder, [f"{STAGING}*"]):
        shutil.rmtree(path)


def choose_device(name: str | torch.device | None) -> torch.device:
    """The device that is named or, by default, the accelerator if there is one."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name is None:
        return accelerator or torch.device("cpu")
    present = ["cpu"]
    if accelerator:
        numbered = (f"{accelerator.type}:{number}" for number in range(torch.accelerator.device_count()))
        present += [accelerator.type, *numbered]
    if str(name).lower() not in present:
        raise UserError(f"there is no device {name}; this machine and its build of torch have {', '.join(present)}")
    return torch.device(str(name).lower())


def load_model(name_or_path: str | os.PathLike[str], device: str | torch.device | None = None) -> Predictor:
    """A trained model from a folder or the Hub, on the device that `choose_device` gives. None of its code is run."""
    device = choose_device(device)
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
    return model.to(device)
