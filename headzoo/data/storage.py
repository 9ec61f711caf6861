"""Rows as Arrow on disk, in a file that has no name, so that no copy of them outlives the process."""

import mmap
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from headzoo.errors import write_errors

# datasets takes most of a second to import, which a mistake in a file should not wait for.
if TYPE_CHECKING:
    from datasets import Dataset as Rows
else:
    Rows = Any
BATCH_ROWS = 1000
ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


def on_disk(batches: Iterable[Mapping[str, Any]]) -> Rows:
    """Each batch of columns keeps its own types until the end, since an early one may hold only empty lists."""
    with write_errors(f"the rows to {tempfile.gettempdir()} (TMPDIR)"), tempfile.TemporaryFile() as file:
        count = 0
        for count, batch in enumerate(batches, 1):  # noqa: B007
            table = pa.table(batch)
            with pa.ipc.new_stream(pa.PythonFile(file, "w"), table.schema) as writer:
                writer.write_table(table)
        from datasets import Dataset
        from datasets.fingerprint import generate_random_fingerprint

        if not count:
            return Dataset.from_dict({"input": [], "target": []})
        file.flush()
        mapped = pa.BufferReader(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    tables = [pa.ipc.open_stream(mapped).read_all() for _ in range(count)]
    # Given no fingerprint, `Dataset` would hash every row to make one.
    return Dataset(pa.concat_tables(tables, promote_options="permissive"), fingerprint=generate_random_fingerprint())


def values(rows: Rows, column: str) -> Iterator[Any]:
    """A column, read a batch at a time."""
    for start in range(0, len(rows), BATCH_ROWS):
        yield from rows[start : start + BATCH_ROWS][column]


def each_row(rows: Rows) -> Iterator[dict[str, Any]]:
    for batch in rows.iter(BATCH_ROWS):
        yield from (dict(zip(batch, cells, strict=True)) for cells in zip(*batch.values(), strict=True))


def evenly_spaced(rows: int, most: int) -> range:
    """Row numbers for a check that need not read them all."""
    return range(0, rows, rows // most + 1)


def previewed(items: Iterator[ItemT], look: Callable[[Iterator[ItemT]], ResultT]) -> tuple[ResultT, Iterator[ItemT]]:
    """What `look` makes of a stream, and the whole stream again. The items that it reads wait on disk."""
    file, count = tempfile.TemporaryFile(), 0  # noqa: SIM115

    def kept() -> Iterator[ItemT]:
        nonlocal count
        for item in items:
            pickle.dump(item, file)
            count += 1
            yield item

    def again() -> Iterator[ItemT]:
        with file:
            yield from (pickle.load(file) for _ in range(count))
        yield from items

    with write_errors(f"the rows to {tempfile.gettempdir()} (TMPDIR)"):
        result = look(kept())
        file.seek(0)
    return result, again()
