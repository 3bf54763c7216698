"""LSST DESC's sacc, in FITS or HDF5. The library reads only tables, and unpickles nothing."""

import re
from collections.abc import Collection, Mapping
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.arrays import IntArray
from phenoz.cosmology.twopoint import STATISTICS, Layout, Statistic, TwoPoint
from phenoz.errors import InputError, did_you_mean
from phenoz.export.twopoint.requirements import (
    bins_used,
    check_count,
    choose_sample,
    from_points,
    pass_over,
    sample_called,
    with_pairs_kept,
)
from phenoz.export.twopoint.sacc_scales import read_scales, scale_tags
from phenoz.nz import RedshiftDistribution

#: sacc's data type for each of `STATISTICS`.
TYPES = (
    "galaxy_shear_xi_plus",
    "galaxy_shear_xi_minus",
    "galaxy_shearDensity_xi_t",
    "galaxy_density_xi",
    "galaxy_shear_cl_ee",
    "galaxy_shearDensity_cl_e",
    "galaxy_density_cl",
)
#: What sacc's generic types of C_l are, if their tracers are of these samples.
GENERIC_TYPES: dict[tuple[str | None, ...], str] = {
    ("cl_ee", "source", "source"): "galaxy_shear_cl_ee",
    ("cl_0e", "lens", "source"): "galaxy_shearDensity_cl_e",
    ("cl_e0", "source", "lens"): "galaxy_shearDensity_cl_e",
    ("cl_00", "lens", "lens"): "galaxy_density_cl",
}
QUANTITIES = {"source": "galaxy_shear", "lens": "galaxy_density"}
_SAMPLE_OF_QUANTITY = {quantity: sample for sample, quantity in QUANTITIES.items()}


def read(path: Path, names: Mapping[str, str | None], *, hdf5: bool) -> TwoPoint:
    """Read the points in the file's order. `names` may give the samples' tracer prefixes."""
    content = load(path, hdf5=hdf5)
    content.data = _with_specific_types(content)
    modelled = np.array([point.data_type in TYPES for point in content.data], dtype=bool)
    others = sorted({point.data_type for point in content.data} - set(TYPES))
    pass_over(others, others_remain=bool(modelled.any()))
    check_count(int(modelled.sum()))
    if others:
        content.keep_indices(modelled)
    statistic = np.array([TYPES.index(point.data_type) for point in content.data])
    pairs = _tracer_pairs(content)
    used = _tracers_used(content, pairs)
    bins, nz = {}, {}
    for sample, asked in names.items():
        asked = asked and asked.rstrip("_")
        prefix = choose_sample(sample, {split_name(name)[0] for name in used[sample]}, asked)
        members = _tracers_of(prefix, {*content.tracers, *used[sample]})
        bins[sample] = {name: number for number, name in enumerate(members)}
        if asked and asked.lower() != (prefix or "").lower():
            members = _tracers_of(asked, content.tracers)
            if not members:
                hint = did_you_mean(asked, {split_name(name)[0] for name in content.tracers})
                raise InputError(f'it has no tracers whose names are "{asked}" and a number.{hint}')
        nz[sample] = _histograms(content, members or _tracers_of(sample, content.tracers), sample)
    first, second = np.array(
        [
            [bins[s].get(name, -1) for s, name in zip(_statistic(point).tracers, pair, strict=True)]
            for point, pair in zip(content.data, pairs, strict=True)
        ]
    ).T
    scales = read_scales(content.data, [STATISTICS[index].harmonic for index in statistic])
    layout = Layout(statistic, first, second, *scales)
    counted = [[point.tags.get(tag) for point in content.data] for tag in ("pairs_kept", "npair")]
    layout = with_pairs_kept(layout, *np.array(counted, dtype=float))
    covariance = np.asarray(content.covariance.dense) if content.has_covariance() else None
    data = TwoPoint(
        layout,
        np.array(content.mean, float),
        covariance,
        nz["source"],
        nz["lens"],
        content.metadata.get("phenoz") == "yes",
    )
    chosen = (first >= 0) & (second >= 0)
    return data if chosen.all() else data.take(chosen)


def read_nz(path: Path, sample: str, *, hdf5: bool) -> RedshiftDistribution:
    """Read the tracers that the file's data use for `sample`, or else those named for it."""
    content = load(path, hdf5=hdf5)
    nz = _histograms(content, sample_tracers(content, sample), sample)
    if nz is None:
        listed = ", ".join(content.tracers) or "none"
        raise InputError(f"it has no n(z) of a {sample} sample. Its tracers are: {listed}")
    return nz


def possible_tracers(content: Any, sample: str) -> set[str]:
    """Return the tracers that the data use for `sample`, or else those that could belong to it."""
    content = copy(content)
    content.data = [point for point in _with_specific_types(content) if point.data_type in TYPES]
    names = _tracers_used(content, _tracer_pairs(content))[sample]
    if not names:
        samples = {name: _sample_of(content, name) for name in content.tracers}
        names = {name for name in samples if samples[name] == sample}
        names = names or {name for name in samples if samples[name] is None}
    return {
        name for name in names if split_name(name)[1] >= 0
    } or names  # Not TXPipe's "source_all".


def sample_tracers(content: Any, sample: str) -> list[str]:
    """Return the names of the tracers that `read_nz` reads, in the order of their bins."""
    prefixes = sorted({split_name(name)[0] for name in possible_tracers(content, sample)})
    if len(prefixes) > 1:
        raise InputError(
            f"it has several n(z) that could be a {sample} sample ({', '.join(prefixes)}). "
            "Write a file with only one"
        )
    return _tracers_of(prefixes[0], content.tracers) if prefixes else []


def write(path: Path, data: TwoPoint) -> None:
    """Write sacc's FITS form, with tracers ``source_0``... and ``lens_0``...

    CosmoSIS's `sacc_like` needs the points grouped by statistic and by pair, and angles with no
    windows.
    """
    import sacc

    curves = np.column_stack([data.layout.statistic, data.layout.first, data.layout.second])
    data = data.take(np.lexsort([_first_rows(curves), _first_rows(curves[:, :1])]))
    content, layout, used = sacc.Sacc(), data.layout, bins_used(data.layout)
    content.metadata["phenoz"] = "yes" if data.from_phenoz else "no"
    for sample, nz in (("source", data.sources), ("lens", data.lenses)):
        quantity = QUANTITIES[sample]
        if nz is None:
            for number in range(used[sample]):
                content.add_tracer("Misc", f"{sample}_{number}", quantity=quantity)
            continue
        for number, density in enumerate(nz.density):
            content.add_tracer("NZ", f"{sample}_{number}", nz.z_mid, density, quantity=quantity)
    for row, (index, tags) in enumerate(zip(layout.statistic, scale_tags(layout), strict=True)):
        one, other = STATISTICS[index].tracers
        tracers = (f"{one}_{layout.first[row]}", f"{other}_{layout.second[row]}")
        if one != other:
            tracers = tracers[::-1]  # As the type's name: shear, density.
        kept = {} if layout.pairs_kept is None else {"pairs_kept": float(layout.pairs_kept[row])}
        content.add_data_point(TYPES[index], tracers, float(data.values[row]), **tags, **kept)
    if data.covariance is not None:
        content.add_covariance(data.covariance)
    content.save_fits(str(path))


def _first_rows(keys: IntArray) -> IntArray:
    """Return where each row of `keys` first appears."""
    _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return first[which.ravel()]


def load(path: Path, *, hdf5: bool) -> Any:
    """Return the file as the sacc library reads it."""
    import sacc

    if hdf5:
        import h5py

        with h5py.File(path) as file:
            if not {"sacc_hdf5_version", "tracer", "data"}.intersection(file):
                raise InputError("this HDF5 file is not a sacc file")
    return (sacc.Sacc.load_hdf5 if hdf5 else sacc.Sacc.load_fits)(str(path))


def _with_specific_types(content: Any) -> list[Any]:
    """Return copies of the points, with `GENERIC_TYPES` replaced."""
    points = [copy(point) for point in content.data]
    for point in points:
        quantities = (getattr(content.tracers.get(name), "quantity", "") for name in point.tracers)
        key = (point.data_type, *map(_SAMPLE_OF_QUANTITY.get, quantities))
        point.data_type = GENERIC_TYPES.get(key, point.data_type)
    return points


def _statistic(point: Any) -> Statistic:
    return STATISTICS[TYPES.index(point.data_type)]


def split_name(name: str) -> tuple[str, float]:
    """Return a tracer's prefix and number; without a number it is a sample of its own."""
    match = re.fullmatch(r"(.*?)[_ -]*(\d+(?:[.p]\d+)?)", name)
    return (match[1], float(match[2].replace("p", "."))) if match else (name, -1)


def _tracers_of(prefix: str | None, names: Collection[str]) -> list[str]:
    if prefix is None:
        return []
    members = [name for name in names if split_name(name)[0].lower() == prefix.lower()]
    return sorted(members, key=lambda name: split_name(name)[1])


def _sample_of(content: Any, name: str) -> str | None:
    quantity = getattr(content.tracers.get(name), "quantity", None)
    return _SAMPLE_OF_QUANTITY.get(str(quantity)) or sample_called(name)


def _tracer_pairs(content: Any) -> list[tuple[str, str]]:
    """Return each point's tracers, with a lens before a source. Files have it either way round."""
    known: dict[str, str] = {}
    for point in content.data:
        if len(point.tracers) != 2:
            raise InputError(f"a point of {point.data_type} has {len(point.tracers)} tracers")
        if _statistic(point).symmetric:
            sample = _statistic(point).tracers[0]
            known |= {split_name(name)[0]: sample for name in point.tracers}
    pairs = []
    for point in content.data:
        one, other = point.tracers
        if not _statistic(point).symmetric:
            samples = [known.get(split_name(n)[0]) or _sample_of(content, n) for n in (one, other)]
            if samples[0] == samples[1]:
                raise InputError(
                    f"{point.data_type} of {one} and {other} does not show which is the lens. "
                    'Give the tracers the quantities "galaxy_density" and "galaxy_shear"'
                )
            if samples[0] == "source" or samples[1] == "lens":
                one, other = other, one
        pairs.append((one, other))
    return pairs


def _tracers_used(content: Any, pairs: list[tuple[str, str]]) -> dict[str, set[str]]:
    used: dict[str, set[str]] = {"source": set(), "lens": set()}
    for point, pair in zip(content.data, pairs, strict=True):
        for sample, name in zip(_statistic(point).tracers, pair, strict=True):
            used[sample].add(name)
    return used


def _histograms(content: Any, names: list[str], sample: str) -> RedshiftDistribution | None:
    without = [name for name in names if not hasattr(content.tracers.get(name), "nz")]
    if len(without) == len(names):
        return None
    if without:
        raise InputError(
            f"the data use {len(names)} {sample} bins, and the n(z) has "
            f"{len(names) - len(without)}: there is none for {', '.join(without)}"
        )
    tracers = [content.tracers[name] for name in names]
    return from_points([(np.array(t.z, float), np.array(t.nz, float)) for t in tracers])
