"""The scales of a sacc file's points: angles and multipoles, with their edges and windows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.cosmology.twopoint import Layout, Window
from phenoz.errors import InputError
from phenoz.export.twopoint.requirements import ARCMINUTES

#: A band's edges are where its window falls to this share of its peak.
EDGE_WEIGHT = 0.1


def read_scales(
    points: Sequence[Any], harmonic: Sequence[bool]
) -> tuple[FloatArray, FloatArray, FloatArray, np.ndarray | None]:
    """Return the attributes of a `Layout` that describe scales.

    Parameters
    ----------
    points, harmonic
        sacc's data points, and whether each is of an angular spectrum.

    Returns
    -------
    angle, angle_min, angle_max : ndarray
        Shape (points,), in arcminutes or multipoles. Edges that the file lacks are NaN.
    windows : ndarray or None
        Shape (points,). Equal windows are one object, so that the theory computes them once.
    """
    scales, windows = np.empty((len(points), 3)), np.full(len(points), None)
    distinct: dict[bytes, Window] = {}
    for row, point in enumerate(points):
        if not harmonic[row]:
            scales[row] = np.multiply(_angles(point), _arcminutes(point))
            continue
        window = _window(point)
        scales[row] = _multipoles(point, window)
        if window:
            key = window.ell.tobytes() + window.weight.tobytes()
            windows[row] = distinct.setdefault(key, window)
    angle, low, high = scales.T
    return angle, low, high, windows if distinct else None


def scale_tags(layout: Layout) -> list[dict[str, Any]]:
    """Return the tags of each point of `layout`. Each curve's bands share a bandpower window."""
    tags: list[dict[str, Any]] = []
    curves: dict[tuple[int, int, int], list[int]] = {}
    for row, harmonic in enumerate(layout.harmonic):
        name, low, high = (
            "ell" if harmonic else "theta",
            layout.angle_min[row],
            layout.angle_max[row],
        )
        tags.append({name: float(layout.angle[row])})
        if not harmonic or low < high:
            tags[row] |= {f"{name}_min": float(low), f"{name}_max": float(high)}
        if not harmonic:
            tags[row]["theta_unit"] = "arcmin"
        elif low < high:
            curve = layout.statistic[row], layout.first[row], layout.second[row]
            curves.setdefault(curve, []).append(row)
    for rows in curves.values():
        window = _bandpowers([layout.window(row) for row in rows])
        for column, row in enumerate(rows):
            tags[row] |= {"window": window, "window_ind": column}
    return tags


def _bandpowers(windows: list[Window]) -> Any:
    import sacc

    ell = np.unique(np.concatenate([window.ell for window in windows]))
    weight = np.zeros((len(ell), len(windows)))
    for column, window in enumerate(windows):
        weight[np.searchsorted(ell, window.ell), column] = window.weight
    return sacc.BandpowerWindow(ell, weight)


def _weights(point: Any) -> FloatArray:
    """Return a point's own column of a window that is tabulated."""
    weight = point.tags["window"].weight
    return weight if weight.ndim == 1 else weight[:, point.tags["window_ind"]]


def _window(point: Any) -> Window | None:
    """Return the window of a C_l. It is normalised, as Firecrown does."""
    import sacc

    given = point.tags.get("window")
    if given is None:
        return None
    if isinstance(given, sacc.TopHatWindow):
        ell = np.arange(np.floor(given.min), np.ceil(given.max) + 1)
        weight = np.maximum(np.minimum(ell + 0.5, given.max) - np.maximum(ell - 0.5, given.min), 0)
        if isinstance(given, sacc.LogTopHatWindow):
            weight /= np.maximum(ell, 1)
    else:
        ell, weight = np.asarray(given.values, float), np.asarray(_weights(point), float)
    if not 0 < weight.sum() < np.inf:
        raise InputError(
            f"the window of {point.data_type} at multipole {point.tags['ell']:.4g} has no "
            "positive, finite sum"
        )
    return Window(ell[weight != 0], weight[weight != 0] / weight.sum())


def _multipoles(point: Any, window: Window | None) -> tuple[float, float, float]:
    """Return a point's multipole and its band's edges, which are NaN where the file has none."""
    tags = point.tags
    ell, given = float(tags["ell"]), tags.get("window")
    if hasattr(given, "min"):
        return ell, float(given.min), float(given.max)
    low, high = np.nan, np.nan
    if window:
        inside = window.ell[window.weight > EDGE_WEIGHT * window.weight.max()]
        low, high = min(inside.min(), ell), max(inside.max() + 1, ell)
    return ell, float(tags.get("ell_min", low)), float(tags.get("ell_max", high))


def _arcminutes(point: Any) -> float:
    """Return the size of a point's unit of angle."""
    unit = str(point.tags.get("theta_unit") or "arcmin").lower()
    for known, factor in ARCMINUTES.items():
        if unit.startswith(known):
            return factor
    raise InputError(f'a theta_unit is "{unit}", and not one of {", ".join(ARCMINUTES)}')


def _angles(point: Any) -> tuple[float, float, float]:
    """Return a point's angle and edges, which are NaN where the file has none."""
    tags = point.tags
    angle, window = float(tags["theta"]), tags.get("window")
    if window is None:
        return angle, float(tags.get("theta_min", np.nan)), float(tags.get("theta_max", np.nan))
    if not hasattr(window, "weight"):
        return angle, float(window.min), float(window.max)
    weight = _weights(point)
    inside = np.flatnonzero(weight)
    # Flat in angle, in area or in the logarithm, with no gaps.
    shapes = [weight[inside] * window.values[inside] ** power for power in (0.0, -1.0, 1.0)]
    flat = any(np.allclose(shape, shape[:1], rtol=0.02, atol=0) for shape in shapes)
    if len(inside) < 2 or np.ptp(inside) >= len(inside) or not flat:
        raise InputError(f"the window of {point.data_type} at {angle:.4g} arcmin is not a top hat")
    return angle, float(window.values[inside].min()), float(window.values[inside].max())
