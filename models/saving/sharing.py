"""What lets a model folder travel: a copy of its code, and the upload."""

import json
import re
import shutil
import sys
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from transformers.models.auto.tokenization_auto import tokenizer_class_from_name

from ..config import PIPELINE_TASK, InstalledPipelines
from .card import UNKNOWN_ID

PREFIX = "modeling_headzoo_"  # so that the copies replace no file of the user's, such as a config.py
# The folder of the models' code. In a saved copy, this file lies directly in it.
PACKAGE = Path(__file__).parents[0 if Path(__file__).name.startswith(PREFIX) else 1]
RELATIVE_IMPORT = re.compile(r"(?m)^( *from )(\.+)(\w[\w.]*)")
# For every `from_pretrained`. With kernels, a GPU would fetch code from the Hub and run it. A mapped file cannot be
# deleted on Windows, and elsewhere the weights would change if the file did.
LOADING: dict[str, Any] = {"use_kernels": False, "disable_mmap": True}
ONNX_FILE = "model.onnx"
ADAPTER_FOLDER = "adapter"
# With its `vocabulary_files`, all that a model is made of. Nothing else of a folder is uploaded, or replaced.
MODEL_FILES = (
    *("config.json", "model*.safetensors", "model.safetensors.index.json", f"{ONNX_FILE}*", f"{PREFIX}*.py"),
    *("tokenizer.json", "tokenizer_config.json", f"{ADAPTER_FOLDER}/adapter_*"),
)


def _shared_name(file: Path) -> str:
    """transformers can load only a flat folder, so `heads/tree.py` becomes `modeling_headzoo_heads_tree`."""
    parts = file.relative_to(PACKAGE).with_suffix("").parts if file.is_relative_to(PACKAGE) else [file.stem]
    return PREFIX + "_".join(parts).removeprefix(PREFIX)


def _pipeline_file() -> Path:
    """Found without importing it, which takes a second."""
    if TYPE_CHECKING:  # transformers fetches each module that is imported like this, so a loaded copy can save it too
        from ..pipeline import HeadzooPipeline  # noqa: F401
    return next(PACKAGE.glob("*pipeline.py"))


def _flattened(file: Path, codes: dict[Path, str]) -> None:
    """Add to `codes` this file's, with imports for a flat folder, and those of all that it imports."""

    def flat_import(line: re.Match[str]) -> str:
        start, dots, module = line.groups()
        imported = file.parents[len(dots) - 1].joinpath(*module.split(".")).with_suffix(".py")
        _flattened(imported, codes)
        return f"{start}.{_shared_name(imported)}"

    if file not in codes:
        codes[file] = ""  # so that two modules may import each other
        codes[file] = RELATIVE_IMPORT.sub(flat_import, file.read_text(encoding="utf-8"))


def save_code(model: Any, folder: Path) -> None:
    """Copy the modules that the model and the pipeline need, and point the config at them."""
    classes = {"AutoConfig": type(model.config), "AutoModel": type(model)}
    files = {role: Path(str(sys.modules[owner.__module__].__file__)) for role, owner in classes.items()}
    codes: dict[Path, str] = {}
    for file in (*files.values(), _pipeline_file()):
        _flattened(file, codes)
    folder.mkdir(parents=True, exist_ok=True)
    for file, code in codes.items():
        (folder / f"{_shared_name(file)}.py").write_text(code, encoding="utf-8")
    model.config.auto_map = {role: f"{_shared_name(files[role])}.{owner.__name__}" for role, owner in classes.items()}
    pipeline = {"impl": f"{PREFIX}pipeline.HeadzooPipeline", "pt": ["AutoModel"]}
    model.config.custom_pipelines = InstalledPipelines({PIPELINE_TASK: pipeline})


def model_files(folder: Path, patterns: Iterable[str] | None = None) -> list[Path]:
    """The folder's files that match the patterns: by default, all of its model's."""
    patterns = (*MODEL_FILES, *vocabulary_files(folder)) if patterns is None else patterns
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


def vocabulary_files(folder: Path) -> set[str]:
    """A tokenizer that is written in Python has no `tokenizer.json`, but files such as `vocab.txt`."""
    if (folder / "tokenizer.json").exists():
        return set()
    try:
        class_name = json.loads((folder / "tokenizer_config.json").read_bytes())["tokenizer_class"]
    except (OSError, ValueError, KeyError):
        return set()
    names = getattr(tokenizer_class_from_name(class_name), "vocab_files_names", {})
    return {*names.values(), "added_tokens.json", "special_tokens_map.json"}


def follow_umask(files: Iterable[Path]) -> None:
    """safetensors makes files that only their owner can read. These get the mode of any new file in their folder."""
    for file in files:
        probe = file.with_name(f".{uuid4().hex}")
        probe.touch()
        try:
            shutil.copymode(probe, file)
        finally:
            probe.unlink()


def upload(
    folder: Path,
    card: str,
    repo_id: str,
    *,
    private: bool | None = None,
    token: str | bool | None = None,
    revision: str | None = None,
    commit_message: str | None = None,
    **commit: Any,
) -> str:
    """One commit, whose address is returned. A new repository is private unless `private` is False."""
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
    if revision and not revision.startswith("refs/pr"):
        api.create_branch(repo_id, branch=revision, exist_ok=True)
    files: dict[str, Any] = {path.relative_to(folder).as_posix(): path for path in model_files(folder)}
    files["README.md"] = card.replace(UNKNOWN_ID, repo_id).encode()
    there = api.list_repo_files(repo_id, revision=revision)
    stale = [name for name in there if name not in files and any(fnmatch(name, pattern) for pattern in MODEL_FILES)]
    changes: list[Any] = [*map(CommitOperationDelete, stale), *(CommitOperationAdd(*item) for item in files.items())]
    message = commit_message or "Upload a headzoo model"
    return str(api.create_commit(repo_id, changes, commit_message=message, revision=revision, **commit).commit_url)
