"""Matching rows between catalogues by their IDs or on the sky."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from phenoz.arrays import BoolArray, FloatArray, IntArray, unit_vectors
from phenoz.catalog.columns import MISSING_INTEGER
from phenoz.errors import InputError

NO_MATCH = -1
#: The height of a strip of sky, in degrees.
STRIP = 0.005


def find_ids(
    wanted: NDArray[Any], known: NDArray[Any], *, keys: tuple[str, str] = ("wanted", "known")
) -> IntArray:
    """Match IDs, across integer, float and text columns. An absent ID matches nothing.

    Parameters
    ----------
    wanted
        Shape (rows,).
    known
        Shape (galaxies,), without repeats.
    keys
        The settings that name the two columns, for messages.

    Returns
    -------
    IntArray
        Shape (rows,): the index in `known` of each wanted ID, or `NO_MATCH`.

    Raises
    ------
    InputError
        If a known ID is repeated, or floats cannot hold the IDs exactly.
    """
    as_text = any(ids.dtype.kind not in "iuf" for ids in (wanted, known))
    wanted, wanted_present = comparable_ids(wanted, keys[0], as_text=as_text)
    ranked, order = _ranked(known, keys[1], as_text=as_text)
    if not ranked.size:
        return np.full(len(wanted), NO_MATCH)
    place = np.searchsorted(ranked, wanted).clip(max=len(ranked) - 1)
    return np.where(wanted_present & (ranked[place] == wanted), order[place], NO_MATCH)


def refuse_repeated_ids(ids: NDArray[Any], key: str) -> None:
    """Raise `InputError` if an ID is on more than one row.

    Parameters
    ----------
    ids
        Shape (rows,). Absent ones may repeat.
    key
        The setting that names the column, for messages.
    """
    _ranked(ids, key, as_text=ids.dtype.kind not in "iuf")


def check_declinations(dec: FloatArray, key: str) -> None:
    """Raise `InputError` if most declinations are impossible, as when RA and Dec are swapped.

    Parameters
    ----------
    dec
        Shape (rows,), in degrees; NaN where unknown.
    key
        The setting that names the column, for messages.
    """
    known = dec[np.isfinite(dec)]
    if np.sum(np.abs(known) > 90) > len(known) / 2:
        raise InputError("most declinations are beyond 90. Give RA, then Dec, in degrees.", key=key)


class SkyIndex:
    """Positions on the sky, to match others to.

    Parameters
    ----------
    ra, dec
        Each of shape (galaxies,), in degrees; NaN where unknown.
    key
        The setting that names the columns, for messages.
    declinations
        Only the galaxies between these two can be found, which saves time.
    """

    def __init__(
        self,
        ra: FloatArray,
        dec: FloatArray,
        key: str,
        *,
        declinations: tuple[float, float] = (-90, 90),
    ) -> None:
        rows = _placed(ra, dec, key)
        self._rows = _by_strip(
            dec, rows[(dec[rows] >= declinations[0]) & (dec[rows] <= declinations[1])]
        )
        targets = unit_vectors(ra[self._rows], dec[self._rows])
        self._tree = KDTree(targets, balanced_tree=False, compact_nodes=False)

    def find(self, ra: FloatArray, dec: FloatArray, key: str, *, radius: float) -> IntArray:
        """Match each of some other positions to the nearest of these.

        Parameters
        ----------
        ra, dec
            Each of shape (rows,), in degrees; NaN where unknown.
        key
            The setting that names the columns, for messages.
        radius
            The largest separation, in arcseconds.

        Returns
        -------
        IntArray
            Shape (rows,): the index of the nearest galaxy, or `NO_MATCH`.
        """
        return self.nearest(ra, dec, key, radius=radius)[0]

    def nearest(
        self, ra: FloatArray, dec: FloatArray, key: str, *, radius: float
    ) -> tuple[IntArray, FloatArray]:
        """Do as `find`, and give the separations too.

        Parameters
        ----------
        ra, dec, key, radius
            As for `find`.

        Returns
        -------
        index : IntArray
            Shape (rows,): the nearest galaxy, or `NO_MATCH`.
        separation : FloatArray
            Shape (rows,), in arcseconds; infinite where there is no match.
        """
        rows = _by_strip(dec, _placed(ra, dec, key))
        longest = 2 * np.sin(np.radians(radius / 3600) / 2)
        points = unit_vectors(ra[rows], dec[rows])
        chord, nearest = self._tree.query(points, distance_upper_bound=longest)
        index, separation = np.full(len(ra), NO_MATCH), np.full(len(ra), np.inf)
        near = np.isfinite(chord)
        index[rows[near]] = self._rows[nearest[near]]
        separation[rows[near]] = 3600 * np.degrees(2 * np.arcsin(chord[near] / 2))
        return index, separation


def _ranked(ids: NDArray[Any], key: str, *, as_text: bool) -> tuple[NDArray[Any], IntArray]:
    """Return the IDs that are present, in order, and their indices. None may be repeated."""
    ids, present = comparable_ids(ids, key, as_text=as_text)
    order = np.flatnonzero(present)
    order = order[np.argsort(ids[order], kind="stable")]
    ranked = ids[order]
    repeated = ranked[1:][ranked[1:] == ranked[:-1]]
    if repeated.size:
        raise InputError(
            f"the ID {repeated[0]} is on more than one row ({len(repeated):,} repeats in "
            "all). Each galaxy needs its own ID: keep one row of each, or name another column.",
            key=key,
        )
    return ranked, order


def _placed(ra: FloatArray, dec: FloatArray, key: str) -> IntArray:
    """Return the rows that have a position."""
    if ra.ndim != 1 or dec.ndim != 1:
        raise InputError("RA and Dec must each hold one number per row", key=key)
    check_declinations(dec[np.isfinite(ra)], key)
    return np.flatnonzero(np.isfinite(ra) & (np.abs(dec) <= 90))


def _by_strip(dec: FloatArray, rows: IntArray) -> IntArray:
    """Order `rows` by strips of sky, so that a tree's work stays in the processor's cache."""
    return rows[np.argsort((dec[rows] / STRIP).astype(np.int16), kind="stable")]


def comparable_ids(ids: NDArray[Any], key: str, *, as_text: bool) -> tuple[NDArray[Any], BoolArray]:
    """Return the `ids` of the setting `key` as int64 or `as_text`, and which are present."""
    if ids.ndim != 1:
        raise InputError("an ID column must hold one value per row", key=key)
    if ids.dtype.kind not in "iuf":
        text = np.strings.strip(ids if ids.dtype.kind == "U" else np.array(ids.tolist(), dtype=str))
        return text, text != ""
    present = ids != MISSING_INTEGER if ids.dtype.kind == "i" else np.isfinite(ids)
    if ids.dtype.kind == "f":
        ids = np.where(present, ids, 0)
        if np.any((ids != np.rint(ids)) | (np.spacing(np.abs(ids)) > 1)):
            raise InputError(
                "these IDs are floating-point numbers that are fractional, or too large "
                "to be exact. Store them as integers or text.",
                key=key,
            )
        ids = ids.astype(np.int64)
    return ids.astype(str if as_text else np.int64), present
