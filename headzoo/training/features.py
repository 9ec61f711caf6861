"""A model's tokens for labelled rows, which are made once; and what its head reads of them, for training that alone."""

from collections.abc import Iterator
from hashlib import blake2b

import numpy as np
from torch import Tensor
from tqdm.auto import tqdm

from headzoo.data.storage import BATCH_ROWS, Rows, on_disk, values
from headzoo.models.base import HeadzooModel
from headzoo.models.runtime.lengths import in_chunks
from headzoo.models.runtime.tokenizing import Tokens
from headzoo.process import process_count
from headzoo.ranks import in_shares
from headzoo.tasks import task_of

# With the weights, these fields of a config decide which features a row's tokens give.
ENCODING_FIELDS = (
    *("model_type", "pooling", "precision", "padding_free"),
    *("max_seq_length", "read_all", "window_overlap", "special_counts", "apart", "passages"),
)
SAMPLE_STRIDE = 997
TAUGHT = "teacher_logits"  # a column that training rows may have


def tokenized(model: HeadzooModel, rows: Rows) -> Rows:
    """The arguments of the model's `forward`, unpadded."""
    labels = task_of(model.config).labels
    chunks = in_chunks(zip(values(rows, "input"), values(rows, "target"), strict=True))
    tokens = on_disk(
        model.preprocess(inputs) | {"labels": labels.encode(model.config, targets)}
        for inputs, targets in (zip(*chunk, strict=True) for chunk in chunks)
    )
    return (
        tokens.add_column(TAUGHT, rows.data[TAUGHT], new_fingerprint=TAUGHT) if TAUGHT in rows.column_names else tokens
    )


def token_chunks(rows: Rows) -> Iterator[Tokens]:
    """Of `tokenized` rows, without their labels. Each cell is an array that stays on disk."""
    for table in (
        rows.remove_columns([*{"labels", TAUGHT} & {*rows.column_names}]).with_format("arrow").iter(BATCH_ROWS)
    ):
        yield Tokens({name: [cell.values.to_numpy() for cell in table[name]] for name in table.column_names})


def token_ids(rows: Rows) -> Iterator[np.ndarray]:
    return (ids for chunk in token_chunks(rows.select_columns(["input_ids", "labels"])) for ids in chunk["input_ids"])


class FeatureCache:
    """Features by a row's own tokens, so that runs on any choice of the rows can share them. It holds one encoder's."""

    def __init__(self) -> None:
        self._encoder: object = None
        self._by_row: dict[bytes, Tensor] = {}

    def features(self, model: HeadzooModel, rows: Rows, name: str, is_quiet: bool) -> list[Tensor]:
        """For `tokenized` rows. Each process encodes its share of those that are missing, and all get all."""

        def encode(tokens: Tokens) -> list[Tensor]:
            own = model.backend.features(tokens)
            return [row.clone() for row in own] if process_count() > 1 else own  # a view would be sent with its batch

        if (encoder := _fingerprint(model)) != self._encoder:
            self._encoder, self._by_row = encoder, {}
        features: list[Tensor] = []
        with tqdm(total=len(rows), desc=f"Encoding {name} rows", unit="row", disable=is_quiet) as bar:
            for chunk in token_chunks(rows):
                keys = [
                    blake2b(np.concatenate(row).data, digest_size=16).digest()
                    for row in zip(*chunk.values(), strict=True)
                ]
                if missing := {key: row for row, key in enumerate(keys) if key not in self._by_row}:
                    self._by_row.update(zip(missing, in_shares(encode, chunk.select(missing.values())), strict=True))
                features += map(self._by_row.__getitem__, keys)
                bar.update(len(keys))
        return features


def _fingerprint(model: HeadzooModel) -> object:
    weights = [*model.encoder.state_dict().values(), *model.poolers.state_dict().values()]
    samples = [weight.flatten()[::SAMPLE_STRIDE].float().cpu().numpy().tobytes() for weight in weights]
    return [getattr(model.config, name, None) for name in ENCODING_FIELDS], samples
