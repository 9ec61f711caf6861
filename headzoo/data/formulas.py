"""Cells that a spreadsheet would run as formulas. In a CSV file that we write, an apostrophe keeps them text."""

import re

# A signed number, or a sign alone, is no formula. Apostrophes that the text itself starts with are passed over, so
# that such a text gets one more, and taking one off gives every text back.
FORMULA = re.compile(r"'*(?![+-][\d.,]*$)\s*[=+\-@]")


def as_text(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) else cell


def as_it_was(cell: str) -> str:
    return cell.removeprefix("'") if FORMULA.match(cell) else cell
