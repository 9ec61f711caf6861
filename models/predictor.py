"""What every saved model offers, with or without an encoder."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

from torch import nn
from transformers import PreTrainedModel

from .batching import in_chunks
from .config import PredictorConfig
from .encoders.loading import LOADING
from .saving.card import model_card
from .saving.sharing import follow_umask, model_files, save_code, upload


class Predictor(PreTrainedModel):
    config: PredictorConfig
    config_class: type[PredictorConfig]
    base_model_prefix = "headzoo"
    predict_options: ClassVar[tuple[str, ...] | None] = None  # the keywords of `predict`; None leaves them unchecked
    # For the card:
    summary: ClassVar[str]
    hub_task: ClassVar[str] = "text-classification"
    example: ClassVar[Any] = "Put your text here."

    def label_names(self) -> list[str]:
        raise NotImplementedError

    def output_names(self) -> list[str]:
        """The values of `config.id2label`."""
        return self.label_names()

    def name_outputs(self) -> None:
        self.config.id2label = dict(enumerate(self.output_names()))
        self.config.label2id = {name: number for number, name in self.config.id2label.items()}

    def post_init(self) -> None:
        self.name_outputs()
        super().post_init()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        return super().from_pretrained(pretrained_model_name_or_path, *args, **LOADING | kwargs)

    def save_pretrained(self, save_directory: Any, is_main_process: bool = True, *args: Any, **kwargs: Any) -> None:
        """The stock saver, plus the code that loads the folder where headzoo is not installed."""
        if is_main_process:
            save_code(self, Path(save_directory))
        super().save_pretrained(save_directory, is_main_process, *args, **kwargs)
        if is_main_process:
            follow_umask(model_files(Path(save_directory), ["model*.safetensors"]))

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Upload the model and a card. `options`: private, token, revision, commit_message, create_pr."""
        with TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            return upload(Path(folder), model_card(self), repo_id, **options)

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
        known = self.predict_options
        if known is not None and (unknown := options.keys() - set(known)):
            raise ValueError(
                f"{min(unknown)} does not apply to a {self.config.model_type} model, which takes {', '.join(known)}"
            )
        return (prediction for chunk in in_chunks(inputs) for prediction in self.predict_chunk(chunk, **options))

    @property
    def may_truncate(self) -> bool:
        """Whether it leaves out part of a long input. Such an input's prediction has `truncated`."""
        return False

    def predict_chunk(self, inputs: Sequence[Any]) -> list[dict[str, Any]]:
        """A subclass's keyword arguments are the options of `predict`."""
        raise NotImplementedError
