"""Teaching an encoder with fewer layers to give the token states of a model's own. The head is left as it is."""

import copy
import logging
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from headzoo import defaults
from headzoo.data.storage import on_disk
from headzoo.models.base import HeadzooModel
from headzoo.models.encoders.batching import pad_ids, texts_apart
from headzoo.models.encoders.loading import encoder_layers
from headzoo.models.encoders.windows import Windows
from headzoo.models.runtime.lengths import equal_runs, in_chunks
from headzoo.models.runtime.tokenizing import Tokens
from headzoo.models.specs.base import WindowedSpec
from headzoo.training.arguments import OneDeviceArguments
from headzoo.training.trainer import HeadzooTrainer

log = logging.getLogger(__name__)
POOLED_WEIGHT = 5.0  # errors of single tokens mostly cancel in a pooled vector; what is left there changes answers


class Lesson(nn.Module):
    def __init__(self, teacher: HeadzooModel, student: HeadzooModel) -> None:
        super().__init__()
        self.teacher, self.student = teacher, student

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Any:
        real, pool = attention_mask.bool(), self.teacher.poolers[0]
        with torch.no_grad():
            wanted = self.teacher.eval().token_states(input_ids, real, token_type_ids)
        states = self.student.token_states(input_ids, real, token_type_ids)
        of_tokens = (states - wanted).square().mean(2).sum() / real.sum()
        return {"loss": of_tokens + POOLED_WEIGHT * nn.functional.mse_loss(pool(states, real), pool(wanted, real))}


def distill(model: HeadzooModel, inputs: Iterable[Any], layers: int, epochs: float | None) -> HeadzooModel:
    """A model with the same head on a shorter encoder."""
    rows = on_disk(_encoder_rows(model, inputs))
    student = model.requires_grad_(False).with_encoder(_fewer_layers(model.encoder, layers))
    arguments = defaults.distilling_arguments(len(rows), model.config.text_config.hidden_size)
    arguments |= {} if epochs is None else {"num_train_epochs": epochs}
    log.info("Distilling into %d layers, on %d texts or windows", layers, len(rows))
    with tempfile.TemporaryDirectory() as folder:
        on_cpu = not torch.accelerator.is_available()
        args = OneDeviceArguments(folder, use_cpu=on_cpu, save_strategy="no", logging_strategy="epoch", **arguments)
        HeadzooTrainer(Lesson(model, student), args, data_collator=model.collate, train_dataset=rows).train()
    return student.cpu().eval()


def _fewer_layers(encoder: PreTrainedModel, count: int) -> PreTrainedModel:
    """A copy with evenly spread layers, which start far nearer than the lowest would. Its token vectors are frozen."""
    shorter = copy.deepcopy(encoder).requires_grad_(True)
    shorter.get_input_embeddings().requires_grad_(False)
    stack = encoder_layers(shorter)
    kept = torch.linspace(0, len(stack) - 1, count).round().long().tolist()
    layers = [stack[number] for number in kept]
    del stack[:]
    stack.extend(layers)
    shorter.config.num_hidden_layers = count
    if kinds := getattr(shorter.config, "layer_types", None):
        shorter.config.layer_types = [kinds[number] for number in kept]
    return shorter


def _encoder_rows(model: HeadzooModel, inputs: Iterable[Any]) -> Iterator[Tokens]:
    """What the encoder reads at once: an input, one of its windows, a passage, or one text of a pair."""
    for chunk in in_chunks(inputs):
        columns = model.preprocess(chunk)
        if isinstance(model.config, WindowedSpec):
            padded, mask = pad_ids(columns["input_ids"], model.pad_token_id)
            windows = Windows.cut(mask, model.config)
            columns = _unpadded(windows.take(padded, 0), windows.real)
        elif model.config.rows_share_tokens:
            columns = columns.select([rows[0] for rows in equal_runs(columns["input_ids"])])
            del columns["token_type_ids"]
        elif getattr(model.config, "apart", False):
            types, _ = pad_ids(columns["token_type_ids"], 0)
            columns = _unpadded(*texts_apart(*pad_ids(columns["input_ids"], 0), types, 0))
        yield columns


def _unpadded(padded: Tensor, real: Tensor) -> Tokens:
    ids = [row[own].tolist() for row, own in zip(padded, real, strict=True)]
    return Tokens(input_ids=ids, attention_mask=[[1] * len(row) for row in ids])
