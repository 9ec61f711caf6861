"""Classification of long documents into a tree whose labels are known by their names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .batching import batches_by_length, token_budget
from .config import TOKEN_DROPOUT_HELP, option
from .encoders.windows import window_starts
from .families.paths import PathConfig, PathModel
from .families.windowed import SequenceModel, WindowedConfig
from .heads.base import Head
from .heads.lexicon import Lexicon
from .heads.names import WINDOW_POOLINGS, NameHead
from .heads.taxonomy import STOP, Taxonomy
from .runtime.names import distinct_paths, path_key, with_ancestors
from .runtime.tokenizing import token_spans, tokenize_texts
from .saving.inheritance import LabelAxes, inherit

EVIDENCE_TOKENS = 32
STAMP_STRIDE = 997


class RetrievalConfig(WindowedConfig, PathConfig):
    model_type = "headzoo-retrieval"

    # Each follows `paths`, which has every node of the tree, since a path may stop at any.
    descriptions: list[str] | None = None
    path_counts: list[int] | None = None  # of the training rows
    max_windows: int | None = option(None, "Read only this many windows of each text.", within=(1, 1 << 20))
    window_pooling: str = option(
        "best",
        "How windows give a label's score. best: from its three best; mean: from all alike.",
        choices=tuple(WINDOW_POOLINGS),
    )
    top_down: bool = option(False, "A softmax at each fork, in place of one over whole paths.")
    lstm_size: int = option(64, "Width of each direction of the LSTM over the windows.", within=(1, 4096))
    head_dropout: float = option(0.1, "Dropout on the window vectors.", within=(0, 1))
    offset_dropout: float = option(
        0.3, "Share of the training rows that are scored by names alone. 1: no label learns an offset.", within=(0, 1)
    )
    labels_per_step: int = option(64, "Label names that each training step encodes afresh.", within=(1, 1 << 30))
    token_dropout: float = option(0.5, TOKEN_DROPOUT_HELP, within=(0, 0.9))


class RetrievalModel(PathModel, SequenceModel):
    config: RetrievalConfig
    config_class = RetrievalConfig
    head: NameHead
    predict_options = (*PathModel.predict_options, "evidence")
    summary = "Reads a text of any length, and gives its `path` in a tree of labels, and a `score`."

    def __init__(self, config: RetrievalConfig) -> None:
        if config.format_version > 1:  # format 1 told 1 from 1.0, and its weights follow its labels as they are
            _set_labels(config, config.paths or [], {})
        super().__init__(config)
        self.forget()

    def build_head(self) -> Head:
        config = self.config
        return NameHead(
            Taxonomy(config.paths or []),
            config.path_counts or [],
            self.width,
            lstm_size=config.lstm_size,
            pooling=config.window_pooling,
            whole_paths=not config.top_down,
            dropout=config.head_dropout,
            offset_dropout=config.offset_dropout,
            smoothing=config.label_smoothing_factor,
        )

    def label_axes(self) -> LabelAxes:
        return {"offsets": (self.head.taxonomy.nodes,)}

    @property
    def read_limit(self) -> int | None:
        config = self.config
        if config.max_windows is None:
            return None
        return self.token_limit + (config.max_windows - 1) * (self.window_room - (config.window_overlap or 0))

    def forward_features(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, token_type_ids: Tensor | None = None
    ) -> Tensor:
        """(rows, windows, width), with zeros after a row's last window. It also brings the head's names up to date."""
        self._update_names()
        windows = self.cut_windows(input_ids, attention_mask)
        vectors = self.window_vectors(input_ids, windows)
        return torch.nn.utils.rnn.pad_sequence(list(vectors.split(windows.rows.bincount().tolist())), batch_first=True)

    def predict_chunk(self, inputs: Sequence[Any], evidence: bool = False, **options: Any) -> list[dict[str, Any]]:
        predictions = super().predict_chunk(inputs, **options)
        if evidence:
            numbers = {tuple(path): number for number, path in enumerate(self.config.paths or [])}
            for text, prediction in zip(inputs, predictions, strict=True):
                prediction["evidence"] = self._evidence(
                    text, numbers[tuple(prediction.get("best", prediction)["path"])]
                )
        return predictions

    def add_labels(
        self, paths: Iterable[Sequence[str]], descriptions: Mapping[tuple[str, ...], str] | None = None
    ) -> None:
        """Make these paths predictable, by their names, with no training. `descriptions` may be for old paths too."""
        config, old_head, old_axes, old_paths = self.config, self.head, self.label_axes(), self.config.paths or []
        _set_labels(config, list(paths), descriptions or {})
        self.head = head = cast(NameHead, self.build_head().to(self.device).train(self.training))
        head.reset_parameters()
        axes, paths = self.label_axes(), config.paths or []
        if lexicon := getattr(old_head, "lexicon", None):
            head.lexicon = Lexicon(len(lexicon.slots), len(lexicon.idf) - 1, len(paths)).to(self.device)
            for each, labels in [(old_axes, old_paths), (axes, paths)]:
                each |= {"lexicon.weights": (None, labels), "lexicon.log_counts": (labels,)}
        inherit(old_head, old_axes, head, axes)
        if memory := getattr(old_head, "memory", None):
            self.set_memory(memory)
        config.card = {key: value for key, value in (config.card or {}).items() if key != "scores"}  # of fewer labels
        self.name_outputs()
        self.forget()

    def forget(self) -> None:
        self._name_tokens: dict[int, list[int]] = {}  # by node
        self._names_stamp: Any = None  # of the weights that gave all of the head's names

    def before_batches(self) -> None:
        self._update_names()

    def _update_names(self) -> None:
        """Out of training, all names follow any change of the weights. A training step encodes some afresh."""
        head = self.head
        if not (self.training and self._name_tokens) and (stamp := self._stamp()) != self._names_stamp:
            if not self._name_tokens:
                self._tokenize_names()
            with self.without_dropout(), torch.inference_mode(False), torch.no_grad():
                head.names = self._with_fresh_names(torch.zeros_like(head.offsets), list(self._name_tokens))
            self._names_stamp = stamp
        if self.training:
            nodes = list(self._name_tokens)
            drawn = torch.randperm(len(nodes))[: self.config.labels_per_step].tolist()
            head.names = self._with_fresh_names(head.names.detach(), [nodes[number] for number in drawn])
            self._names_stamp = None

    def _stamp(self) -> Any:
        """Versions count in-place changes, except those made through `.data`, which the samples catch."""
        weights = [*self.encoder.parameters(), *self.poolers.parameters()]
        samples = [weight.detach().flatten()[::STAMP_STRIDE].float() for weight in weights] or [torch.zeros(0)]
        versions = [(weight.data_ptr(), 0 if weight.is_inference() else weight._version) for weight in weights]
        return versions, torch.cat(samples).cpu().numpy().tobytes(), self.config.precision

    def _tokenize_names(self) -> None:
        described = dict(zip(map(tuple, self.config.paths or []), self.config.descriptions or [], strict=True))
        nodes = {number: node for number, node in enumerate(self.head.taxonomy.nodes) if node[-1] != STOP}
        texts = [": ".join(filter(None, [node[-1].replace("_", " "), described[node]])) for node in nodes.values()]
        tokens = tokenize_texts(self.text_tokenizer, texts, self.token_limit, 0, self.config.text_prefix)["input_ids"]
        self._name_tokens = dict(zip(nodes, tokens, strict=True))

    def _with_fresh_names(self, names: Tensor, nodes: list[int]) -> Tensor:
        order, vectors = [], []
        for some in batches_by_length([len(self._name_tokens[node]) for node in nodes], token_budget(self.device)):
            batch = self.collate_ids([self._name_tokens[nodes[number]] for number in some])
            vectors.append(self.pooled_vectors(*(values.to(self.device) for values in batch)))
            order += [nodes[number] for number in some]
        return names.index_copy(0, torch.tensor(order, device=names.device), normalize(torch.cat(vectors)))

    def _evidence(self, text: str, path: int) -> dict[str, Any]:
        """The window that, read alone, makes the path likeliest; then the short stretch of that window that does."""
        (_, tokens), config = token_spans(self.text_tokenizer, text), self.config
        for size, overlap in [(self.window_room, config.window_overlap or 0), (EVIDENCE_TOKENS, EVIDENCE_TOKENS // 2)]:
            starts = window_starts(len(tokens), size, overlap)[: config.max_windows if size > EVIDENCE_TOKENS else None]
            last = max(0, len(tokens) - size)  # all pieces have one length, so that none stands out by being short
            pieces = [tokens[min(start, last) : min(start, last) + size] for start in starts]
            tokens = pieces[0]
            if len(pieces) > 1:
                texts = [text[piece[0][0] : piece[-1][1]] for piece in pieces]
                odds = self._infer(self.preprocess(texts), lambda batch: _log_odds(self(**batch).logits, path).tolist())
                tokens = pieces[odds.index(max(odds))]
        start, end = (tokens[0][0], tokens[-1][1]) if tokens else (0, 0)
        # Out to whole words, in scripts that have spaces.
        start -= len(re.split(r"[^A-Za-zÀ-ɏ]", text[max(0, start - 30) : start + 1])[-1][:-1])
        end += len(re.split(r"[^A-Za-zÀ-ɏ]", text[max(0, end - 1) : end + 30])[0][1:])
        return {"start": start, "end": end, "text": text[start:end]}


def _log_odds(logits: Tensor, number: int) -> Tensor:
    """Unlike a probability, they do not round to 1."""
    return logits[:, number] - logits.index_fill(1, torch.tensor(number, device=logits.device), -torch.inf).logsumexp(1)


def _set_labels(
    config: RetrievalConfig, paths: Sequence[Sequence[str]], descriptions: Mapping[tuple[str, ...], str]
) -> None:
    """Add to the config's labels. They end up sorted, with all ancestors, whatever order they came in."""
    if any(isinstance(path, str) or not path or not all(name.strip() for name in path) for path in paths):
        raise ValueError("each path must be a list of names, such as ['Science', 'Physics']")
    old = config.paths or []
    keys = list(map(path_key, old))
    counts = dict(zip(keys, config.path_counts or [], strict=False))
    texts = dict(zip(keys, config.descriptions or [], strict=False))
    texts |= {path_key(path): text for path, text in descriptions.items()}
    nodes = distinct_paths(with_ancestors([*old, *paths]), preferred=old)
    if unknown := texts.keys() - set(map(path_key, nodes)):
        raise ValueError(f"there is a description for {list(min(unknown))}, which is not a label")
    config.paths = nodes
    config.path_counts = [counts.get(path_key(path), 0) for path in nodes]
    config.descriptions = [texts.get(path_key(path), "") for path in nodes]
