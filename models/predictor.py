"""What every saved model offers, with or without an encoder."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from torch import nn
from transformers import PreTrainedModel

from .batching import in_chunks
from .config import PredictorConfig


class Predictor(PreTrainedModel):
    config: PredictorConfig
    config_class: type[PredictorConfig]
    base_model_prefix = "headzoo"

    def _init_weights(self, module: nn.Module) -> None:
        # An encoder initialises itself. For the rest the stock scheme will not do: it skips GRUs and buffers.
        if reset := getattr(module, "reset_parameters", None):
            reset()

    def predict(self, inputs: str | Iterable[Any], **options: Any) -> Any:
        """One dict for each input, in order; for a single string, one dict."""
        if isinstance(inputs, str):
            return next(self.iter_predictions([inputs], **options))
        if hasattr(inputs, "columns") or isinstance(inputs, Mapping):  # iterating would yield the column names
            raise TypeError("pass the texts themselves, such as frame['text'], not a table")
        return list(self.iter_predictions(inputs, **options))

    def iter_predictions(self, inputs: Iterable[Any], **options: Any) -> Iterator[dict[str, Any]]:
        """`predict` as a stream, holding one chunk of inputs at a time."""
        for chunk in in_chunks(inputs):
            yield from self.predict_chunk(chunk, **options)

    def predict_chunk(self, inputs: Sequence[Any]) -> list[dict[str, Any]]:
        """A subclass's keyword arguments are the options of `predict`."""
        raise NotImplementedError
