"""CosmoSIS's twopoint FITS: a table for each statistic, n(z) tables and a covariance image."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import count, takewhile
from pathlib import Path

import numpy as np
from astropy.io import fits

from phenoz.arrays import FloatArray
from phenoz.cosmology.twopoint import STATISTIC_NAMES, STATISTICS, Layout, TwoPoint
from phenoz.errors import InputError, did_you_mean
from phenoz.export.cosmosis import nz_table
from phenoz.export.twopoint.requirements import (
    ARCMINUTES,
    bins_used,
    check_count,
    choose_sample,
    from_points,
    pass_over,
    sample_called,
    with_pairs_kept,
)
from phenoz.nz import RedshiftDistribution

#: QUANT1 and QUANT2 of each of `STATISTICS`.
QUANTITIES = (
    *(("G+R", "G+R"), ("G-R", "G-R"), ("GPR", "G+R"), ("GPR", "GPR")),
    *(("GEF", "GEF"), ("GPF", "GEF"), ("GPF", "GPF")),
)


def read(path: Path, names: Mapping[str, str | None]) -> TwoPoint:
    """Read the points in the file's order. `names` may name the source and lens n(z)."""
    with fits.open(path) as extensions:
        from_phenoz = extensions[0].header.get("PHENOZ") is True
        tables = _statistic_tables(extensions)
        check_count(sum(table.extension.header["NAXIS2"] for table in tables))
        kernels = {kernel for table in tables for kernel in table.kernels}
        chosen, nz, stored = {}, {}, _nz_tables(extensions)
        for sample, asked in names.items():
            used = {name for owner, name in kernels if owner == sample}
            if asked is not None and f"nz_{asked.lower()}" in used:
                asked = f"nz_{asked}"
            chosen[sample] = choose_sample(sample, used, asked)
            name = asked or chosen[sample] or f"nz_{sample}"
            if asked or name in stored:
                nz[sample] = read_nz_table(_named_table(stored, name))
        kept = [t for t in tables if all(chosen[sample] == name for sample, name in t.kernels)]
        check_count(len(kept))
        parts = [table.layout() for table in kept]
        columns = [field.name for field in fields(Layout) if field.default is not None]
        layout = Layout(*(np.concatenate([getattr(part, c) for part in parts]) for c in columns))
        pairs = (
            np.concatenate([t.column(name) for t in kept]) for name in ("PAIRS_KEPT", "NPAIRS")
        )
        layout = with_pairs_kept(layout, *pairs)
        values = np.concatenate([table.extension.data["VALUE"] for table in kept], dtype=float)
        covariance = _covariance(extensions, kept)
    return TwoPoint(layout, values, covariance, nz.get("source"), nz.get("lens"), from_phenoz)


def read_nz(path: Path, sample: str) -> RedshiftDistribution:
    """Read the n(z) that the file's data use for `sample`, or else the one named for it."""
    with fits.open(path) as extensions:
        return read_nz_table(sample_table(extensions, sample))


def sample_table(extensions: fits.HDUList, sample: str) -> fits.BinTableHDU:
    """Return the table that `read_nz` reads."""
    stored = _nz_tables(extensions)
    tables = filter(None, map(_as_statistic, extensions))
    used = {name for table in tables for owner, name in table.kernels if owner == sample}
    return (
        stored[used.pop()] if len(used) == 1 and used <= stored.keys() else _called(stored, sample)
    )


def lacking_nz(extensions: fits.HDUList, sample: str) -> tuple[str, int] | None:
    """Return the name and the bins of an n(z) that the data use for `sample`, if it is absent."""
    tables = list(filter(None, map(_as_statistic, extensions)))
    used = {name for table in tables for owner, name in table.kernels if owner == sample}
    if len(used) != 1 or used <= _nz_tables(extensions).keys():
        return None
    return used.pop(), max(bins_used(table.layout())[sample] for table in tables)


def read_lone_image(path: Path) -> FloatArray | None:
    """Return the file's matrix, if it has one and no data to go with it."""
    with fits.open(path) as extensions:
        images = [image for image in extensions if image.is_image and image.size]
        if len(images) != 1 or any(map(_is_data, extensions)):
            return None
        return np.array(images[0].data, dtype=float)


def write(path: Path, data: TwoPoint) -> None:
    """Write a table for each statistic, in order of first appearance."""
    if data.layout.windows is not None:
        raise InputError("twopoint FITS cannot hold the bands' windows. End the name in .sacc")
    statistic = data.layout.statistic
    blocks = {index: np.flatnonzero(statistic == index) for index in dict.fromkeys(statistic)}
    extensions = [fits.PrimaryHDU()]
    extensions[0].header["PHENOZ"] = data.from_phenoz
    if data.covariance is not None:
        order = np.concatenate(list(blocks.values()))
        image = fits.ImageHDU(data.covariance[np.ix_(order, order)], name="COVMAT")
        image.header["COVDATA"], start = True, 0
        for number, (index, rows) in enumerate(blocks.items()):
            image.header.update({f"STRT_{number}": start, f"NAME_{number}": STATISTIC_NAMES[index]})
            start += len(rows)
        extensions.append(image)
    extensions += [
        _statistic_extension(data.layout.take(rows), data.values[rows]) for rows in blocks.values()
    ]
    for name, nz in (("nz_source", data.sources), ("nz_lens", data.lenses)):
        if nz is not None:
            extensions.append(nz_table(nz, name=name))
    fits.HDUList(extensions).writeto(path)


@dataclass(frozen=True)
class _StatisticTable:
    """A statistic's table. `flipped` marks one that is stored as (source, lens)."""

    extension: fits.BinTableHDU
    statistic: int
    flipped: bool

    @property
    def kernels(self) -> list[tuple[str, str]]:
        """The sample and the name of the n(z), for the first bin and for the second."""
        keys = ("KERNEL_2", "KERNEL_1") if self.flipped else ("KERNEL_1", "KERNEL_2")
        return [
            (sample, str(self.extension.header.get(key, f"nz_{sample}")).lower())
            for sample, key in zip(STATISTICS[self.statistic].tracers, keys, strict=True)
        ]

    def layout(self) -> Layout:
        names, rows = _column_names(self.extension), self.extension.data
        missing = [name for name in ("BIN1", "BIN2", "VALUE") if name not in names]
        if "ANG" not in names and not {"ANGLEMIN", "ANGLEMAX"} <= set(names):
            missing.append("ANG")
        if missing:
            raise InputError(f"the table {self.extension.name} has no column {missing[0]}")
        windows = self.extension.header.get("WINDOWS", "SAMPLE")
        if STATISTICS[self.statistic].harmonic and windows != "SAMPLE":
            raise InputError(
                f'the table {self.extension.name} has the windows "{windows}", which are read '
                "only from sacc files"
            )
        first, second = (np.array(rows[name], dtype=np.int64) - 1 for name in ("BIN1", "BIN2"))
        if self.flipped:
            first, second = second, first
        angle, low, high = (self._scales(name) for name in ("ANG", "ANGLEMIN", "ANGLEMAX"))
        if "ANG" not in names:
            angle = 2 / 3 * (high**2 + high * low + low**2) / (high + low)
        return Layout(np.full(len(rows), self.statistic), first, second, angle, low, high)

    def column(self, name: str) -> FloatArray:
        rows, present = self.extension.data, name in _column_names(self.extension)
        return np.array(rows[name], dtype=float) if present else np.full(len(rows), np.nan)

    def _scales(self, name: str) -> FloatArray:
        """Return a column of angles in arcminutes or of multipoles, and NaN if it is absent."""
        names, table = _column_names(self.extension), self.extension
        if name not in names:
            return np.full(len(table.data), np.nan)
        if STATISTICS[self.statistic].harmonic:
            return np.array(table.data[name], dtype=float)
        candidates = [title for title in (name, "ANG", "ANGLEMIN") if title in names]
        units = [table.header.get(f"TUNIT{names.index(title) + 1}") for title in candidates]
        unit = next(filter(None, units), "").strip().lower()
        for known, factor in ARCMINUTES.items():
            if unit.startswith(known):
                return np.array(table.data[name], dtype=float) * factor
        given = f'is in "{unit}"' if unit else "has no unit"
        raise InputError(
            f"{name} of the table {table.name} {given}. Set its TUNIT to one of "
            + ", ".join(ARCMINUTES)
        )


def _is_data(extension: fits.BinTableHDU) -> bool:
    header = extension.header
    return bool(header.get("2PTDATA") or header.get("CNTDATA") or "QUANT1" in header)


def _quantities(extension: fits.BinTableHDU) -> tuple[str, ...]:
    return tuple(str(extension.header.get(key, "?")).upper() for key in ("QUANT1", "QUANT2"))


def _as_statistic(extension: fits.BinTableHDU) -> _StatisticTable | None:
    quantities = _quantities(extension)
    for flipped, ordered in ((False, quantities), (True, quantities[::-1])):
        if ordered in QUANTITIES:
            return _StatisticTable(extension, QUANTITIES.index(ordered), flipped)
    return None


def _statistic_tables(extensions: fits.HDUList) -> list[_StatisticTable]:
    tables, others = [], []
    for extension in filter(_is_data, extensions):
        quantities = _quantities(extension)
        if table := _as_statistic(extension):
            tables.append(table)
        else:
            others.append(f"{extension.name} (QUANT1, QUANT2 = {', '.join(quantities)})")
    pass_over(others, others_remain=bool(tables))
    return tables


def _covariance(extensions: fits.HDUList, kept: list[_StatisticTable]) -> FloatArray | None:
    """Return the blocks of the `kept` tables, from a matrix that may cover others too."""
    images = [image for image in extensions if image.name.upper() == "COVMAT"]
    images = images or [image for image in extensions if image.header.get("COVDATA")]
    if not images:
        return None
    if len(images) > 1:
        listed = ", ".join(image.name for image in images)
        raise InputError(f"it has several covariances ({listed}). Call only one of them COVMAT")
    header, matrix = images[0].header, np.array(images[0].data, dtype=float)
    numbers = takewhile(lambda number: f"NAME_{number}" in header, count())
    starts = {header[f"NAME_{n}"].lower(): int(header[f"STRT_{n}"]) for n in numbers}
    names = [table.extension.name.lower() for table in kept]
    covered = [
        table
        for table in extensions
        if (table.name.lower() in (*starts, *names) if starts else _is_data(table))
    ]
    lengths = {table.name.lower(): table.header["NAXIS2"] for table in covered}
    if len(lengths) < len(covered):
        raise InputError("two tables have one name, so the covariance cannot be matched to them")
    starts = starts or dict(zip(lengths, np.cumsum([0, *lengths.values()]).tolist(), strict=False))
    _check_blocks(matrix.shape, starts, lengths)
    rows = np.concatenate([starts[name] + np.arange(lengths[name]) for name in names])
    return matrix[np.ix_(rows, rows)]


def _check_blocks(shape: tuple[int, ...], starts: dict[str, int], lengths: dict[str, int]) -> None:
    if absent := sorted(starts.keys() - lengths.keys()):
        raise InputError(
            f"the covariance covers {', '.join(absent)}, and the file has no such table. "
            "Was it truncated?"
        )
    if uncovered := sorted(lengths.keys() - starts.keys()):
        raise InputError(f"the covariance has no block for {', '.join(uncovered)}")
    total = sum(lengths.values())
    if shape != (total, total):
        size = " × ".join(map(str, shape)) or "empty"
        raise InputError(f"the covariance is {size}, and the data have {total} points")
    expected = 0
    for name in sorted(starts, key=lambda name: (starts[name], lengths[name])):
        if starts[name] != expected:
            raise InputError(
                f"the covariance's block for {name} starts at row {starts[name]}, and the "
                f"tables before it have {expected} points"
            )
        expected += lengths[name]


def _statistic_extension(layout: Layout, values: FloatArray) -> fits.BinTableHDU:
    index = layout.statistic[0]
    unit = None if STATISTICS[index].harmonic else "arcmin"
    lower_edges, angular_bin = np.unique(layout.angle_min, return_inverse=True)
    integers = {"BIN1": layout.first + 1, "BIN2": layout.second + 1, "ANGBIN": angular_bin}
    angles = {"ANGLEMIN": layout.angle_min, "ANGLEMAX": layout.angle_max, "ANG": layout.angle}
    numbers = {"VALUE": values, "PAIRS_KEPT": layout.pairs_kept}
    table = fits.BinTableHDU.from_columns(
        [fits.Column(name, "K", array=column) for name, column in integers.items()]
        + [fits.Column(name, "D", array=each) for name, each in numbers.items() if each is not None]
        + [fits.Column(name, "D", unit=unit, array=column) for name, column in angles.items()]
    )
    header = table.header
    header["EXTNAME"] = STATISTIC_NAMES[index]  # CosmoSIS matches it to NAME_n in this case.
    header.update({"2PTDATA": True, "WINDOWS": "SAMPLE", "N_ANG": len(lower_edges)})
    for side, bins in enumerate((layout.first, layout.second)):
        header[f"QUANT{side + 1}"] = QUANTITIES[index][side]
        header[f"KERNEL_{side + 1}"] = f"nz_{STATISTICS[index].tracers[side]}"
        header[f"N_ZBIN_{side + 1}"] = len(np.unique(bins))
    return table


def _nz_tables(extensions: fits.HDUList) -> dict[str, fits.BinTableHDU]:
    """Return the n(z) tables by lower-case name."""
    return {
        table.name.lower() or f"extension {number}": table
        for number, table in enumerate(extensions)
        if isinstance(table, fits.BinTableHDU | fits.TableHDU)
        and (table.header.get("NZDATA") or {"Z_LOW", "Z_MID"} & set(_column_names(table)))
    }


def _column_names(table: fits.BinTableHDU) -> list[str]:
    """Return the columns' names in upper case, without reading the data."""
    return [str(title).upper() for title in table.header["TTYPE*"].values()]


def _named_table(tables: dict[str, fits.BinTableHDU], name: str) -> fits.BinTableHDU:
    """Return the table `name`, with or without its ``nz_``."""
    for candidate in (name.lower(), f"nz_{name.lower()}"):
        if candidate in tables:
            return tables[candidate]
    raise InputError(f'it has no n(z) table "{name}".{did_you_mean(name, tables)}')


def _called(tables: dict[str, fits.BinTableHDU], sample: str) -> fits.BinTableHDU:
    """Return the table whose name says that it is `sample`'s, or the only one that could be."""
    if f"nz_{sample}" in tables:
        return tables[f"nz_{sample}"]
    names = [name for name in tables if not re.search(r"reali[sz]ation", name)]
    if not names:
        raise InputError("it has no n(z) table, with columns Z_LOW, Z_MID, Z_HIGH, BIN1...")
    possible = [name for name in names if sample_called(name) == sample]
    possible = possible or [name for name in names if sample_called(name) is None]
    if len(possible) != 1:
        fault = "several n(z) that could be a" if possible else "no n(z) of a"
        raise InputError(
            f"it has {fault} {sample} sample. Its tables are {', '.join(names)}; "
            f"call the right one nz_{sample}"
        )
    return tables[possible[0]]


def read_nz_table(table: fits.BinTableHDU) -> RedshiftDistribution:
    """Read a histogram. Where the edges do not fit Z_MID, follow Z_MID, as CosmoSIS does.

    Negative densities are kept: clipping them would move the mean.
    """
    names, title = _column_names(table), f"the n(z) table {table.name}".rstrip()
    numbers = sorted(int(name[3:]) for name in names if re.fullmatch(r"BIN\d+", name))
    if not numbers or numbers != list(range(1, len(numbers) + 1)):
        raise InputError(f"{title} needs columns BIN1, BIN2... and has {', '.join(names)}")
    has_edges = {"Z_LOW", "Z_HIGH"} <= set(names)
    if not len(table.data) or not (has_edges or "Z_MID" in names):
        raise InputError(f"{title} needs rows with Z_MID, or with Z_LOW and Z_HIGH")
    z = {name: np.array(table.data[name], dtype=float) for name in names if name[:2] == "Z_"}
    density = np.array([table.data[f"BIN{number}"] for number in numbers], dtype=float)
    if has_edges:
        low, high = z["Z_LOW"], z["Z_HIGH"]
        middle = z.setdefault("Z_MID", (low + high) / 2)
        misfit = np.append(low[1:] - high[:-1], middle - (low + high) / 2)
        if np.all(low < high) and np.abs(misfit).max() < 1e-5:
            edges = np.append(low, high[-1])
            return RedshiftDistribution(edges, density * np.diff(edges))
    return from_points([(z["Z_MID"], row) for row in density])
