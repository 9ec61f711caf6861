"""Pairs cut from running text: each row's second sentence is the next row's first."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from headzoo.data.columns import cell_text
from headzoo.data.tables import Row, Table
from headzoo.models.runtime.sentences import pairs_in_context


def is_running_text(pairs: Iterable[Sequence[str]]) -> bool:
    runs_on = [before[1] == after[0] for before, after in pairwise(pairs)]
    return 2 * sum(runs_on) > len(runs_on) + 1


def with_context(table: Table, names: Sequence[str], context: int) -> Table:
    """Each row with neighbouring sentences in its two cells, as far as the rows around it run on."""
    first, second = names

    def widen(run: list[tuple[str, Row]]) -> Iterator[tuple[str, Row]]:
        sentences = [row[first] for _, row in run[:1]] + [row[second] for _, row in run]
        for (place, row), pair in zip(run, pairs_in_context(sentences, context), strict=True):
            yield place, row | dict(zip(names, pair, strict=True))

    def rows() -> Iterator[tuple[str, Row]]:
        run: list[tuple[str, Row]] = []
        for place, row in table.parse(lambda row: row | {name: cell_text(row.get(name)) for name in names}):
            if run and run[-1][1][second] != row[first]:
                yield from widen(run)
                run = []
            run.append((place, row))
        yield from widen(run)

    return Table(table.name, table.columns, rows())
