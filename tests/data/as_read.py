"""A helper of the tests in this folder."""

from headzoo.splits.rows import labelled_rows
from headzoo.tasks import TASKS


def rows_of(source, task="hierarchy", **options):
    """A task's (input, target) for each labelled row."""
    reader = TASKS[task].reader
    columns = reader.columns_class(**options)
    table = reader.open_all(source, "data", columns)
    return [(row["input"], row["target"]) for row in labelled_rows(reader, table, columns)]
