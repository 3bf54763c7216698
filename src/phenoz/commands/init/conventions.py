"""The table in conventions.yaml, and what it says of a column's or a band's name."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

WORD = re.compile(r"[^_.\s/]+")
#: Filters are numbered in nanometres or, in the infrared, in tens of them.
_NUMBERED = re.compile(r"(?:f|ia|ib|nb)(\d{3,4})(?:w2?|m|n|lp)?")
_BLUEST_IN_NANOMETRES = 218

TABLE: dict[str, Any] = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
WORDS = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in TABLE["words"].items()}
_INSTRUMENT = "|".join(TABLE["instruments"])
_VARIANT = rf"(?:{_INSTRUMENT})?([ubgvrizyjhk])(?:\d|[+*'c]|pp?|star|prime|{_INSTRUMENT})?"


@dataclass(frozen=True)
class SurveyPhotometry:
    """An entry under a survey's ``photometry``. `rank` is its place there."""

    survey: str
    rank: int
    value: str
    error: str
    error_key: str = "flux_err"
    limit: str = ""
    band: str = ".+"
    zero_point: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Conventions:
    """What the table says of one file: its surveys' entries, and then the general ones."""

    names: dict[str, list[str]]
    secure: dict[str, str]
    photometry: list[SurveyPhotometry]

    @classmethod
    def of(cls, columns: Sequence[str]) -> Self:
        """Recognise the surveys from a file's `columns`."""
        found = cls(dict(TABLE["names"]), {}, [])
        for survey, entry in TABLE["surveys"].items():
            if matching(columns, [entry["known_by"]]):
                for kind, patterns in entry.get("names", {}).items():
                    found.names[kind] = [*patterns, *found.names[kind]]
                found.secure.update(entry.get("secure", {}))
                for rank, keys in enumerate(entry.get("photometry", [])):
                    found.photometry.append(SurveyPhotometry(survey, rank, **keys))
        return found


def matching(columns: Sequence[str], patterns: Iterable[str]) -> list[str]:
    """Return the columns whose names match a pattern of the table, those of the first first."""
    forms = [(name, squashed(n).lower()) for name in columns for n in (name, name.split(".")[-1])]
    return list({name: 0 for each in patterns for name, form in forms if re.fullmatch(each, form)})


def squashed(name: str) -> str:
    """Return a name without its separators."""
    return "".join(WORD.findall(name))


def filter_of(band: str, *, strict: bool = False) -> str | None:
    """Return the one filter in a name, beside instruments or, unless `strict`, one other word."""
    words = [word for word in WORD.findall(band) if word.lower() not in TABLE["instruments"]]
    filters = list(filter(_nanometres, words))
    is_band = len(words) == 1 or (len(WORD.findall(band)) == 2 and not strict)
    return filters[0] if is_band and len(filters) == 1 else None


def wavelength(band: str) -> int:
    """Return a band's wavelength in nanometres, or 0 if its name is not a filter's."""
    return _nanometres(filter_of(band) or "")


def _nanometres(word: str) -> int:
    filters, name = TABLE["filters"], word.lower()
    if known := filters.get(word) or filters.get(name):
        return int(known)
    if match := _NUMBERED.fullmatch(name):
        return int(match[1]) * (10 if int(match[1]) < _BLUEST_IN_NANOMETRES else 1)
    match = re.fullmatch(_VARIANT, name)
    return int(filters[match[1]]) + 1 if match else 0  # Just after the plain band.
