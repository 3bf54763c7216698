"""From a path in the configuration to the files that it means."""

import glob
import re
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from phenoz.errors import InputError, did_you_mean

MAX_FILES = 1_000_000

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_COMPANION = re.compile(
    r"^([._]|~\$|(readme|license|licence|md5sums?|sha\d+sums?)(\.\w+)?$|thumbs\.db$)"
    r"|^data_thumbnail\.parquet$"
    r"|\.(md|rst|ya?ml|json|log|columns|properties|crc|md5|sha\d+|png|pdf|html|py|sh|ipynb)$",
    re.IGNORECASE,
)


def find_files(pattern: str) -> list[Path]:
    """Return the tables that a file, folder or glob names, with part2 before part10."""
    path = Path(pattern)
    matches = [path] if path.exists() else map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207
    files: dict[Path, Path] = {}
    for match in matches:
        if match != path and _is_passed_over(match):
            continue
        for file in _tables_in(match) if match.is_dir() else [match]:
            files.setdefault(file.resolve(), file)
    if len(files) > MAX_FILES:
        raise InputError(f"{pattern} names more files than the limit of {MAX_FILES:,}.")
    if path.is_dir() and not files:
        raise InputError(f"the folder {path} holds no tables.")
    if not files:
        siblings = [file.name for file in path.parent.glob("*")]
        raise InputError(f"no file matches {pattern}.{did_you_mean(path.name, siblings)}")
    return sorted(files.values(), key=_natural_order)


def partition_keys(pattern: str, files: list[Path]) -> dict[Path, dict[str, int | str | None]]:
    """Return each file's hive keys: the folders such as ``tract=1`` that the `pattern` ranges over.

    A key holds integers if it does so for every file, with None for a null, and otherwise text.
    """
    parts = Path(pattern).parts
    fixed = len(parts if Path(pattern).exists() else list(takewhile(_is_literal, parts)))
    found = [
        {
            match[1]: unquote(match[2]).replace(_NULL_PARTITION, "")
            for folder in file.parts[fixed:-1]
            if (match := re.fullmatch(r"(\w+)=(.*)", folder))
        }
        for file in files
    ]
    text = {k for keys in found for k in keys if not re.fullmatch(r"(-?[0-9]{1,18})?", keys[k])}
    return {
        file: {
            key: word if key in text else int(word) if word else None for key, word in keys.items()
        }
        for file, keys in zip(files, found, strict=True)
    }


def _is_literal(part: str) -> bool:
    return not glob.has_magic(part)


def _tables_in(folder: Path) -> list[Path]:
    """List a folder's tables. Of a HATS collection take the primary: its margins repeat rows."""
    collection = folder / "collection.properties"
    if collection.is_file():
        primary = _property(collection, "hats_primary_table_url")
        if not primary:
            raise InputError(f"{collection} names no primary table. Set path to that table.")
        folder = folder / primary
    if _hats_kind(folder):
        folder = folder / "dataset"
    # What lies beside HATS's partitions describes them, or repeats some of their rows.
    entries = list(folder.glob("Norder=*")) or list(folder.iterdir())
    return [
        file
        for entry in entries
        if not _is_passed_over(entry)
        for file in (_tables_in(entry) if entry.is_dir() else [entry])
    ]


def _is_passed_over(entry: Path) -> bool:
    """Say whether a folder or glob leaves this out: notes, our own results, or HATS's extras."""
    if _COMPANION.search(entry.name):
        return True
    return entry.is_dir() and (
        (entry / ".phenoz").is_dir() or _hats_kind(entry) not in (None, "object", "source")
    )


def _hats_kind(folder: Path) -> str | None:
    """Return what a HATS folder holds, such as "object" or "margin"; None for any other."""
    for file in (folder / "hats.properties", folder / "properties"):
        if file.is_file():
            return _property(file, "dataproduct_type") or "object"
    return None


def _property(file: Path, name: str) -> str | None:
    match = re.search(rf"^{name}\s*=\s*(\S+)", file.read_text("utf-8", "replace"), re.MULTILINE)
    return match[1] if match else None


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], str(path)
