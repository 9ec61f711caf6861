"""Task heads on the Hugging Face Trainer. Importing the package registers its models and its pipeline."""

from contextlib import suppress
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

from headzoo import models
from headzoo.errors import UserError

if TYPE_CHECKING:
    from headzoo.api import evaluate, make_dataset, train
    from headzoo.estimator import Estimator

__all__ = ["Estimator", "UserError", "evaluate", "make_dataset", "train"]


def _register_models(_: object) -> None:
    # If a module of the models is what imports transformers, it is not whole yet. Its own hook then tries again.
    with suppress(ImportError):
        import_module("headzoo.models.auto")


# torch and transformers take seconds to import, so each registration waits until something else has asked for them.
_MODEL_FILES = [module.name for module in iter_modules(models.__path__, "headzoo.models.") if not module.ispkg]
for _name in ("transformers", *_MODEL_FILES):
    register_post_import_hook(_register_models, _name)
register_post_import_hook(lambda _: import_module("headzoo.models.pipeline"), "transformers.pipelines")


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("headzoo.estimator" if name == "Estimator" else "headzoo.api"), name)
    raise AttributeError(f"module 'headzoo' has no attribute {name!r}")
