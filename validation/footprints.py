"""The footprint in the covariance, against counted pairs and the scatter of Gaussian fields."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from harness import table
from scipy.fft import fft2, fftfreq, ifft2
from scipy.ndimage import gaussian_filter

from phenoz.cosmology.covariance import gaussian_covariance
from phenoz.cosmology.footprint import compact_pairs_kept, pairs_kept_by_randoms, with_counted_pairs
from phenoz.cosmology.pairs import Points
from phenoz.cosmology.twopoint import Layout, Survey

ARCMINUTE = np.pi / 10800
#: The footprints are made of square cells, and fill at most a quarter of a periodic grid.
CELL, SIDE = 8.0, 256
FREQUENCY = fftfreq(SIDE)[:, None] + 1j * fftfreq(SIDE)
DENSITY, SHAPE_NOISE = 1.5, 0.26
NOISE = SHAPE_NOISE**2 / DENSITY * ARCMINUTE**2
DRAWS = 3000


def footprints(rng):
    """Return a disc, a square, and ragged islands with a tenth of their cells masked."""
    x, y = np.indices((SIDE, SIDE)) - SIDE / 4 + 0.5
    square = np.maximum(abs(x), abs(y)) < SIDE / 4
    land = gaussian_filter(rng.standard_normal((SIDE, SIDE)), 8) > 0
    ragged = square & land & (rng.random((SIDE, SIDE)) > 0.1)
    return {"Disc": np.hypot(x, y) < SIDE / 4, "Square": square, "Ragged": ragged}


def area_of(mask):
    return mask.sum() * (CELL / 60) ** 2


def randoms_in(mask, rng, count=300_000):
    """Return points about the equator, where the grid is nearly flat."""
    cells = rng.choice(np.argwhere(mask), count) + rng.random((count, 2))
    x, y = np.radians((cells.T - SIDE / 4) * CELL / 60)
    return Points(np.degrees(x), np.degrees(np.arcsin(y)), np.ones(count))


def counted(mask, edges, rng, count=400_000):
    """Return the share of random steps of each length that stay within the footprint."""
    kept = []
    for low, high in pairwise(edges):
        start = rng.choice(np.argwhere(mask), count) + rng.random((count, 2))
        length, turn = np.sqrt(rng.uniform(low**2, high**2, count)), 2 * np.pi * rng.random(count)
        end = np.floor(start.T + length / CELL * [np.cos(turn), np.sin(turn)]).astype(int)
        kept.append(mask[*end].mean())
    return np.array(kept)


def against_counts(masks, rng):
    edges = np.geomspace(2.5, 250, 21)
    layout, rows, worst = Layout.of(edges, sources=1), [], {}
    for name, mask in masks.items():
        true, area = np.tile(counted(mask, edges, rng), 2), area_of(mask)
        counts = true * (layout.angle_max**2 - layout.angle_min**2)
        estimates = {
            "round": compact_pairs_kept(layout, area),
            "randoms": pairs_kept_by_randoms(layout, randoms_in(mask, rng), area, rng=rng),
            "counts": with_counted_pairs(layout, counts).pairs_kept,
        }
        ratios = {way: np.sqrt(true / kept) for way, kept in estimates.items()}
        worst |= {(name, way): np.abs(ratio - 1).max() for way, ratio in ratios.items()}
        rows.append([name, f"{area:.0f}", f"{true[0]:.2f} to {true[-1]:.2f}"])
        rows[-1] += map(span, ratios.values())
    del worst["Square", "round"], worst["Ragged", "round"]  # They show what the default misses.
    header = ["Footprint", "deg²", "Pairs kept", "Noise error / true: round", "Randoms", "Counts"]
    return max(worst.values()) < 0.02, table(header, rows)


def spectrum(ell):
    """Return a C_l that is a third of the noise at l = 100, and ends within the grid's reach."""
    return NOISE * 40 / (ell + 20) * np.exp(-((ell / 600) ** 2))


def scatter(masks, edges, rng):
    """Return the standard deviation of xi+ and xi- over noisy shear fields, for each footprint."""
    ell, apart = 2 * np.pi * abs(FREQUENCY) / (CELL * ARCMINUTE), abs(FREQUENCY) * SIDE * CELL
    turn = np.exp(2j * np.angle(FREQUENCY))
    annuli = (apart >= edges[:-1, None, None]) & (apart < edges[1:, None, None])
    transfer = np.sqrt(spectrum(ell)) / (CELL * ARCMINUTE) * turn * (ell > 0)
    kernels = [ifft2(annuli * phase).reshape(len(annuli), -1) for phase in (1, turn**-2)]
    plus, minus = kernels[0].real.copy(), kernels[1]
    values = {name: [] for name in masks}
    for _ in range(DRAWS):
        white, e1, e2 = rng.standard_normal((3, SIDE, SIDE))
        shear = ifft2(fft2(white) * transfer) + (e1 + 1j * e2) * np.sqrt(NOISE) / (CELL * ARCMINUTE)
        for name, mask in masks.items():
            modes = fft2(shear * mask)
            mirrored = np.roll(modes[::-1, ::-1], 1, axis=(0, 1))
            sums = plus @ abs(modes).ravel() ** 2, (minus @ (modes * mirrored).ravel()).real
            values[name].append(np.concatenate(sums))
    pairs = {name: plus @ abs(fft2(mask)).ravel() ** 2 for name, mask in masks.items()}
    return {name: np.std(values[name], axis=0) / np.tile(pairs[name], 2) for name in masks}


def against_scatter(masks, rng):
    edges = np.geomspace(36, 250, 5)
    # On the grid, an annulus has the area of the cells whose centres it holds.
    cells = np.sum(abs(FREQUENCY).ravel() * SIDE * CELL < edges[:, None], axis=1)
    layout, rows, passed = Layout.of(CELL * np.sqrt(cells / np.pi), sources=1), [], True
    for name, true in scatter(masks, edges, rng).items():
        area = area_of(masks[name])
        survey = Survey(area, np.array([DENSITY]), np.array([SHAPE_NOISE]), np.empty(0))
        own = pairs_kept_by_randoms(layout, randoms_in(masks[name], rng), area, rng=rng)
        ratios = []
        for kept in (np.ones(len(layout)), None, own):
            covariance = gaussian_covariance(
                replace(layout, pairs_kept=kept), lambda ell: spectrum(ell)[None, None], survey
            )
            ratios.append(np.sqrt(covariance.diagonal()) / true)
        rows.append([name, *map(span, ratios)])
        passed &= np.abs(ratios[-1] - 1).max() < 0.1
    return passed, table(["Footprint", "Error / scatter: no edges", "Round", "Randoms"], rows)


def span(ratio):
    return f"{ratio.min():.3f} to {ratio.max():.3f}"


def main():
    rng = np.random.default_rng(1)
    masks = footprints(rng)
    passed, blocks = zip(against_counts(masks, rng), against_scatter(masks, rng), strict=True)
    return all(passed), list(blocks)
