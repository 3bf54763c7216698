"""BPZ's .columns file, which names the columns of a catalogue by their numbers."""

import re
from pathlib import Path

from phenoz.catalog.columns import is_number
from phenoz.errors import InputError

MAX_BYTES = 1 << 20

_ENTRY = re.compile(r"(\S+)\s+([0-9]{1,5}(?:\s*,\s*[0-9]{1,5})*)(\s.*)?")
_REMEDY = "Correct it, or list the names under columns, as in [id, g, g_err]."


def read_bpz_columns(path: str, width: int) -> list[str]:
    """Return `width` names: NAME and NAME_err for a filter, and colN where the file has none."""
    names: dict[int, str] = {}
    aliases: dict[int, str] = {}
    for line in _read_lines(path):
        entry = _ENTRY.fullmatch(line)
        numbers = [int(number) for number in entry[2].split(",")] if entry else []
        if not entry or not all(1 <= number <= width for number in numbers):
            raise InputError(
                f'has {width} values in a row, which "{line[:80]}" in {path} does not fit. '
                f"{_REMEDY}"
            )
        if len(numbers) == 2 and entry[1] != "OTHER":
            _refuse_corrections((entry[3] or "").split(), entry[1], path)
            names |= {numbers[0]: entry[1], numbers[1]: f"{entry[1]}_err"}
        elif len(numbers) == 1:  # M_0 repeats a filter's column, which keeps the filter's name.
            aliases[numbers[0]] = entry[1]
    return [(aliases | names).get(number, f"col{number}") for number in range(1, width + 1)]


def _read_lines(path: str) -> list[str]:
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"takes its column names from {path}, which cannot be opened: {error.strerror}. "
            f"{_REMEDY}"
        ) from None
    if len(text) > MAX_BYTES:
        raise InputError(f"takes its column names from {path}, over {MAX_BYTES:,} bytes. {_REMEDY}")
    return [entry for line in text.splitlines() if (entry := line.partition("#")[0].strip())]


def _refuse_corrections(words: list[str], band: str, path: str) -> None:
    """The `words` are the system, the zero point's error and its offset."""
    has_offset = any(not is_number(word) or float(word) for word in words[2:3])
    if has_offset or any(word.upper() != "AB" for word in words[:1]):
        raise InputError(
            f"is not in plain AB magnitudes: {path} gives {band} as {' '.join(words)}. phenoz "
            "applies neither Vega's zero points nor offsets. Add them to the catalogue, and set "
            "that line to AB with an offset of 0."
        )
