"""The mock's galaxies against published counts and redshifts, and against zCOSMOS's colours."""

from itertools import pairwise

import numpy as np
import pyarrow.csv
from harness import COLOURS, DATA, FIGURES, table
from matplotlib import rc_context
from matplotlib.figure import Figure

from phenoz.mock import GalaxyPopulation, clipped_magnitude, galaxy_counts

FIGURE = FIGURES / "mock_colours.png"
TOLERANCE = 0.25
ZCOSMOS_LIMIT = 22.5
#: The nearest curves in astro-sedpy to those of the COSMOS photometry.
COSMOS_FILTERS = {
    "u": "cfht_megacam_us_9301",
    "g": "hsc_g",
    "r": "subaru_suprimecam_rp",
    "i": "subaru_suprimecam_ip",
    "z": "subaru_suprimecam_zp",
    "j": "ukirt_wfcam_J",
    "k": "cfht_wircam_Ks_8302",
}
COUNTS, MEDIAN = "Galaxies per arcmin²", "Median redshift"


def srd_counts(i):
    """LSST DESC Science Requirements Document (arXiv:1809.01669), before its 12% mask."""
    return 42.9 * 10 ** (0.359 * (i - 25))


def science_book_counts(i):
    """LSST Science Book (arXiv:0912.0201), Eq 3.7."""
    return 46 * 10 ** (0.31 * (i - 25))


def science_book_median(i):
    """The median of its p(z), which is z^2 exp(-z / z0) with z0 = 0.0417 i - 0.744."""
    return 2.674 * (0.0417 * i - 0.744)


def mock_statistics(limit):
    """Return the counts and median redshift of the mock's galaxies to this i magnitude."""
    density = galaxy_counts("lsst_baseline_i", limit).sum() / 3600
    population = GalaxyPopulation("lsst_baseline_i", limit)
    z = population.draw(np.random.default_rng(1), 200_000, {"i": "lsst_baseline_i"})["z_true"]
    return {COUNTS: density, MEDIAN: np.median(z)}


def read_zcosmos():
    """Return the redshifts and magnitudes of the galaxies measured in every band."""
    columns = pyarrow.csv.read_csv(DATA / "zcosmos/zcosmost_bright20k.csv")
    z = columns["zpec"].to_numpy()
    magnitude = np.array([columns[f"{band}_photzi25"].to_numpy() for band in COSMOS_FILTERS])
    good = np.all((magnitude > 0) & (magnitude < 40), axis=0) & (z > 0.002) & (z < 9)
    return z[good], dict(zip(COSMOS_FILTERS, magnitude[:, good], strict=True))


def draw_colours(real_z, real):
    """Write the figure, and return each median colour's mean excess over zCOSMOS's."""
    population = GalaxyPopulation(COSMOS_FILTERS["i"], ZCOSMOS_LIMIT)
    drawn = population.draw(np.random.default_rng(1), len(real_z), COSMOS_FILTERS)
    mock = {band: clipped_magnitude(drawn[band]) for band in COSMOS_FILTERS}
    samples = {"zCOSMOS": (real_z, real), "Mock, without noise": (drawn["z_true"], mock)}
    edges, differences = np.arange(0.1, 1.25, 0.1), {}
    with rc_context({"font.size": 9}):
        figure = Figure(figsize=(12, 4.6), layout="constrained")
        axes = figure.subplots(2, len(COSMOS_FILTERS) - 1, sharex=True)
        for column, (blue, red) in zip(axes.T, pairwise(COSMOS_FILTERS), strict=True):
            label = f"{blue} − {red}".replace("j", "J").replace("k", "K")
            low, high = np.percentile(real[blue] - real[red], [0.5, 99.5])
            extent, curves = [(0, 1.4), (low - 0.2, high + 0.3)], []
            for ax, (name, (z, magnitude)) in zip(column, samples.items(), strict=True):
                values = magnitude[blue] - magnitude[red]
                ax.hist2d(z, values, bins=45, range=extent, cmap="Greys", norm="asinh")
                ax.set_title(name, fontsize=9)
                ax.set_ylabel(label)
                slices = [values[(z >= near) & (z < far)] for near, far in pairwise(edges)]
                curves.append(np.array([np.percentile(each, [16, 50, 84]) for each in slices]))
            for ax in column:
                ax.plot(edges[:-1] + 0.05, curves[0], color=COLOURS[1], linewidth=1)
            column[1].plot(edges[:-1] + 0.05, curves[1], "--", color=COLOURS[0], linewidth=1)
            column[1].set_xlabel("Redshift")
            differences[label] = np.mean(curves[1][:, 1] - curves[0][:, 1])
        figure.suptitle(
            "Galaxies with i < 22.5. Lines: the 16th, 50th and 84th percentiles of zCOSMOS (solid) "
            "and the mock (dashed)."
        )
        figure.savefig(FIGURE, dpi=100)
    return differences


def main():
    real_z, real = read_zcosmos()
    published = [
        *((COUNTS, i, srd_counts(i), "LSST DESC SRD") for i in (21, 22, 23, 24, 25)),
        *((COUNTS, i, science_book_counts(i), "LSST Science Book") for i in (24, 25)),
        *((MEDIAN, i, science_book_median(i), "LSST Science Book") for i in (22, 23, 24, 25)),
        (MEDIAN, ZCOSMOS_LIMIT, np.median(real_z), "zCOSMOS-bright catalogue"),
    ]
    rows, passed = [], True
    for quantity, limit, expected, source in published:
        value = mock_statistics(limit)[quantity]
        passed &= abs(value / expected - 1) < TOLERANCE
        rows.append(
            [quantity, limit, *(f"{v:.2f}" for v in (value, expected, value / expected)), source]
        )
    offsets = ", ".join(f"{name} {by:+.2f}" for name, by in draw_colours(real_z, real).items())
    return passed, [
        table(["Quantity", "To i", "Mock", "Published", "Ratio", "Source"], rows),
        f"Median colour, mock minus zCOSMOS, averaged over 0.1 < z < 1.2: {offsets}.",
    ]
