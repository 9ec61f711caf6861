"""Uploading a model folder, and what its card may say of the run."""

import logging
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from headzoo.errors import UserError, first_line
from headzoo.settings.options import DataOptions

log = logging.getLogger(__name__)
# Any other setting that is not a number could be a path, a column of the user's or a secret.
PUBLIC_WORDS = (
    *("task", "head", "loss", "pooling", "window_pooling", "precision"),
    *("learner", "feature_groups", "optim", "lr_scheduler_type"),
)


def card_facts(recipe: Mapping[str, Any], scores: Mapping[str, Any], rows: int) -> dict[str, Any]:
    settings = {name: v for name, v in recipe.items() if name in PUBLIC_WORDS or isinstance(v, int | float)}
    return {
        "base_model": hub_id(recipe.get("model_name_or_path")),
        "dataset": hub_id(recipe.get("dataset_name")),
        "license": recipe.get("card_license"),
        "language": recipe.get("card_language"),
        "scores": {split: scores[split] for split in ("test", "validation") if scores[split]},
        "settings": {"training rows": rows} | settings,
    }


def hub_id(name: str | None) -> str | None:
    return None if name is None or Path(name).expanduser().exists() else name


def _repo_id(folder: Path, options: DataOptions) -> str:
    return options.hub_model_id or folder.resolve().name


def check_access(folder: Path, options: DataOptions) -> None:
    """What can be known before training: the name is valid, and there is a token that the Hub does not reject."""
    from huggingface_hub import HfApi, get_token  # slow to import
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils import validate_repo_id

    repo_id, token = _repo_id(folder, options), options.hub_token
    try:
        validate_repo_id(repo_id)
    except ValueError as error:
        raise UserError(f"{repo_id!r} cannot name a repository: {first_line(error)}") from error
    if not (token or get_token()):
        raise UserError("uploading needs a Hub token: run `hf auth login`, or set HF_TOKEN")
    try:
        HfApi(token=token).whoami()
    except Exception as error:  # the errors of the network client share no other base
        if isinstance(error, HfHubHTTPError) and error.response.status_code == 401:
            raise UserError("the Hub rejects the token: run `hf auth login`, or set HF_TOKEN") from error
        log.warning("Could not check the Hub token: %s", first_line(error))


def push_folder(folder: Path, options: DataOptions) -> str:
    """The folder's card goes as it is, so that it can be edited first. Returns the commit's address."""
    from headzoo.folders.model_folder import load_model, own_card  # these import torch
    from headzoo.models.saving.card import model_card
    from headzoo.models.saving.sharing import upload

    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder")
    repo_id, private, revision = _repo_id(folder, options), options.hub_private_repo, options.hub_revision
    model, where = (
        load_model(folder, "cpu"),
        dict[str, Any](private=private, revision=revision, token=options.hub_token),
    )
    stored = model.config_class.from_pretrained(folder)
    if (base := (getattr(stored, "encoder_source", None) or {}).get("base")) and not hub_id(base):
        raise UserError(f"{folder} is an adapter on the local folder {base}, which others do not have: save it merged")
    try:
        if not hasattr(stored, "auto_map"):  # saved without its code
            return model.push_to_hub(repo_id, **where)
        return upload(folder, own_card(folder) or model_card(model.config), repo_id, **where)
    except Exception as error:  # as above
        flags = [
            *([] if private else ["--hub_private_repo", "false"]),
            *(["--hub_revision", revision] if revision else []),
        ]
        retry = shlex.join(["headzoo", "push", str(folder), "--hub_model_id", repo_id, *flags])
        raise UserError(
            f"the upload failed ({first_line(error)}). The model is safe in {folder}. Retry: {retry}"
        ) from error
