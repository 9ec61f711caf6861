"""What every saved model offers, with or without an encoder."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

import numpy as np
from torch import nn
from transformers import PreTrainedModel

from ..config import PortableConfig
from ..runtime.predictions import Input, PredictKeywords
from ..runtime.predictor import Predictor
from .card import model_card
from .sharing import LOADING, follow_umask, model_files, save_code, upload


class PortableModel(PreTrainedModel):
    """It predicts through its `predictor`, and is saved with the code that loads it where headzoo is not installed."""

    config: PortableConfig
    config_class: type[PortableConfig]
    base_model_prefix = "headzoo"

    def predictor(self) -> Predictor[Any, Any]:
        """One that runs on this model's weights."""
        raise NotImplementedError

    def predict(self, inputs: str | Iterable[Input], **options: Unpack[PredictKeywords]) -> Any:
        """A list with one dict for each input, in order; for a single string, one dict.

        Args:
            inputs: Texts. A pair model takes pairs of texts, and a tagger also takes lists of words.
            min_precision: Flag answers that are less sure than this as `unsure`.
            top_k: For classes and paths, add this many of the likeliest.
            threshold: For classes and paths, one in place of the model's own.
            evidence: For retrieval, add the span of the text that supports the answer most.
            tags: For entities, add the words of a raw text and a tag for each.
        """
        return self.predictor().predict(inputs, **options)

    def predict_proba(self, inputs: str | Iterable[Input]) -> np.ndarray:
        """Calibrated probabilities: a row for each input, and a column for each label of `config.id2label`.

        Args:
            inputs: As for `predict`.
        """
        return self.predictor().predict_proba(inputs)

    def iter_predictions(
        self, inputs: Iterable[Input], **options: Unpack[PredictKeywords]
    ) -> Iterator[Mapping[str, Any]]:
        """`predict` as a stream, which holds one chunk of inputs at a time."""
        return self.predictor().iter_predictions(inputs, **options)

    def label_names(self) -> list[str]:
        return self.config.label_names()

    def name_outputs(self) -> None:
        self.config.id2label = dict(enumerate(self.config.output_names()))
        self.config.label2id = {name: number for number, name in self.config.id2label.items()}

    def post_init(self) -> None:
        self.name_outputs()
        super().post_init()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        return super().from_pretrained(pretrained_model_name_or_path, *args, **LOADING | kwargs)

    def save_pretrained(
        self, save_directory: Any, is_main_process: bool = True, *args: Any, with_code: bool = True, **kwargs: Any
    ) -> None:
        """The stock saver. Without its code, a folder loads only where headzoo is imported."""
        if is_main_process and with_code:
            save_code(self, Path(save_directory))
        super().save_pretrained(save_directory, is_main_process, *args, **kwargs)
        if is_main_process:
            follow_umask(model_files(Path(save_directory), ["model*.safetensors"]))

    def push_to_hub(
        self, repo_id: str, *, private: bool | None = None, token: str | bool | None = None, **commit: Any
    ) -> str:
        """Upload the model and a card in one commit, and return its address.

        Args:
            repo_id: The repository, such as `me/topics`.
            private: Whether a new repository is private. By default it is.
            token: In place of HF_TOKEN or a stored login.
            commit: Any of `revision`, `commit_message` and `create_pr`.
        """
        with TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return upload(Path(folder), model_card(self.config), repo_id, private=private, token=token, **commit)

    def _init_weights(self, module: nn.Module) -> None:
        # An encoder initialises itself. For the rest the stock scheme will not do: it skips GRUs and buffers.
        if reset := getattr(module, "reset_parameters", None):
            reset()
