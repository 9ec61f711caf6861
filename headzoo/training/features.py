"""What the head reads of each row, from the encoder as it is, for training the head alone."""

from collections.abc import Sequence
from typing import Any

from datasets import Dataset
from torch import Tensor
from tqdm.auto import tqdm
from transformers import TrainingArguments

from headzoo.data.storage import values
from headzoo.models.base import HeadzooModel
from headzoo.models.batching import in_chunks
from headzoo.ranks import in_shares

# For runs on the same rows: by split, what the features were made from, and the features.
FeatureCache = dict[str, tuple[Any, list[Tensor]]]


def features_of(
    model: HeadzooModel, rows: Dataset, split: str, args: TrainingArguments, cache: FeatureCache | None
) -> list[Tensor]:
    if cache is None:
        return encode_rows(model, rows, split, args)
    # Whichever option changes the features, it shows in those of the longest input.
    [probe] = model.features([max(values(rows, "input"), key=lambda value: len(str(value)))])
    source = (len(rows), probe.numpy().tobytes())
    if split not in cache or cache[split][0] != source:
        cache[split] = source, encode_rows(model, rows, split, args)
    return cache[split][1]


def encode_rows(model: HeadzooModel, rows: Dataset, split: str, args: TrainingArguments) -> list[Tensor]:
    """Each process encodes its share of each chunk, and all get all."""

    def encode(inputs: Sequence[Any]) -> list[Tensor]:
        own = model.features(inputs)
        return [row.clone() for row in own] if args.world_size > 1 else own  # a view would be sent with its batch

    features: list[Tensor] = []
    is_quiet = args.disable_tqdm or args.process_index > 0
    with tqdm(total=len(rows), desc=f"Encoding {split} rows", unit="row", disable=is_quiet) as bar:
        for chunk in in_chunks(values(rows, "input")):
            features += in_shares(encode, chunk)
            bar.update(len(chunk))
    return features
