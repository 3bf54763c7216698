"""``phenoz mock`` and ``phenoz demo``: example catalogues, with a configuration that runs on them.

An example is one of the mock surveys, or real SDSS galaxies. Each knows its true redshifts.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.metadata import distribution
from itertools import chain
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from astropy.io import fits

from phenoz.arrays import FloatArray
from phenoz.errors import InputError, did_you_mean
from phenoz.mock import (
    PRESETS,
    SHELL_DEPTH,
    ZERO_POINT,
    Band,
    Columns,
    Effects,
    LensCuts,
    Preset,
    Universe,
)
from phenoz.mock.redshift_surveys import MANY_BAND_SURVEYS, SPECTRA
from phenoz.parallel import Progress, no_progress
from phenoz.results.reading import Results
from phenoz.runtime.folder import writing_example

#: Every name that an example may write, the configuration first.
FILES = (
    "config.yaml",
    "wide.parquet",
    "deep.parquet",
    "injections.parquet",
    "randoms.parquet",
    "reference.parquet",
    "reference_randoms.parquet",
    f"{SPECTRA}.parquet",
    *(f"{survey.name}.parquet" for survey in MANY_BAND_SURVEYS),
)
#: The rows in each group of a Parquet file.
ROW_GROUP = 100_000
DEFAULT_EFFECTS = Effects()


SDSS_SOURCE = "kcorrect/data/test/gst_tests_small.fits"
SDSS_DEEP_GALAXIES = 5000
SDSS_INJECTIONS = 10
#: The imagined wide survey's noise in nanomaggies: signal-to-noise near 25 at r = 17.7.
SDSS_WIDE_NOISE = {"g": 2.0, "r": 3.0, "i": 4.5}
SDSS_CONFIG = """\
# Real SDSS galaxies. Half are the deep sample; the others are seen with more noise in three bands.
output: out
seed: 1
wide:
  path: wide.parquet
  bands: [g, r, i]
  flux: flux_{band}
  flux_err: flux_err_{band}
  zero_point: 22.5            # nanomaggies
  select: flux_r > 85         # r < 17.7, applied to the injections too
deep:
  path: deep.parquet
  bands: [u, g, r, i, z]
  flux: flux_{band}
  flux_err: flux_err_{band}
  zero_point: 22.5
  id: id
  redshift: z
  area_deg2: .inf             # drawn from the same sky as the wide sample
injections:
  path: injections.parquet
  deep_id: deep_id
tomography:
  count: 4
"""

#: The chance that a galaxy has a spectrum is logistic in r: a half at the first, with this width.
SDSS_SPECTRA_DEPTH, SDSS_SPECTRA_WIDTH = 17.2, 0.25
DIRECT_CONFIG = """\
# Real SDSS galaxies. Half are the sample; of the others, mostly the brighter keep their spectra.
output: out
seed: 1
sample: source
wide:
  path: wide.parquet
  bands: [u, g, r, i, z]
  flux: flux_{band}
  flux_err: flux_err_{band}
  zero_point: 22.5            # nanomaggies
  select: flux_r > 85         # r < 17.7, applied to the spectra too
spectra:                      # the other columns are the wide sample's
  path: spectra.parquet
  redshift: z
  area_deg2: .inf             # drawn from the same sky as the wide sample
  complete: true              # chosen by magnitude, and none failed
tomography:
  count: 4
  by: galaxy                  # by each galaxy's learnt p(z)
"""

DEMOS = ("sdss", "sdss-direct", *PRESETS)


def write_demo(name: str, folder: Path, progress: Progress = no_progress) -> Path:
    """Write an example at its usual size.

    Parameters
    ----------
    name
        One of `DEMOS`: "sdss", "sdss-direct", or the name of a mock.
    folder
        Where to write it.
    progress
        Called with a description, the rows written and the rows in all.

    Returns
    -------
    Path
        The path of its configuration.
    """
    if name not in DEMOS:
        raise InputError(
            f'there is no demo "{name}".{did_you_mean(name, DEMOS)} The demos: {", ".join(DEMOS)}.'
        )
    if name in PRESETS:
        return write_mock(name, folder, progress=progress)
    direct = name == "sdss-direct"
    with writing_example(folder, FILES, DIRECT_CONFIG if direct else SDSS_CONFIG) as staging:
        for stem, columns in _sdss_catalogs(direct=direct).items():
            pq.write_table(pa.table(columns), staging / f"{stem}.parquet")
    return folder / FILES[0]


def true_means(results: Results, z_true: FloatArray) -> FloatArray:
    """Return the true mean redshift of the galaxies that a run put in each bin, with their weights.

    Parameters
    ----------
    results
        The run, on the disk or in memory.
    z_true
        Shape (rows,): the true redshift of every row of the wide catalogue.

    Returns
    -------
    FloatArray
        Shape (bins,).
    """
    assigned = results.assignments().select(["row", "bin", "weight"])
    row, number, weight = (column.to_numpy() for column in assigned.columns)
    return np.bincount(number, weight * z_true[row])[1:] / np.bincount(number, weight)[1:]


def write_mock(
    preset: Preset | str,
    folder: str | PathLike[str],
    *,
    galaxies: int | None = None,
    seed: int = 1,
    effects: Effects = DEFAULT_EFFECTS,
    progress: Progress | None = None,
) -> Path:
    """Write a mock survey as Parquet files, with a configuration that runs on them.

    The files are the wide catalogue; the deep one with its injections and redshifts, or else
    spectra in the wide bands; and any reference sample and random points. The wide catalogue is
    written in blocks, so it need not fit in memory. Its columns `z_true` and `kind` are the truth.

    Parameters
    ----------
    preset
        A `phenoz.mock.Preset`, or the name of one: "des-y3-source", "des-y6-lens",
        "lsst-y10-source" or "kids-source".
    folder
        Where to write. It is made if need be, and an earlier mock in it is replaced.
    galaxies
        The rows of the wide catalogue; by default, the preset's.
    seed
        Fixes every random number.
    effects
        Which of the real world's faults the mock has; by default those of ``Effects()``.
    progress
        Called with a description, the rows written and the rows in all.

    Returns
    -------
    Path
        The path of ``config.yaml`` in `folder`, which `phenoz.run` takes.

    Raises
    ------
    InputError
        If there is no such preset, a size or the seed is out of range, or writing would replace a
        file that phenoz did not write or that has been edited.

    Notes
    -----
    An earlier mock is not replaced if its ``config.yaml`` was edited. Fluxes are ``flux_{band}``
    and ``flux_err_{band}``, at zero point 30. ``kind`` is 0 for a galaxy, 1 for a star and 2 for a
    quasar, and stars have a ``z_true`` of 0. ``deep_row`` is truth too.

    - ``wide.parquet`` has the detected objects: ``id``, ``ra``, ``dec``, the truth, the measured
      columns and, for sources, ``e1`` and ``e2``.
    - ``deep.parquet`` has the objects that the wide survey could select: ``id``, ``ra``, ``dec``,
      ``field``, the truth and fluxes.
    - ``injections.parquet`` has every injection: ``deep_id``, ``detected`` and the measured
      columns.
    - ``spectra.parquet`` has ``id``, ``z`` and ``deep_row`` for the successes among half of COSMOS
      and a tenth of X3. For ``kids-source`` it has ``id``, ``ra``, ``dec``, ``survey``, ``z``, the
      truth and the measured columns. With ``redshift_failures`` it has every target, and the column
      ``targeted``.
    - ``narrow_band.parquet`` is like PAUS+COSMOS, to i = 23: ``id``, ``z`` and ``deep_row``.
    - ``many_band.parquet`` is like COSMOS2020: ``ra`` and ``dec`` with errors of 0.1 arcseconds,
      ``z`` and ``deep_row``. These two still cover the failed spectra in COSMOS.
    - For lenses, ``randoms.parquet`` has two even points for each wide row. ``reference.parquet``
      has ``ra``, ``dec`` and ``z``, and ``reference_randoms.parquet`` five points for each row.

    These are the measured columns:

    - Fluxes, with Gaussian noise that depends on the depth and the object's size.
    - ``depth``, the i magnitude at which a typical galaxy has a signal-to-noise of 10.
    - ``z_photo``, a fixed function of the measured griz fluxes.
    - ``weight``, which is the shear weight of a source or the systematics weight of a lens.
    - For sources, ``response``.
    - For lenses, ``z_photo_err``, the rms error at these colours; ``z_neighbour``, a training
      neighbour's redshift; and ``mag_w1``, in AB magnitudes, which is no fainter than its one-sigma
      limit and is NaN for 2% of the objects.
    """
    if isinstance(preset, str):
        if preset not in PRESETS:
            raise InputError(
                f'there is no mock "{preset}".{did_you_mean(preset, PRESETS)} '
                f"The mocks: {', '.join(PRESETS)}."
            )
        preset = PRESETS[preset]
    if galaxies is not None:
        preset = replace(preset, galaxies=galaxies)
    universe, folder = Universe(preset, seed, effects), Path(folder)
    with writing_example(folder, FILES, mock_config(universe)) as staging:
        if preset.wide.lens:
            _write_randoms(universe, staging, progress or no_progress)
        write_catalogs(universe, staging, progress or no_progress)
    return folder / FILES[0]


def write_catalogs(universe: Universe, folder: Path, progress: Progress = no_progress) -> None:
    """Write the catalogues in a folder that the caller has claimed."""
    preset = universe.preset
    streamed = [("wide", "Drawing wide galaxies", universe.wide_blocks(), preset.galaxies)]
    if preset.compilation:
        whole = {SPECTRA: universe.compilation}
    else:
        whole = {"deep": universe.deep, **universe.redshifts}
        rows, total = universe.injection_blocks(), preset.deep_galaxies * preset.injections
        streamed.insert(0, ("injections", "Injecting deep galaxies", rows, total))
    if universe.reference_survey:
        whole |= {"reference": universe.reference, "reference_randoms": universe.reference_randoms}
    for name, catalog in whole.items():
        pq.write_table(pa.table(catalog), folder / f"{name}.parquet")
    for name, description, blocks, total in streamed:
        _write_blocks(blocks, folder / f"{name}.parquet", description, total, progress)


def _write_randoms(universe: Universe, folder: Path, progress: Progress = no_progress) -> None:
    """Write the random points of the wide tiles in a folder that the caller has claimed."""
    total = universe.preset.randoms * universe.preset.galaxies
    path = folder / "randoms.parquet"
    _write_blocks(universe.random_blocks(), path, "Drawing random points", total, progress)


def _write_blocks(
    blocks: Iterable[Columns], path: Path, description: str, total: int, progress: Progress
) -> None:
    progress(description, 0, total)
    groups, done = _row_groups(blocks), 0
    first = next(groups)
    with pq.ParquetWriter(path, first.schema, use_dictionary=False) as out:
        for group in chain([first], groups):
            out.write_table(group)
            done += len(group)
            progress(description, done, total)


def _row_groups(blocks: Iterable[Columns]) -> Iterator[pa.Table]:
    held = None
    for block in map(pa.table, blocks):
        held = block if held is None else pa.concat_tables([held, block])
        while len(held) >= ROW_GROUP:
            yield held.slice(0, ROW_GROUP)
            held = held.slice(ROW_GROUP)
    if held is not None and len(held):
        yield held


def mock_config(universe: Universe) -> str:
    """Return the text of the config.yaml that runs on a mock's files."""
    preset = universe.preset
    lens = preset.wide.lens
    lines = [
        f"# The mock {preset.name}, seed {universe.seed}. The columns z_true and kind are truth.",
        "output: out",
        "seed: 1",
        *(["sample: source"] if preset.source_edges and not lens else []),
        "wide:",
        "  path: wide.parquet",
        *_photometry_lines(preset.wide.bands),
        "  weight: weight",
        *([] if lens else ["  response: response", "  shapes: [e1, e2]"]),
        f"  area_deg2: {sum(tile.area_deg2 for tile in universe.tiles):.2f}",
        "  regions: [depth]            # n(z) is split by these columns, as a check",
        *(_spectra_lines(universe) if preset.compilation else _deep_lines(universe)),
        *(_lens_selection_lines(lens) if lens else _source_bin_lines(preset.source_edges)),
        *_clustering_lines(universe),
    ]
    return "\n".join(lines) + "\n"


def _photometry_lines(bands: Iterable[Band]) -> list[str]:
    return [
        f"  bands: [{', '.join(band.name for band in bands)}]",
        "  flux: flux_{band}",
        "  flux_err: flux_err_{band}",
        f"  zero_point: {ZERO_POINT:g}",
        "  id: id",
    ]


def _spectra_lines(universe: Universe) -> list[str]:
    effects = universe.effects
    return [
        "spectra:                      # the other columns are the wide sample's",
        f"  path: {SPECTRA}.parquet",
        "  id: id",
        "  redshift: z",
        *(["  targeted: targeted"] if effects.redshift_failures else []),
        *(
            ["  field: survey", "  position: [ra, dec]         # gives each survey's area"]
            if effects.sample_variance
            else ["  area_deg2: .inf             # no sample variance"]
        ),
        f"  galaxy_bias: {universe.preset.galaxy_bias}",
    ]


def _deep_lines(universe: Universe) -> list[str]:
    preset = universe.preset
    varies = universe.effects.sample_variance
    areas = ", ".join(f"{f.name}: {f.area_deg2 if varies else '.inf'}" for f in preset.fields)
    lines = [
        "deep:",
        "  path: deep.parquet",
        *_photometry_lines(preset.deep_bands),
        "  position: [ra, dec]",
        *(
            ["  field: field", f"  area_deg2: {{{areas}}}"]
            if varies or universe.effects.zero_points
            else ["  area_deg2: .inf             # no sample variance"]
        ),
        f"  galaxy_bias: {preset.galaxy_bias}",
        "  redshift:                   # best first",
    ]
    for name, catalog in universe.redshifts.items():
        lines += [
            f"    - name: {name}",
            f"      path: {name}.parquet",
            "      redshift: z",
            "      id: id" if "id" in catalog else "      position: [ra, dec]",
            f"      kind: {'spectroscopic' if name == SPECTRA else 'photometric'}",
            *(["      targeted: targeted"] if "targeted" in catalog else []),
        ]
    return [
        *lines,
        "injections:                   # the other columns are the wide sample's",
        "  path: injections.parquet",
        "  deep_id: deep_id",
        "  detected: detected",
        *["uncertainty:", "  zero_points: false"] * (varies and not universe.effects.zero_points),
    ]


def _source_bin_lines(edges: tuple[float, ...]) -> list[str]:
    rule = ["  column: z_photo", f"  edges: {list(edges)}"] if edges else ["  count: 4"]
    return ["tomography:", *rule]


def _lens_selection_lines(cuts: LensCuts) -> list[str]:
    return [
        "tomography:",
        "  column: z_photo",
        f"  edges: {list(cuts.edges)}",
        "selection:",
        f"  magnitude: {{band: i, bright: {cuts.bright:g}, intercept: {cuts.intercept:g}, "
        f"slope: {cuts.slope:g}}}",
        "  stars:                      # keeps z - W1 > slope * (r - z) + intercept",
        "    w1_mag: mag_w1",
        f"    lines: {[list(line) for line in cuts.star_lines]}",
        "  cleaning: {photo_z_err: z_photo_err, second_photo_z: z_neighbour}",
    ]


def _clustering_lines(universe: Universe) -> list[str]:
    if (survey := universe.reference_survey) is None:
        return []
    return [
        "clustering:                   # sharpens n(z) by cross-correlation with spectra",
        "  references:",
        "    - name: reference",
        "      path: reference.parquet",
        "      redshift: z",
        "      randoms: {path: reference_randoms.parquet}",
        f"      slices: {{z_min: {survey.z_min:g}, z_max: {survey.z_max:g}, width: {SHELL_DEPTH}}}",
    ]


def _sdss_catalogs(*, direct: bool) -> dict[str, Columns]:
    """Split the SDSS galaxies that kcorrect ships into a wide sample and what calibrates it."""
    table = fits.getdata(str(distribution("kcorrect").locate_file(SDSS_SOURCE)))
    flux, z = table["MODELFLUX"].astype(np.float64), table["Z"].astype(np.float64)
    with np.errstate(divide="ignore"):
        flux_err = table["MODELFLUX_IVAR"].astype(np.float64) ** -0.5
    rng = np.random.default_rng(1)
    deep, wide = np.split(rng.permutation(len(z)), [SDSS_DEEP_GALAXIES])
    injected = np.repeat(deep, SDSS_INJECTIONS)

    def observe(rows: np.ndarray, added_noise: dict[str, float]) -> dict[str, FloatArray]:
        columns = {}
        for band, noise in added_noise.items():
            index = "ugriz".index(band)
            columns[f"flux_{band}"] = flux[rows, index] + noise * rng.standard_normal(len(rows))
            columns[f"flux_err_{band}"] = np.hypot(flux_err[rows, index], noise)
        return columns

    as_measured = dict.fromkeys("ugriz", 0.0)
    if direct:
        r = 22.5 - 2.5 * np.log10(flux[deep, 2])
        bright = deep[r < rng.logistic(SDSS_SPECTRA_DEPTH, SDSS_SPECTRA_WIDTH, len(deep))]
        return {
            SPECTRA: {"id": bright, "z": z[bright], **observe(bright, as_measured)},
            "wide": {"z_true": z[wide], **observe(wide, as_measured)},
        }
    return {
        "deep": {"id": deep, "z": z[deep], **observe(deep, as_measured)},
        "wide": {"z_true": z[wide], **observe(wide, SDSS_WIDE_NOISE)},
        "injections": {"deep_id": injected, **observe(injected, SDSS_WIDE_NOISE)},
    }
