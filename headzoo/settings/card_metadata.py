"""A licence and languages as people write them, in the form that the Hub takes. It rejects a card with any other."""

import re

from headzoo.errors import UserError, suggestion

CREATIVE_COMMONS = {
    "by": "2.0 2.5 3.0 4.0",
    "by-sa": "3.0 4.0",
    "by-nc": "2.0 3.0 4.0",
    "by-nd": "4.0",
    "by-nc-nd": "3.0 4.0",
    "by-nc-sa": "2.0 3.0 4.0",
}
LICENSES = (
    *("afl-3.0", "agpl-3.0", "apache-2.0", "artistic-2.0", "bsl-1.0", "ecl-2.0", "epl-1.0", "epl-2.0", "etalab-2.0"),
    *("bsd", "bsd-2-clause", "bsd-3-clause", "bsd-3-clause-clear", "eupl-1.1", "eupl-1.2", "gfdl", "isc", "mit"),
    *("gpl", "gpl-2.0", "gpl-3.0", "lgpl", "lgpl-2.1", "lgpl-3.0", "lgpl-lr", "lppl-1.3c", "mpl-2.0", "ms-pl", "ncsa"),
    *("ofl-1.1", "osl-3.0", "postgresql", "unlicense", "wtfpl", "zlib", "odbl", "odc-by", "pddl", "c-uda"),
    *("cdla-permissive-1.0", "cdla-permissive-2.0", "cdla-sharing-1.0", "cc", "cc0-1.0", "openmdw-1.0"),
    *(f"cc-{terms}-{version}" for terms, versions in CREATIVE_COMMONS.items() for version in versions.split()),
    *("openrail", "openrail++", "creativeml-openrail-m", "bigscience-openrail-m", "bigscience-bloom-rail-1.0"),
    *("bigcode-openrail-m", "gemma", "llama2", "llama3", "llama3.1", "llama3.2", "llama3.3", "llama4"),
    *("other", "unknown"),
)
NOT_ONE_LANGUAGE = ("multilingual", "code")


def license_id(name: str) -> str:
    """`MIT` is `mit`, and `Apache License 2.0` is `apache-2.0`."""
    by_key = {_license_key(each): each for each in LICENSES}
    if (found := by_key.get(_license_key(name))) is None:
        raise UserError(
            f"the Hub has no licence {name!r}.{suggestion(name.lower(), LICENSES)} For one of your own, give `other`."
        )
    return found


def _license_key(name: str) -> str:
    return re.sub(r"\blicen[sc]e\b|\bversion\b|v(?=\d)|\.0$|[\s,_-]", "", name.lower().strip())


def language_code(name: str) -> str:
    """`English`, `EN` and `en-US` are `en`."""
    import pycountry  # only a run with --card_language needs it

    name = name.lower().strip()
    if name in NOT_ONE_LANGUAGE:
        return name
    code, languages = re.split("[-_]", name)[0], pycountry.languages
    by_code = languages.get(alpha_2=code) or languages.get(alpha_3=code) or languages.get(bibliographic=code)
    if (language := by_code or languages.get(name=name)) is None:
        raise UserError(f"{name!r} is not a language that the Hub knows. Give its ISO 639 code, such as en or de.")
    return getattr(language, "alpha_2", language.alpha_3)
