"""Writing a run's splits as files, for `headzoo split`."""

from pathlib import Path

from headzoo.data.locks import sole_writer
from headzoo.data.output import write_csv, writing
from headzoo.errors import UserError
from headzoo.settings.run_settings import Settings
from headzoo.splits.loading import SPLITS, load_splits, open_tables


def write_splits(settings: Settings) -> dict[str, int]:
    """Write the rows that training would use as `SPLIT.csv`, with all their columns. Returns how many each has."""
    if settings.run.output_dir is None:
        raise UserError("split needs --output_dir")
    folder = Path(settings.run.output_dir).expanduser()
    with sole_writer(folder):
        return _write_splits(settings, {name: folder / f"{name}.csv" for name in SPLITS})


def _write_splits(settings: Settings, files: dict[str, Path]) -> dict[str, int]:
    sources = [Path(source).expanduser() for name in SPLITS for source in getattr(settings.run, f"{name}_file") or ()]
    for file in filter(Path.exists, files.values()):
        if any(source.exists() and file.samefile(source) for source in sources):
            raise UserError(f"{file} is one of the files to read. Choose another --output_dir.")
        if not settings.run.overwrite_output_dir:
            raise UserError(f"{file} already exists. Choose another --output_dir, or add --overwrite_output_dir.")
    splits, counts = load_splits(settings, {}), {}
    for name, file in files.items():
        if (rows := getattr(splits, name)) is None:
            file.unlink(missing_ok=True)  # an earlier split's rows may now be training rows
            continue
        tables, _ = open_tables(settings, {})
        table, wanted = tables.get(name, tables["train"]), set(rows["row"][:])
        with writing(file, as_csv=True) as stream:
            write_csv(stream, (row for number, (_, row) in enumerate(table.rows) if number in wanted), table.columns)
        counts[name] = len(wanted)
    return counts
