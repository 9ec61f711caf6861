"""LoRA on the encoder, through peft. The head is no part of it: it trains and is saved as in any other run."""

from pathlib import Path
from typing import Any

from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save_file
from torch import nn
from transformers.pytorch_utils import Conv1D

from headzoo.errors import UserError
from headzoo.folders.model_folder import save_with_card
from headzoo.models.base import HeadzooModel
from headzoo.models.encoders.stored_apart import checksum
from headzoo.models.saving.sharing import ADAPTER_FOLDER, follow_umask


class Adapter:
    """Puts its layers into the model's encoder, which stays the same object, and freezes the rest of that."""

    def __init__(self, model: HeadzooModel, base: str, rank: int, alpha: int | None) -> None:
        layers = [name for name, part in model.encoder.named_modules() if isinstance(part, nn.Linear | Conv1D)]
        if not layers:
            raise UserError("--lora does not apply: the encoder has no linear layers")
        self.model = model
        self.source = {"kind": "adapter", "needs": "peft", "base": base, "checksum": checksum(model.encoder)}
        self.config = LoraConfig(r=rank, lora_alpha=alpha or 2 * rank, target_modules=layers)
        self._adapted: Any = get_peft_model(model.encoder, self.config)

    def merge(self) -> None:
        self.weights = {name: value.cpu().clone() for name, value in get_peft_model_state_dict(self._adapted).items()}
        self._adapted.merge_and_unload()

    def save(self, folder: Path) -> None:
        """The model without its encoder, and peft's own two files."""
        save_with_card(self.model.with_encoder(nn.Module(), self.source), folder)
        self.config.base_model_name_or_path = str(self.source["base"])
        self.config.save_pretrained(str(folder / ADAPTER_FOLDER))
        file = folder / ADAPTER_FOLDER / "adapter_model.safetensors"
        save_file(self.weights, file, {"format": "pt"})
        follow_umask([file])
