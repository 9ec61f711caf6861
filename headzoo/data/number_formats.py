"""Numbers and dates as a sheet shows them. Excel stores `1.10` as 1.1 with the format `0.00`."""

import re
from datetime import date, datetime, time
from decimal import MAX_PREC, ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

# Quoted text, a note in brackets, an escaped or padding character, a run of a date's letter, or one character.
TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|y+|m+|d+|h+|s+|.', re.IGNORECASE)
DIGITS = ("0", "#", "?")  # only the first shows a zero that the number does not need
EXACT = Context(prec=MAX_PREC, rounding=ROUND_HALF_UP)
LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd h:mm"}  # Excel shows these as each country likes


def number_as_shown(number: float, number_format: str) -> str:
    """Formats with fractions, exponents or conditions give the plain number."""
    plain = str(number) if isinstance(number, int) else f"{number:.15G}"  # Excel keeps 15 digits
    sections = _sections(number_format)
    section = 1 if number < 0 and len(sections) > 1 else 2 if number == 0 and len(sections) > 2 else 0
    tokens = sections[section]
    if not {*DIGITS} & {*tokens} or re.search(r"[0#?]/[#?\d]|[eE][+-]0|\[[<>=]", number_format):
        return plain
    size = abs(Decimal(plain)) * 100 ** tokens.count("%")
    point = tokens.index(".") if "." in tokens else len(tokens)
    before, after = tokens[:point], tokens[point + 1 :]
    places = sum(token in DIGITS for token in after)
    size /= 1000 ** len(re.findall(r"(?<=[0#?]),(?![0#?])|(?<=[0#?],),", "".join(token[0] for token in tokens)))
    whole, _, decimals = f"{EXACT.quantize(size, Decimal(10) ** -places):f}".partition(".")
    sign = "-" if number < 0 and section == 0 else ""
    return (sign + _whole_part(whole, before) + _decimal_part(decimals, after)).strip()


def _whole_part(digits: str, tokens: list[str]) -> str:
    """Digits fill their places from the right, as in `000-00`, and the first place takes all that are left."""
    places = [index for index, token in enumerate(tokens) if token in DIGITS]
    left = digits.lstrip("0").zfill(tokens.count("0"))
    shown = list(map(_literal, tokens))
    if not places:
        return "".join(shown) + left
    if left and "," in tokens[places[0] : places[-1]]:
        return "".join([*shown[: places[0]], f"{int(left):,}", *shown[places[-1] + 1 :]])
    for index in reversed(places[1:]):
        left, shown[index] = left[:-1], left[-1:]
    shown[places[0]] = left
    return "".join(shown)


def _decimal_part(digits: str, tokens: list[str]) -> str:
    needed = digits.rstrip("0").ljust(tokens.count("0"), "0")
    left = iter(needed)
    shown = "".join(next(left, "") if token in DIGITS else _literal(token) for token in tokens)
    return f".{shown}" if needed else shown


def date_as_shown(value: date | time, number_format: str) -> str:
    """A day at midnight has no time, whatever its format."""
    moment = value if isinstance(value, datetime) else _as_moment(value)
    tokens = _sections(LOCAL_DATES.get(number_format, number_format))[0]
    keys = [token.lower() for token in tokens]
    letters = [key[0] for key in keys]
    if "d" in letters and "h" in letters and moment.time() == time():
        end = max(index for index, letter in enumerate(letters) if letter in "yd") + 1
        tokens, keys = tokens[:end], keys[:end]
    if not {*letters} & {*"ymdhs"} or "general" in keys:
        return value.isoformat()

    hour = (moment.hour % 12 or 12) if "am/pm" in keys else moment.hour
    numbers = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}
    words = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A", "am/pm": "%p"}
    shown = []
    for index, (token, key) in enumerate(zip(tokens, keys, strict=True)):
        if key in words:
            shown.append(moment.strftime(words[key]))
        elif key[0] in numbers:
            is_minute = key[0] == "m" and (":" in letters[index + 1 : index + 2] or letters[index - 1] in ":h")
            shown.append(str(moment.minute if is_minute else numbers[key[0]]).zfill(len(key)))
        else:
            shown.append(token if token == "," else _literal(token))
    return "".join(shown).strip()


def _as_moment(value: date | time) -> datetime:
    return datetime.combine(date.min, value) if isinstance(value, time) else datetime.combine(value, time())


@lru_cache(maxsize=256)
def _sections(number_format: str) -> list[list[str]]:
    """The tokens for positive numbers, then perhaps those for negative ones and for zero."""
    sections: list[list[str]] = [[]]
    for token in TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    """What a token shows that stands for no part of the value."""
    if token.startswith("[$"):  # a currency and its locale, as in [$€-407]
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*,":  # colours, padding, and the mark for thousands
        return ""
    return token[1:] if token[0] == "\\" else token.strip('"')
