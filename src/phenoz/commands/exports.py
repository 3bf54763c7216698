"""Files made on request from a finished run: a challenge entry, whole p(z) and two-point files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.calibration.redshift_model import RedshiftModel
from phenoz.catalog.table import WHOLE_TABLE_CHUNK_ROWS
from phenoz.challenge import scoring_grid
from phenoz.commands.assign import open_further
from phenoz.config.samples import SelectionConfig
from phenoz.errors import InputError
from phenoz.export.conventions import density_on
from phenoz.export.inserting import write_with_nz
from phenoz.export.streamed import Block, pz_density, pz_points, write_blocks
from phenoz.parallel import Progress, no_progress
from phenoz.pipeline.reader import PHOTO_Z_ROWS, SurveyReader
from phenoz.results.reading import Results
from phenoz.results.row_bins import bins_of_rows, row_ranges
from phenoz.results.verdict import export_warning
from phenoz.runtime.disk import atomic, naming_full_disk

CHALLENGE_FILES = ("bhat", "nz_estimate", "nz_samples")
#: The draws of each bin that the challenge asks for.
CHALLENGE_DRAWS = 100
#: A galaxy's p(z) has this many even intervals, up to the highest redshift that trained the model.
PZ_INTERVALS = 200


def export_challenge(
    run: str | PathLike[str] | Results, prefix: str | PathLike[str], *, first_id: int = 0
) -> list[Path]:
    """Write a finished run as an entry to LSST DESC's n(z) data challenge.

    Parameters
    ----------
    run
        The run's output folder, or its `Results`.
    prefix
        The start of the new files' paths, such as ``entry/nz_challenge_taskset_2_cardinal_1yr``.
    first_id
        The `object_id` of the wide catalogue's first row. The others count up from it.

    Returns
    -------
    list of Path
        ``PREFIX_bhat_wfd.hdf5``, with the bin of every row; ``PREFIX_nz_estimate_wfd.hdf5``; and,
        if the run has errors, ``PREFIX_nz_samples_wfd.hdf5``, with up to 100 draws of each bin.

    Notes
    -----
    The challenge wants these values of `first_id`:

    | Task | Cardinal, 1 year | Cardinal, 4 years | Flagship, 1 year | Flagship, 4 years |
    |---|---|---|---|---|
    | 1 | 0 | 1000000 | 2000000 | 3000000 |
    | 2 and 3 | 4000000 | 5000000 | 6000000 | 7000000 |

    In ``tomo_bin_index``, bins count from 0, and -1 marks a row that was dropped or is in no bin.
    The estimate is a qp histogram for each bin, with ``n_objects``. The samples are each bin's
    first 100 draws, with ``bin_idx`` and ``i_realization``. The challenge reads n(z) at the centres
    of its own intervals, so the histograms have its steps: 0.01 for the bins of task 1, and 0.02
    for any others. No file is replaced.
    """
    results = run if isinstance(run, Results) else Results.open(run)
    if results.folder is None:
        raise InputError("this reads the run's assignments from its folder, so give it an output")
    summary, nz, ensemble = results.summary, results.nz, results.ensemble
    paths = [Path(f"{prefix}_{name}_wfd.hdf5") for name in CHALLENGE_FILES]
    # The challenge reads a density at the centres of its intervals, so ours must be the same.
    grid = scoring_grid(summary["config"].get("tomography", {}).get("edges"))
    z_edges = grid[1] * np.arange(max(len(grid), np.ceil(nz.z_edges[-1] / grid[1]) + 1))
    count, warning = [entry["n_galaxies"] for entry in summary["bins"]], export_warning(summary)
    histograms = [
        {"data/pdfs": density_on(z_edges, nz.z_edges, nz.mass), "ancil/n_objects": np.array(count)}
    ]
    if ensemble is not None:
        draws = density_on(z_edges, ensemble.z_edges, ensemble.draws[:CHALLENGE_DRAWS])
        index, number = np.divmod(np.arange(nz.n_bins * len(draws)), len(draws))
        ancil = {"ancil/bin_idx": index, "ancil/i_realization": number}
        histograms.append({"data/pdfs": draws[number, index], **ancil})
    paths = paths[: 1 + len(histograms)]
    with _new_files(paths) as partials:
        rows = _bin_blocks(results.folder, summary["rows"]["wide"]["read"], sum(count), first_id)
        write_blocks(partials[0], rows, warning=warning)
        for partial, block in zip(partials[1:], histograms, strict=True):
            write_blocks(partial, [block], z_edges=z_edges, warning=warning)
    return paths


def export_pz(
    run: str | PathLike[str] | Results,
    output: str | PathLike[str],
    *,
    catalog: Any = None,
    settings: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> int:
    """Write each galaxy's learnt p(z) as a file for ``qp.read``, a block of rows at a time.

    Parameters
    ----------
    run
        The output folder, or the `Results`, of a run with ``photo_z`` or bins by galaxy.
    output
        A new file, whose name ends in ``.hdf5``. It takes 820 bytes a galaxy.
    catalog, settings
        A further catalogue, as for `assign`. By default the run's wide sample is read again.
    progress
        As for `run`.

    Returns
    -------
    int
        The galaxies written: those that pass ``select`` and have photometry, in a bin or not.

    Notes
    -----
    Each histogram has 200 intervals, from 0 to the highest redshift that trained the model. The
    ancillary columns are ``row``, any ``id``, ``z_photo``, ``z_low`` and ``z_high``.
    ``qp.iterator`` reads a large file in parts. A sum of these p(z) is not a calibrated n(z).
    """
    results, output = run if isinstance(run, Results) else Results.open(run), Path(output)
    if (model := results.photo_z_model) is None:
        raise InputError("this run learnt no p(z) to write. Run it again with photo_z: true.")
    if output.suffix != ".hdf5":
        raise InputError(f"qp knows the format by its ending, so {output} must end in .hdf5")
    if catalog is None and (catalog := results.config["wide"].get("path")) is None:
        raise InputError("the run's wide sample was in memory, so give it again", key="catalog")
    place = {"path" if isinstance(catalog, str | PathLike) else "table": catalog}
    binned = open_further(results, {**(settings or {}), **place})[1]
    reader = SurveyReader(binned.catalog, binned.bands, None, SelectionConfig())
    z_edges = np.linspace(0, np.expm1(model.edges[-1]), PZ_INTERVALS + 1)
    with _new_files([output]) as (partial,):
        count = write_blocks(partial, _pz_blocks(reader, model, z_edges, progress), z_edges=z_edges)
        if not count:
            raise InputError("no row is selected and has photometry", key="catalog")
    return count


def export_into(
    run: str | PathLike[str] | Results, data: str | PathLike[str], output: str | PathLike[str]
) -> list[str]:
    """Copy a sacc or twopoint FITS file, with a run's n(z) and priors in place of its sample's.

    Parameters
    ----------
    run
        The run's output folder, or its `Results`. It says whether these are sources or lenses.
    data
        A file with as many bins of that sample, and any statistics. It is only read.
    output
        A new file, which has the same format but is never gzipped.

    Returns
    -------
    list of str
        For each of the run's bins, the tracer, or the table and column, that holds it in the copy.

    Notes
    -----
    If the file has no n(z) for this sample, the run's is added. Any priors or realisations of the
    old n(z) are left out, with a warning.

    A twopoint FITS file keeps its table's name and keywords, and bin 1 is ``BIN1``. It gains the
    table ``nz_source_prior`` or ``nz_lens_prior``, with the ``NAME``, ``MEAN`` and ``COVARIANCE``
    of CosmoSIS's ``bias_i`` and ``width_i``.

    A sacc file, in FITS or HDF5, keeps its tracers' names and metadata, and gains the uncertainty
    objects of `phenoz.export.write_sacc`. Tracers with consecutive numbers, such as ``src0`` and
    ``src1``, are matched in that order. They are refused if the means of their old n(z) neither
    rise nor follow the run's order. Other tracers are matched by those means, lowest first. They
    are refused if the means are absent or within 0.01, unless their names give one order.
    """
    results, output = run if isinstance(run, Results) else Results.open(run), Path(output)
    if output.suffix == ".gz":
        raise InputError(f"the copy is not compressed, so {output} must not end in .gz")
    modes = results.modes
    with _new_files([output]) as (partial,):
        return write_with_nz(
            partial,
            Path(data),
            results.summary["sample"],
            results.nz,
            ensemble=results.ensemble,
            modes=modes if modes and len(modes.bin) else None,
            shift_stretch=results.shift_stretch,
            warning=export_warning(results.summary),
        )


def _pz_blocks(
    reader: SurveyReader, model: RedshiftModel, z_edges: FloatArray, progress: Progress
) -> Iterator[Block]:
    table = reader.catalog.table
    for chunk in table.chunks(WHOLE_TABLE_CHUNK_ROWS):
        galaxies = reader.read(chunk)
        for start in range(0, len(galaxies), PHOTO_Z_ROWS):
            block = galaxies.take(slice(start, start + PHOTO_Z_ROWS))
            pdfs = model.photo_z(block.flux)
            columns = {"row": block.row, "id": block.id, **pz_points(pdfs)}
            ancil = {f"ancil/{name}": each for name, each in columns.items() if each is not None}
            yield {"data/pdfs": pz_density(pdfs, z_edges), **ancil}
        progress("Writing p(z)", chunk.stop, table.n_rows)


def _bin_blocks(folder: Path, n_rows: int, binned: int, first_id: int) -> Iterator[Block]:
    found = 0
    for chunk, part in row_ranges(folder, n_rows):
        number = bins_of_rows(chunk, part)[0]
        found += int(np.count_nonzero(number))
        ids = first_id + np.arange(chunk.start, chunk.stop)
        yield {"object_id": ids, "tomo_bin_index": number - 1}
    if found != binned:
        raise InputError(
            f"{folder / 'assignments'} has {found:,} galaxies in bins, and {binned:,} were "
            "written. Write the folder again."
        )


@contextmanager
def _new_files(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield temporary names in one folder, which become `paths` only if the block succeeds."""
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists, and may be in use. Remove it, or name another file.")
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        partials = [stack.enter_context(atomic(path)) for path in paths]
        with naming_full_disk(paths[0].parent):
            yield partials
