"""Exporting a model's encoder to ONNX. Tokenizing, the head and decoding stay as they are, so they cannot drift."""

import copy
import logging
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel

from headzoo.errors import UserError, first_line
from headzoo.folders import check_output_dir, load_model, replacing, save_with_card
from headzoo.models.base import HeadzooModel
from headzoo.models.detached import OnnxEncoder
from headzoo.models.encoder import encoder_arguments
from headzoo.models.sharing import ONNX_FILE
from headzoo.models.word_gru import is_word_gru
from headzoo.rows import read_labelled
from headzoo.tasks import task_of

log = logging.getLogger(__name__)
CHECKED_ROWS = 500
# The distance between the two models' features, as a share of how far the source's are from their mean.
MAX_ERROR = {"fp32": 0.005, "int8": 0.4}
MAX_SCORE_LOSS = 0.03  # as a share of the source's main metric


class States(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        return self.encoder(input_ids=input_ids, attention_mask=attention_mask, **types)[0]


def export(name: str, folder: Path, int8: bool, test_file: list[str] | None, overwrite: bool) -> dict[str, Any]:
    """Returns how well the export agrees with its source. One that does not is never saved."""
    if Path(name).resolve() == folder.resolve():
        raise UserError("an export cannot be trained or exported again, so it may not replace its source")
    check_output_dir(folder, overwrite=overwrite)
    model = load_model(name).cpu()
    if (
        not isinstance(model, HeadzooModel)
        or not isinstance(model.encoder, PreTrainedModel)
        or is_word_gru(model.encoder.config)
    ):
        raise UserError(f"{name} has no transformer to export")
    model.config.precision = "fp32"
    task, kind = task_of(model), "int8" if int8 else "fp32"
    columns = task.columns_class(**(model.config.columns or {}) if test_file else {})
    rows = read_labelled(task, task.open_all(test_file or task.sample_file("train"), "the rows", columns), columns)
    rows = rows.select(range(0, len(rows), len(rows) // CHECKED_ROWS + 1))
    inputs, targets = rows["input"][:], rows["target"][:]

    def observe() -> tuple[Tensor, float]:
        features = torch.cat([row.view(-1, row.shape[-1]) for row in model.features(inputs)])
        return features, task.score(model.config, model.predict(inputs), targets)[task.main_metric] if test_file else 0

    expected, before = observe()
    with tempfile.TemporaryDirectory() as scratch:
        file = _write_graph(model, Path(scratch), int8)
        model.encoder = OnnxEncoder(model.config.text_config, str(file))
        found, after = observe()
        error = ((found - expected).norm() / (expected - expected.mean(0)).norm().clamp(min=1e-3)).item()
        advice = " Export it without --int8." if int8 else ""
        if not error <= MAX_ERROR[kind]:
            raise UserError(
                f"the export's features are off by {error:.1%}, and the limit is {MAX_ERROR[kind]:.1%}.{advice}"
            )
        if task.merit({task.main_metric: before - after}) > MAX_SCORE_LOSS * before:
            raise UserError(f"the export's {task.main_metric} is {after:.3f}, and its source's {before:.3f}.{advice}")
        model.config.encoder_source = {"kind": "onnx", "needs": "onnxruntime", "precision": kind}
        facts = model.config.card or {}
        scores = {} if int8 else facts.get("scores", {})
        model.config.card = facts | {
            "scores": scores,
            "settings": facts.get("settings", {}) | {"export": f"ONNX {kind}"},
        }
        with replacing(folder) as staging:
            save_with_card(model, staging)
    compared = {f"source_{task.main_metric}": before, task.main_metric: after} if test_file else {}
    return {"precision": kind, "rows": len(rows), "feature_error": error, **compared}


def _write_graph(model: HeadzooModel, folder: Path, int8: bool) -> Path:
    try:
        import onnxscript  # noqa: F401
        from onnxruntime.quantization import QuantType, quantize_dynamic
    except ImportError as error:
        raise UserError("export needs the onnx extra: pip install 'headzoo[onnx]'") from error

    config = copy.deepcopy(model.config.text_config)
    encoder = AutoModel.from_config(config, **encoder_arguments(config) | {"attn_implementation": "eager"})
    encoder.load_state_dict(model.encoder.state_dict())
    names = ["input_ids", "attention_mask", *(["token_type_ids"] if getattr(config, "type_vocab_size", 0) > 1 else [])]
    example = tuple(torch.ones(3, min(17, model.token_limit), dtype=torch.long) for _ in names)
    file = folder / "fp32.onnx"
    logging.disable(logging.WARNING)  # the exporter and the quantizer warn of much that does not apply
    try:
        with warnings.catch_warnings(action="ignore"):
            axes = tuple({0: "rows", 1: "tokens"} for _ in names)
            program: Any = torch.onnx.export(
                States(encoder).eval(),
                example,
                input_names=names,
                output_names=["states"],
                dynamic_shapes=axes,
                verbose=False,
            )
            for node in program.model.graph.all_nodes():
                node.metadata_props.clear()  # stack traces, with the paths of this machine
            program.save(file, external_data=False)
            if int8:
                # A 7-bit range, since CPUs without VNNI overflow on the full one.
                quantize_dynamic(
                    file, folder / ONNX_FILE, per_channel=True, reduce_range=True, weight_type=QuantType.QInt8
                )
    except Exception as error:  # the three libraries' errors share no other base
        raise UserError(f"cannot export a {config.model_type} encoder: {first_line(error)}") from error
    finally:
        logging.disable(logging.NOTSET)
    return folder / ONNX_FILE if int8 else file
