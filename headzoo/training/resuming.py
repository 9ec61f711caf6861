"""What a run's checkpoints were made from, so that a run with other rows or options cannot go on from them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from hashlib import blake2b
from pathlib import Path
from typing import Any

from headzoo.data.storage import values
from headzoo.errors import UserError
from headzoo.models.specs.base import ModelSpec
from headzoo.process import process_count
from headzoo.splits.loading import Splits

FILE = "headzoo_run.json"
# Options that start so leave the weights as they are. Of the files, the rows are compared, not the names.
FREE_OPTIONS = (
    *("train_file", "validation_file", "test_file", "taxonomy_file", "report", "card_", "run_name", "project"),
    *("trackio_", "disable_tqdm", "log_", "logging_", "save_total_limit", "ddp_timeout", "allow_unreadable"),
    *("per_device_eval_batch_size", "dataloader_num_workers", "dataloader_pin_memory", "dataloader_prefetch_factor"),
)
ADVICE = "Undo the change, or start anew with --overwrite_output_dir and without --resume_from_checkpoint."


@dataclass
class RunRecord:
    labels: list[str]
    rows: dict[str, str]  # checksums, by what they are of
    options: dict[str, Any]
    config: str  # a checksum, for what the others do not show, such as the descriptions of the labels

    @classmethod
    def of(cls, spec: ModelSpec, splits: Splits, recipe: Mapping[str, Any]) -> "RunRecord":
        rows = {
            f"{what} of the {split} rows": _checksum(values(dataset, column) if dataset else [])
            for split, dataset in [("training", splits.train), ("validation", splits.validation)]
            for what, column in [("texts", "input"), ("labels", "target")]
        }
        options = {f"--{name}": value for name, value in recipe.items() if not name.startswith(FREE_OPTIONS)}
        options["the number of processes"] = process_count()
        config = {name: value for name, value in vars(spec).items() if isinstance(value, list)}
        return cls(spec.label_names(), rows, json.loads(json.dumps(options, default=str)), _checksum([config]))

    def save(self, checkpoint: Path) -> None:
        checkpoint.mkdir(parents=True, exist_ok=True)
        (checkpoint / FILE).write_text(json.dumps(asdict(self)), encoding="utf-8")

    def check(self, checkpoint: Path, source: str) -> None:
        """Refuse a checkpoint of another run. `source` names the training table."""
        try:
            earlier = RunRecord(**json.loads((checkpoint / FILE).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise UserError(
                f"cannot resume from {checkpoint}: it has no {FILE} to tell its rows and options. "
                "Start anew with --overwrite_output_dir and without --resume_from_checkpoint."
            ) from error
        if change := self._change_from(earlier, source):
            raise UserError(f"cannot resume from {checkpoint}: {change}. {ADVICE}")

    def _change_from(self, earlier: "RunRecord", source: str) -> str | None:
        """Other rows change some defaults, and some options change the rows, so all that differs is named."""
        changes = []
        if new := sorted(set(self.labels) - set(earlier.labels)):
            changes.append(f"the label {new[0]!r} is new")
        if gone := sorted(set(earlier.labels) - set(self.labels)):
            changes.append(f"the label {gone[0]!r} is gone")
        if parts := [part for part, checksum in self.rows.items() if earlier.rows.get(part) != checksum]:
            changes.append(f"the {parts[0]} have changed" + (f" ({source})" if "training" in parts[0] else ""))
        for name in earlier.options | self.options:
            before, now = (record.options.get(name, "not given") for record in (earlier, self))
            if before != now:
                changes.append(f"{name} was {before} and is {now}")
        if not changes and self.config != earlier.config:
            changes.append("the labels' descriptions or order have changed")
        return "; ".join(changes)


def _checksum(items: Iterable[Any]) -> str:
    digest = blake2b(digest_size=16)
    for item in items:
        digest.update(json.dumps(item, sort_keys=True, default=str).encode() + b"\n")
    return digest.hexdigest()
