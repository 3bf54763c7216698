"""From the names of columns alone: which are errors of which, and which differ by a band."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from phenoz.pipeline.drafting.filters import wavelength
from phenoz.pipeline.drafting.sample import squashed

#: What marks an error's name, by the key of `CatalogSettings` that it would go under.
_MARKS = {
    "flux_ivar": re.compile("ivar|invvar", re.IGNORECASE),
    "flux_var": re.compile("variance|var|cov", re.IGNORECASE),
    "flux_err": re.compile("errors?|errs?|uncertainty|unc|sigma|sig|^e|^d|e$", re.IGNORECASE),
}
_WORD = re.compile(r"[^_.\s/]+")
_GLUED = re.compile(r"(?:mag|flux)(.+)|(.+?)(?:mag|flux)", re.IGNORECASE)
_QUANTITY = re.compile(r"flux|mag|lup|true|aper|psf|model|auto|^[fm][_.]|\d[pm]$", re.IGNORECASE)
_COLOUR = re.compile(r"colou?r|minus", re.IGNORECASE)
LOOKS_PHOTOMETRIC = re.compile(r"flux|mag|lup|^f[_\d]", re.IGNORECASE)


@dataclass(frozen=True)
class Pair:
    """A column, the column of its errors, and the kind of error: a key of `_MARKS`."""

    value: str
    error: str
    error_key: str


def find_pairs(columns: Sequence[str]) -> list[Pair]:
    """Return the columns that have errors, in the file's order."""
    exact = {squashed(name): name for name in columns}
    any_case = {text.lower(): name for text, name in exact.items()}
    ranked: dict[str, list[tuple[int, bool, Pair]]] = defaultdict(list)
    for error in (name for name in columns if not _COLOUR.search(name)):
        for rank, text, key in _possible_values(squashed(error)):
            value = exact.get(text) or any_case.get(text.lower())
            if value is not None and value != error:
                ranked[value].append((rank, key != "flux_err", Pair(value, error, key)))
                if value.lower() != "z":  # Which may be the redshift, and e_z belong to f_z.
                    break
    return [min(ranked[name], key=lambda each: each[:2])[2] for name in columns if name in ranked]


def _possible_values(error: str) -> Iterator[tuple[int, str, str]]:
    """Yield the name without its mark, and then with the mark standing for flux or magnitude."""
    for rank, stand_in in enumerate(("", "flux", "mag", "f", "m")):
        for key, mark in _MARKS.items():
            for match in mark.finditer(error):
                yield rank, error[: match.start()] + stand_in + error[match.end() :], key


def find_series(pairs: Sequence[Pair]) -> list[dict[str, Pair]]:
    """Group pairs whose names differ in one part, by that part: from blue to red, if bands."""
    groups: dict[tuple[str, str, str], dict[str, Pair]] = defaultdict(dict)
    for pair in pairs:
        for start, stop in _parts(pair.value):
            pattern = pair.value[:start], pair.value[stop:], pair.error_key
            groups[pattern][pair.value[start:stop]] = pair
    series = [bands for group in groups.values() if len(bands := _known_bands(group)) > 1]
    unnamed = [
        {part: pair for part, pair in group.items() if LOOKS_PHOTOMETRIC.search(pair.value)}
        for group in groups.values()
    ]
    return series or [group for group in unnamed if len(group) > 2]


def _parts(name: str) -> Iterator[tuple[int, int]]:
    """Yield each span that could be a band: g in flux_g and in gmag, HSC_g in HSC_g_FLUX."""
    words = list(_WORD.finditer(name))
    for word, after in zip(words, [*words[1:], None], strict=False):
        yield word.span()
        if glued := _GLUED.fullmatch(word[0]):
            start, stop = glued.span(1 if glued[1] else 2)
            yield word.start() + start, word.start() + stop
        if after and not _QUANTITY.search(name[word.start() : after.end()]):
            yield word.start(), after.end()


def _known_bands(group: dict[str, Pair]) -> dict[str, Pair]:
    """Keep the filters, but not a second measurement in one, such as flux_deep_g by flux_g."""
    known = {part: found for part in group if (found := wavelength(part))}
    words = {part: found for part, found in known.items() if _WORD.fullmatch(part)}
    for part, found in known.items():
        if found not in words.values():
            words[part] = found
    return {part: group[part] for part in sorted(words, key=words.__getitem__)}


def as_pattern(names: Sequence[str], bands: Sequence[str]) -> str | list[str]:
    """Return the pattern that gives each band's column, or else the columns."""
    first, band = names[0], bands[0]
    for start in range(len(first)):
        pattern = first[:start] + "{band}" + first[start + len(band) :]
        if [pattern.replace("{band}", each) for each in bands] == list(names):
            return pattern
    return list(names)
