"""Task heads on the Hugging Face Trainer. Importing the package registers its models and its pipeline."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

from headzoo.errors import UserError

if TYPE_CHECKING:
    from headzoo.api import evaluate, make_dataset, train

__all__ = ["UserError", "evaluate", "make_dataset", "train"]

# torch and transformers take seconds to import, so each registration waits until something else has asked for them.
register_post_import_hook(lambda _: import_module("headzoo.models"), "transformers")
register_post_import_hook(lambda _: import_module("headzoo.models.pipeline"), "transformers.pipelines")


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("headzoo.api"), name)
    raise AttributeError(f"module 'headzoo' has no attribute {name!r}")
