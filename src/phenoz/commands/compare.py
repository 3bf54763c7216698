"""Setting finished runs side by side."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset

from phenoz.arrays import IntArray
from phenoz.errors import InputError
from phenoz.report.comparison import Compared, comparison_page
from phenoz.report.cosmo_page import chains_page
from phenoz.report.cosmo_tables import ComparedChain
from phenoz.report.page import FIGURES, Page, is_comparison, is_our_pdf
from phenoz.results.chains import CHAIN_FILES, read_chain
from phenoz.results.reading import Results
from phenoz.results.summary import read_summary
from phenoz.runtime.disk import atomic

MAX_RUNS = 32
#: The galaxies, from the start of the wide catalogue, whose bins are compared between runs.
COMPARED_ROWS = 1_000_000


def compare(
    runs: Sequence[str | PathLike[str] | Results[Path | None]],
    *,
    output: str | PathLike[str] | None = None,
) -> list[Compared] | list[ComparedChain]:
    """Set finished runs, or chains and forecasts, side by side.

    Parameters
    ----------
    runs
        From 2 to 32 output folders or `Results`. Changes are measured from the first.
    output
        The HTML page to write, if any. Its figures go in a folder beside it, as PDF.

    Returns
    -------
    list
        What is compared of each: its `name` and `summary`, and its `nz` or its `posterior`. A run
        also says whether it has the `same_bins` as the first.

    Raises
    ------
    InputError
        If a run is unfinished or given twice, chains are mixed with runs, or `output` is a file
        that phenoz did not write.

    Notes
    -----
    For runs, the page also gives the failed checks, the quartiles of each run's scatter in redshift
    within a wide cell, and the share of the first million galaxies that change bin, which is
    `moved`. A run's `cell_mean` and `cell_sigma` are its wide cells' mean redshifts and scatters.
    To test one catalogue or field, prefer a run's own means without it, whose errors allow for what
    the two estimates share.
    """
    if not 2 <= len(runs) <= MAX_RUNS:
        raise InputError(f"give the output folders of 2 to {MAX_RUNS} finished runs")
    folders = [run.folder if isinstance(run, Results) else Path(run) for run in runs]
    on_disk = [folder for folder in folders if folder is not None]
    short = dict(zip(on_disk, _short_names(on_disk), strict=True))
    names = [short[folder] if folder else f"run {n}" for n, folder in enumerate(folders, start=1)]
    if len(set(names)) < len(names):
        raise InputError(f"two runs would be called {max(names, key=names.count)}")
    chains = [folder is not None and (folder / CHAIN_FILES[0]).exists() for folder in folders]
    if any(chains):
        if not all(chains):
            odd = chains.index(False)
            raise InputError(
                f"{folders[odd] or names[odd]} holds no chain or forecast, as others do"
            )
        opened = list(map(_open_chain, on_disk, names))
        if output is not None:
            _write_page(Path(output), chains_page(opened))
        return opened
    results = [run if isinstance(run, Results) else Results.open(run) for run in runs]
    compared = [_compared(*each, first=results[0]) for each in zip(results, names, strict=True)]
    if output is not None:
        _write_page(Path(output), comparison_page(compared))
    return compared


def _compared(results: Results[Path | None], name: str, *, first: Results[Path | None]) -> Compared:
    mean, sigma = (results.wide_cells[key].to_numpy() for key in ("mean_z", "sigma_z"))
    known = np.isfinite(sigma)
    moved = 0.0 if results is first else _moved_share(results, first)
    counts = [[entry["n_galaxies"] for entry in run.summary["bins"]] for run in (results, first)]
    same = None if moved is None else moved == 0
    same = same if counts[0] == counts[1] else False
    return Compared(name, results.nz, mean[known], sigma[known], results.summary, same, moved)


def _moved_share(*runs: Results[Path | None]) -> float | None:
    """Return the share of the galaxies in either run's bins that the other does not bin alike."""
    if len({run.summary["rows"]["wide"]["read"] for run in runs}) > 1:
        return None
    try:
        rows, bins = zip(*map(_first_assignments, runs), strict=True)
    except (OSError, pa.ArrowException):  # They are large, and may have been deleted.
        return None
    last = min((row[-1] for row in rows if len(row) == COMPARED_ROWS), default=np.inf)
    union = np.union1d(*rows)
    both = np.zeros((2, len(union)), dtype=np.int64)
    for filled, row, number in zip(both, rows, bins, strict=True):
        filled[np.searchsorted(union, row)] = number
    both = both[:, (union <= last) & both.any(axis=0)]
    return float(np.mean(both[0] != both[1])) if both.size else None


def _first_assignments(run: Results[Path | None]) -> tuple[IntArray, IntArray]:
    """Return the first galaxies' rows and bins, without reading the rest."""
    source = run.assignments() if run.folder is None else run.folder / "assignments"
    table = pyarrow.dataset.dataset(source).head(COMPARED_ROWS, columns=["row", "bin"])
    return table["row"].to_numpy(), table["bin"].to_numpy()


def _open_chain(folder: Path, name: str) -> ComparedChain:
    return ComparedChain(name, read_summary(folder, needs="parameters"), read_chain(folder))


def _short_names(folders: list[Path]) -> list[str]:
    """Name each folder by the parts of its path that the others do not share."""
    paths = [list(folder.resolve().parts) for folder in folders]
    if len(set(map(tuple, paths))) < len(paths):
        raise InputError(f"{Path(*max(paths, key=paths.count))} is given more than once")
    for end in (0, -1):
        while len({path[end] for path in paths}) == 1 and min(map(len, paths)) > 1:
            for path in paths:
                path.pop(end)
    return ["/".join(path) for path in paths]


def _write_page(path: Path, page: Page) -> None:
    """Write the page, and its PDFs in a folder named after it, in place of an earlier page's."""
    if path.exists() and not (path.is_file() and is_comparison(path)):
        raise InputError(f"{path} is not an earlier comparison. Name another file.", key="--output")
    folder = path.with_name(f"{path.stem}_{FIGURES}")
    pdfs = {folder / name: pdf for name, pdf in page.pdfs().items()}
    earlier = set(filter(is_our_pdf, folder.glob("*.pdf")))
    for target in pdfs if folder.is_dir() else [folder]:
        if target.exists() and target not in earlier:
            raise InputError(
                f"{target} was not written by phenoz. Name another file.", key="--output"
            )
    folder.mkdir(parents=True, exist_ok=True)
    for stale in earlier - set(pdfs):
        stale.unlink()
    for target, content in (pdfs | {path: page.html(figures=folder.name)}).items():
        with atomic(target) as partial:
            partial.write_bytes(content)
