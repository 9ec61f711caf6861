"""Task heads on the Hugging Face Trainer. Importing the package registers its models with `AutoModel`."""

from headzoo.api import evaluate, train
from headzoo.errors import UserError

__all__ = ["UserError", "evaluate", "train"]
