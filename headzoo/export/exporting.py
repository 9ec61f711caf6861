"""Exporting a model's encoder to ONNX. Tokenizing, the head and decoding stay as they are, so they cannot drift."""

import copy
import logging
import tempfile
import warnings
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel

from headzoo.data.storage import evenly_spaced
from headzoo.errors import UserError, first_line
from headzoo.export.smoothing import largest_inputs, smooth
from headzoo.folders.claiming import claimed
from headzoo.folders.model_folder import load_model, replacing, save_with_card
from headzoo.models.base import HeadzooModel
from headzoo.models.encoders.loading import encoder_arguments, encoder_layers
from headzoo.models.encoders.onnx_graph import OnnxEncoder
from headzoo.models.encoders.word_gru import is_word_gru
from headzoo.models.saving.sharing import ONNX_FILE
from headzoo.settings.options import ExportOptions
from headzoo.splits.rows import read_labelled
from headzoo.splits.unknown_labels import UnknownLabels
from headzoo.tasks import task_of

log = logging.getLogger(__name__)
SCORED_ROWS, COMPARED_ROWS = 500, 100
DISTILLED_SCORED_ROWS = 2000  # such a model changes many answers, so on fewer rows chance would decide
# The distance between the two models' features, as a share of how far the source's are from their mean.
MAX_ERROR = {"fp32": 0.005, "int8": 0.4}
MAX_UNSMOOTHED_ERROR = 0.25  # smoothing adds a product before each linear layer, so it is used only where needed
MAX_SCORE_LOSS = 0.03  # as a share of the source's main metric


class States(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        return self.encoder(input_ids=input_ids, attention_mask=attention_mask, **types)[0]


def export(name: str, folder: Path, options: ExportOptions, overwrite: bool) -> dict[str, Any]:
    """Returns how well the export agrees with its source. One that does not is never saved."""
    if Path(name).resolve() == folder.resolve():
        raise UserError("an export cannot be trained or exported again, so it may not replace its source")
    with claimed(folder, overwrite=overwrite):
        return _export(name, folder, options)


def _export(name: str, folder: Path, options: ExportOptions) -> dict[str, Any]:
    model = load_model(name, "cpu").float()
    if not isinstance(model, HeadzooModel) or model.config.encoder_source or is_word_gru(model.config.text_config):
        raise UserError(f"{name} has no transformer to export")
    int8, test_file, layers = options.int8, options.test_file, options.layers
    if layers and layers >= (count := len(encoder_layers(model.encoder))):
        raise UserError(f"--layers must be below {count}, the encoder's layers that have weights of their own")
    _check_libraries()
    task, kind = task_of(model.config), "int8" if int8 else "fp32"
    columns = task.reader.columns_class(**(model.config.columns or {}) if test_file else {})
    table = task.reader.open_all(test_file or task.sample_file("train"), "the rows", columns)
    rows = read_labelled(task.reader, table, columns)
    if test_file:
        UnknownLabels(task, model.config, rows["target"][:]).check(table.name)
    rows = rows.select(evenly_spaced(len(rows), DISTILLED_SCORED_ROWS if layers else SCORED_ROWS))
    inputs, targets = rows["input"][:], rows["target"][:]

    def features(model: HeadzooModel) -> Tensor:
        some = [inputs[row] for row in evenly_spaced(len(inputs), COMPARED_ROWS)]
        return torch.cat([row.view(-1, row.shape[-1]) for row in model.backend.features(model.preprocess(some))])

    def score(model: HeadzooModel) -> float:
        return (
            task.scorer.score(model.config, model.predict(inputs), targets)[task.scorer.main_metric] if test_file else 0
        )

    before = score(model)
    if layers:
        from headzoo.export.distilling import distill  # the Trainer is slow to import

        texts = (value for value, _ in task.reader.read_inputs(options.train_file or [], columns, []))
        if (first := next(texts, None)) is None:
            raise UserError(f"{', '.join(options.train_file or [])}: no rows to distil on")
        model = distill(
            model, chain([first], texts, task.labels.label_texts(model.config)), layers, options.num_train_epochs
        )
    model.config.precision = "fp32"
    source = model.encoder
    with largest_inputs(source) as largest:
        expected = features(model)
    with tempfile.TemporaryDirectory() as scratch:

        def exported(sizes: dict[str, Tensor]) -> tuple[HeadzooModel, float]:
            file = _write_graph(source, min(17, model.config.token_limit), Path(scratch), int8, sizes)
            encoder = OnnxEncoder(model.config.text_config, str(file))
            twin = model.with_encoder(encoder, {"kind": "onnx", "needs": "onnxruntime", "precision": kind})
            spread = (expected - expected.mean(0)).norm().clamp(min=1e-3)
            return twin, ((features(twin) - expected).norm() / spread).item()

        result, error = exported({})
        if error > MAX_UNSMOOTHED_ERROR and int8:
            log.info("The features are off by %.0f%%: evening out the largest channels", 100 * error)
            result, error = exported(largest)
        after = score(result)
        advice = " Export it without --int8." if int8 else ""
        if not error <= MAX_ERROR[kind]:
            raise UserError(
                f"the export's features are off by {error:.1%}, and the limit is {MAX_ERROR[kind]:.1%}.{advice}"
            )
        if task.scorer.merit({task.scorer.main_metric: before - after}) > MAX_SCORE_LOSS * before:
            advice = " Keep more layers, or distil on more texts." if layers else advice
            raise UserError(
                f"the export's {task.scorer.main_metric} is {after:.3f}, and its source's {before:.3f}.{advice}"
            )
        facts = model.config.card or {}
        scores = {} if int8 or layers else facts.get("scores", {})
        result.config.card = facts | {
            "scores": scores,
            "settings": facts.get("settings", {}) | {"export": f"ONNX {kind}" + f", {layers} layers" * bool(layers)},
        }
        with replacing(folder) as staging:
            save_with_card(result, staging)
    compared = {f"source_{task.scorer.main_metric}": before, task.scorer.main_metric: after} if test_file else {}
    return {"precision": kind, "rows": len(rows), "feature_error": error, **compared}


def _check_libraries() -> None:
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise UserError("export needs the onnx extra: pip install 'headzoo[onnx]'")


def _write_graph(source: Any, tokens: int, folder: Path, int8: bool, largest: dict[str, Tensor]) -> Path:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    config = copy.deepcopy(source.config)
    encoder = AutoModel.from_config(config, **encoder_arguments(config) | {"attn_implementation": "eager"})
    encoder.load_state_dict(source.state_dict())
    smooth(encoder, largest)
    names = ["input_ids", "attention_mask", *(["token_type_ids"] if getattr(config, "type_vocab_size", 0) > 1 else [])]
    example = tuple(torch.ones(3, tokens, dtype=torch.long) for _ in names)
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
