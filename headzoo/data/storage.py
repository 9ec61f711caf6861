"""Rows as Arrow on disk, in a file that has no name, so that no copy of them outlives the process."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
from datasets import Dataset
from datasets.fingerprint import generate_random_fingerprint

from headzoo.errors import write_errors

BATCH_ROWS = 1000


def on_disk(batches: Iterable[Mapping[str, Any]]) -> Dataset:
    """Each batch of columns keeps its own types until the end, since an early one may hold only empty lists."""
    with write_errors(f"the rows to {tempfile.gettempdir()} (TMPDIR)"), tempfile.TemporaryFile() as file:
        count = 0
        for count, batch in enumerate(batches, 1):  # noqa: B007
            table = pa.table(batch)
            with pa.ipc.new_stream(pa.PythonFile(file, "w"), table.schema) as writer:
                writer.write_table(table)
        if not count:
            return Dataset.from_dict({"input": [], "target": []})
        file.flush()
        mapped = pa.BufferReader(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    tables = [pa.ipc.open_stream(mapped).read_all() for _ in range(count)]
    # Given no fingerprint, `Dataset` would hash every row to make one.
    return Dataset(pa.concat_tables(tables, promote_options="permissive"), fingerprint=generate_random_fingerprint())


def values(rows: Dataset, column: str) -> Iterator[Any]:
    """A column, read a batch at a time."""
    for start in range(0, len(rows), BATCH_ROWS):
        yield from rows[start : start + BATCH_ROWS][column]


def evenly_spaced(rows: int, most: int) -> range:
    """Row numbers for a check that need not read them all."""
    return range(0, rows, rows // most + 1)
