"""The ways to predict with a stock model. As a script it is the peer of `headzoo predict`, so it imports none of that.

python -m benchmarks.stock_predict MODEL INPUT.jsonl DTYPE ATTENTION BUDGET
"""

import json
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoModelForTokenClassification, AutoTokenizer

MAX_LENGTH = 256
NO_HUB_KERNELS: dict[str, Any] = {"use_kernels": False}  # on a GPU, loading would fetch and run code from the Hub


def is_tagger(folder: str) -> bool:
    return AutoConfig.from_pretrained(folder).architectures[0].endswith("TokenClassification")


def load(folder: str, **options: Any) -> Any:
    kind = AutoModelForTokenClassification if is_tagger(folder) else AutoModelForSequenceClassification
    return kind.from_pretrained(folder, **NO_HUB_KERNELS, **options)


def as_it_comes(folder: str) -> Callable[[Sequence[Any]], Any]:
    from transformers import pipeline  # slow to import

    make: Any = pipeline
    if is_tagger(folder):
        return make("token-classification", folder, model_kwargs=dict(NO_HUB_KERNELS))
    run = make("text-classification", folder, truncation=True, max_length=MAX_LENGTH, model_kwargs=dict(NO_HUB_KERNELS))
    return lambda inputs: run([x if isinstance(x, str) else {"text": x[0], "text_pair": x[1]} for x in inputs])


class SortedBatches:
    """Rows sorted by length, in batches of a budget of tokens. The answer is the likeliest class, or tags."""

    def __init__(self, folder: str, logits: Callable[[dict[str, Any]], Any], budget: int) -> None:
        self.tokenizer, self.logits, self.budget = AutoTokenizer.from_pretrained(folder), logits, budget

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        texts = [list(inputs)] if isinstance(inputs[0], str) else map(list, zip(*inputs, strict=True))
        columns = self.tokenizer(*texts, truncation=True, max_length=MAX_LENGTH)
        lengths = list(map(len, columns["input_ids"]))
        order, answers = sorted(range(len(inputs)), key=lengths.__getitem__, reverse=True), dict[int, Any]()
        while (start := len(answers)) < len(order):
            rows = order[start : start + max(1, self.budget // lengths[order[start]])]
            batch = self.tokenizer.pad({k: [v[row] for row in rows] for k, v in columns.items()}, return_tensors="np")
            answers.update(zip(rows, self.logits(dict(batch)).argmax(-1).tolist(), strict=True))
        return [answers[row] for row in range(len(inputs))]


def in_torch(folder: str, dtype: torch.dtype, attention: str) -> Callable[[dict[str, Any]], Any]:
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    model = load(folder, dtype=dtype, attn_implementation=attention).to(device)
    return torch.inference_mode()(
        lambda batch: model(**{name: torch.from_numpy(values).to(device) for name, values in batch.items()}).logits
    )


def write_int8(folder: str) -> None:
    """ONNX Runtime's own recipe: export, and quantize dynamically with the default settings."""
    from onnxruntime.quantization import quantize_dynamic

    model, plain = load(folder, attn_implementation="eager"), Path(folder, "plain.onnx")
    example = dict(
        AutoTokenizer.from_pretrained(folder)(["a text", "a longer text"], padding=True, return_tensors="pt")
    )
    axes = {name: {0: "rows", 1: "tokens"} for name in example}
    with warnings.catch_warnings(action="ignore"):
        program: Any = torch.onnx.export(model, kwargs=example, dynamic_shapes=axes, verbose=False)
    program.model.graph.outputs[0].shape = None
    program.save(plain, external_data=False)
    quantize_dynamic(plain, Path(folder, "int8.onnx"))
    plain.unlink()


def in_onnx(folder: str) -> Callable[[dict[str, Any]], Any]:
    from onnxruntime import InferenceSession

    session = InferenceSession(Path(folder, "int8.onnx"), providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, batch)[0]


def main(folder: str, file: str, dtype: str, attention: str, budget: str) -> None:
    rows = [list(json.loads(line).values()) for line in Path(file).read_text(encoding="utf-8").splitlines()]
    predict = SortedBatches(folder, in_torch(folder, getattr(torch, dtype), attention), int(budget))
    for answer in predict([row[0] if len(row) == 1 else row for row in rows]):
        print(json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
