"""Which encoding a text file is read in."""

import logging
import re

import chardet

from headzoo.errors import UserError

log = logging.getLogger(__name__)
UNICODE = ("utf-8", "utf-8-sig", "utf-16")
WESTERN = "cp1252"
# These are only ever suggested: some differ in a few letters, so a wrong guess would be easy to miss.
OTHERS = (
    *("cp1250", "iso8859-2", "cp1254", "cp1257", "cp1251", "koi8-r", "cp866", "cp1253", "cp1255", "cp1256", "cp874"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
# By how much of chardet's confidence a guess must lead WESTERN, which on a few words such as "£5" may trail a little.
# Accented letters also look much like Big5, and Italian's like Windows-1251.
LEAD, LARGER_LEADS = 0.02, {"big5hkscs": 0.05, "cp1251": 0.05}
SHOWN_CHARACTERS = 40


def check_encoding(name: str) -> None:
    try:
        "".encode(name)
    except (LookupError, ValueError) as error:
        raise UserError(f"--encoding {name!r} is unknown. Give a name such as utf-8, cp1250 or shift_jis.") from error


def choose_encoding(file: str, sample: bytes, asked: str | None) -> str:
    """`sample` is from where the file is not ASCII. `asked` is only for a file that is not Unicode."""
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=(*UNICODE, WESTERN, *OTHERS), compat_names=False
    )
    best = guesses[0]["encoding"]
    if not sample or best is None:
        return asked or "utf-8-sig"
    if best in UNICODE:
        return best
    if asked:
        return asked
    intact = sample.decode("utf-8", "ignore")
    if sum(not letter.isascii() for letter in intact) > len(sample) - len(intact.encode()):
        return "utf-8-sig"  # it is damaged, and reading it says where
    confidence = {guess["encoding"]: guess["confidence"] for guess in guesses}
    is_leading = confidence[best] - confidence.get(WESTERN, -1) > LARGER_LEADS.get(best, LEAD)
    western = _excerpt(sample, WESTERN)
    if is_leading and sample.decode(best, "replace") != sample.decode(WESTERN, "replace"):
        raise UserError(
            f"{file}: not UTF-8 text. With --encoding {best} it has {_excerpt(sample, best)!r}, and with "
            f"--encoding {WESTERN}, {western!r}. Give the right encoding, or save the file as UTF-8."
        )
    log.warning("%s is not UTF-8. Read as %s, it has %r. If that is wrong, give --encoding.", file, WESTERN, western)
    return WESTERN


def _excerpt(sample: bytes, encoding: str) -> str:
    """The words in which encodings differ."""
    words = dict.fromkeys(re.split(r'[ \t\r\n,;"]', sample.decode(encoding, "replace")))
    return " ".join(word for word in words if not word.isascii())[:SHOWN_CHARACTERS]
