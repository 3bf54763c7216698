"""Setting finished runs side by side."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np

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


def compare(
    runs: Sequence[str | PathLike[str]], *, output: str | PathLike[str] | None = None
) -> list[Compared] | list[ComparedChain]:
    """Return what is compared of each finished run or chain, and write the page `output`."""
    if not 2 <= len(runs) <= MAX_RUNS:
        raise InputError(f"give the output folders of 2 to {MAX_RUNS} finished runs")
    folders = [Path(run) for run in runs]
    chains = [(folder / CHAIN_FILES[0]).exists() for folder in folders]
    if any(chains):
        if not all(chains):
            raise InputError(
                f"{folders[chains.index(False)]} holds no chain or forecast, as others do"
            )
        opened = list(map(_open_chain, folders, _names(folders)))
        if output is not None:
            _write_page(Path(output), chains_page(opened))
        return opened
    compared = [_open(folder, name) for folder, name in zip(folders, _names(folders), strict=True)]
    if output is not None:
        _write_page(Path(output), comparison_page(compared))
    return compared


def _open(folder: Path, name: str) -> Compared:
    results = Results.open(folder)
    mean, sigma = (results.wide_cells[key].to_numpy() for key in ("mean_z", "sigma_z"))
    known = np.isfinite(sigma)
    return Compared(name, results.nz, mean[known], sigma[known], results.summary)


def _open_chain(folder: Path, name: str) -> ComparedChain:
    return ComparedChain(name, read_summary(folder, needs="parameters"), read_chain(folder))


def _names(folders: list[Path]) -> list[str]:
    """Name each run by the parts of its path that the others do not share."""
    paths = [list(folder.resolve().parts) for folder in folders]
    if len(set(map(tuple, paths))) < len(paths):
        raise InputError(f"{Path(*max(paths, key=paths.count))} is given more than once")
    for end in (0, -1):
        while min(map(len, paths)) > 1 and len({path[end] for path in paths}) == 1:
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
