"""Writing and opening model folders."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors import SafetensorError

from headzoo.devices import choose_device
from headzoo.errors import UserError, first_line, write_errors
from headzoo.folders.claiming import STAGING
from headzoo.folders.stored import stored_spec
from headzoo.models.auto import MODEL_CLASSES
from headzoo.models.saving.card import is_card, model_card
from headzoo.models.saving.portable import PortableModel
from headzoo.models.saving.sharing import model_files

log = logging.getLogger(__name__)
CARD = "README.md"
LOAD_ERRORS = (OSError, ValueError, RuntimeError, ImportError, SafetensorError)


def save_with_card(model: PortableModel, folder: Path) -> None:
    model.save_pretrained(folder)
    (folder / CARD).write_text(model_card(model.config), encoding="utf-8")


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


def load_model(name_or_path: str | os.PathLike[str], device: str | torch.device | None = None) -> PortableModel:
    """A trained model from a folder or the Hub, on the device that `choose_device` gives. None of its code is run."""
    device, model_class = choose_device(device), MODEL_CLASSES[stored_spec(name_or_path).model_type]
    try:
        model, report = model_class.from_pretrained(name_or_path, output_loading_info=True)
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    except LOAD_ERRORS as error:
        raise UserError(f"cannot load the model {name_or_path}: {first_line(error)}") from error
    return model.to(device)
