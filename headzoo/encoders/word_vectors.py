"""From a GloVe or word2vec file to an encoder folder: a word tokenizer, and untrained GRUs over the fixed vectors."""

import logging
import re
import string
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from headzoo.data.files import file_type, opened
from headzoo.errors import UserError
from headzoo.models.encoders.word_gru import WordGruConfig, WordGruModel

log = logging.getLogger(__name__)
MAX_WORDS = 200_000
SPECIAL_TOKENS = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
WORD = r"\w+(?:-\w+)*|'s\b|[^\w\s]"
HEADER = re.compile(rb"(\d+) (\d+)\s*")
# From an American spelling to the British one. A rule may invent a word; that costs one unused token.
BRITISH = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<=\w\w[iy])z(?=e|ing|ation|able)", "s"),
        (r"(?<=\w\w)or(?=(s|ed|ing|ful|less|ites?|abl[ey]|hoods?|al)?$)", "our"),
        (r"(?<=\w[tb])er(?=s?$)", "re"),
        (r"(?<=\wen)se(?=s?$)", "ce"),
        (r"(?<=\w[ae])l(?=(ed|ing|ers?)$)", "ll"),
        (r"(?<=\wl)og(?=s?$)", "ogue"),
        (r"(?<=\w)gram(?=s?$)", "gramme"),
    ]
]


def save_word_encoder(file: Path, folder: str, texts: int, gru_size: int | None, max_words: int | None) -> None:
    """Case is ignored: of a word's forms, the file's first counts, which is its commonest."""
    gru_size, max_words = gru_size or WordGruConfig.hidden_size, max_words or MAX_WORDS
    vectors: dict[str, np.ndarray] = {}
    with opened(file) as stream:
        entries = _entries(file, stream)
        for word, vector in islice(entries, max_words):
            vectors.setdefault(word.lower(), vector)
        if next(entries, None) is not None:
            log.info("%s: using the first %d words; --max_words sets that", file, max_words)
    if not vectors:
        raise UserError(f"{file}: the file has no word vectors")

    # word2vec files lack punctuation, and a question mark says a lot.
    added = [*SPECIAL_TOKENS.values(), *(mark for mark in string.punctuation if mark not in vectors)]
    known = torch.from_numpy(np.stack(list(vectors.values())))
    table = torch.cat([known.mean(0) + known.std(0, correction=0) * torch.randn(len(added), known.shape[1]), known])
    rows = _other_forms({word: row for row, word in enumerate([*added, *vectors])})
    sizes = {"vocab_size": len(rows), "vector_count": len(table), "vector_size": table.shape[1]}
    encoder = WordGruModel(WordGruConfig.from_dict(sizes | {"hidden_size": gru_size, "type_vocab_size": texts}))
    encoder.vectors.copy_(table / table.square().mean().sqrt())
    encoder.rows.copy_(torch.tensor(list(rows.values())))
    encoder.save_pretrained(folder)
    _tokenizer(list(rows)).save_pretrained(folder)


def _other_forms(rows: dict[str, int]) -> dict[str, int]:
    """Adds missing British spellings, and each word as a later part of a hyphenated word that has no vector."""
    for word, row in list(rows.items()):
        for pattern, replacement in BRITISH:
            rows.setdefault(pattern.sub(replacement, word), row)
    return rows | {f"##-{word}": row for word, row in rows.items() if word.isalnum()}


def _tokenizer(tokens: list[str]) -> PreTrainedTokenizerFast:
    numbers = {token: number for number, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.WordPiece(numbers, unk_token="[UNK]"))
    apostrophes = normalizers.Replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase(), apostrophes])
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(WORD), "removed", invert=True)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", numbers["[SEP]"]), ("[CLS]", numbers["[CLS]"]))
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **SPECIAL_TOKENS)


def _entries(file: Path, stream: IO[bytes]) -> Iterator[tuple[str, np.ndarray]]:
    first = stream.readline().removeprefix(b"\xef\xbb\xbf")
    header = HEADER.fullmatch(first)
    if file_type(file) == ".bin":
        if not header:
            raise UserError(f"{file}: a binary word2vec file starts with its numbers of words and of dimensions")
        yield from _binary_entries(file, stream, int(header[1]), int(header[2]))
        return
    size = int(header[2]) if header else 0
    for number, line in enumerate(chain([b"" if header else first], stream), 1):
        if line.strip():
            size = size or len(line.split()) - 1
            word, *values = line.rsplit(None, size)  # a word may hold a space
            try:
                vector = np.array(values, dtype=np.float32)
            except ValueError:
                vector = np.array([np.nan])
            if not size or len(vector) != size or not np.isfinite(vector).all():
                raise UserError(f"{file}, line {number}: expected a word and {size or 'its'} numbers")
            yield word.decode(errors="replace"), vector


def _binary_entries(file: Path, stream: IO[bytes], count: int, size: int) -> Iterator[tuple[str, np.ndarray]]:
    for number in range(1, count + 1):
        word = b""
        while (letter := stream.read(1)) not in (b" ", b""):
            word += letter
        values = stream.read(4 * size)
        if len(values) < 4 * size:
            raise UserError(f"{file}: the file ends at word {number} of {count}")
        yield word.decode(errors="replace").strip(), np.frombuffer(values, "<f4")
