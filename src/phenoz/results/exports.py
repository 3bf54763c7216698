"""The files of a run that other codes read."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from phenoz.arrays import FloatArray
from phenoz.export.cosmosis import write_nz, write_text
from phenoz.export.cosmosis_folder import write_cosmosis_folder
from phenoz.export.lsst import write_qp, write_sacc, write_txpipe
from phenoz.modes.prior import Modes, ShiftStretch
from phenoz.nz import Ensemble, RedshiftDistribution

EXPORTS = (
    *("nz.fits", "nz.sacc", "nz.qp.hdf5", "nz.txpipe.hdf5", "cosmosis"),
    *("nz.txt", "nz_estimate.txt", "nz_ensemble_mean.txt"),
)


def write_exports(
    folder: Path,
    *,
    sample: str,
    nz: RedshiftDistribution,
    estimate: RedshiftDistribution,
    ensemble: Ensemble | None,
    modes: Modes | None,
    shift_stretch: ShiftStretch | None,
    per_bin: Mapping[str, Sequence[float]] | None,
    weight: FloatArray,
    warning: str | None = None,
    fits_alone: bool = False,
) -> None:
    """Write those of `EXPORTS` that the arguments allow.

    Parameters
    ----------
    folder
        Where to write them.
    sample
        "source" or "lens".
    nz, estimate
        The run's result, and the photometric point estimate. Clustering makes them differ.
    ensemble, modes
        The errors of `nz` and their compressed form, if the run has them.
    shift_stretch
        Measured from `nz`.
    per_bin
        Header values of ``nz.fits`` by prefix, such as ``NGAL``.
    weight
        Shape (bins,): each bin's total weight.
    warning
        A line that marks every export, in its own format's header or metadata.
    fits_alone
        Whether to write only ``nz.fits``, from which the results are read.
    """
    others = {"estimate": estimate}
    if ensemble is not None:
        others["ensemble_mean"] = RedshiftDistribution(ensemble.z_edges, ensemble.mean)
    if modes is not None and not len(modes.bin):
        modes = None

    write_nz(
        folder / "nz.fits", nz, name=f"nz_{sample}", per_bin=per_bin, others=others, warning=warning
    )
    if fits_alone:
        return
    write_text(folder / "nz.txt", nz, warning=warning)
    for name, other in others.items():
        write_text(folder / f"nz_{name}.txt", other, warning=warning)
    write_qp(folder / "nz.qp.hdf5", sample, nz, others, ensemble, warning=warning)
    write_txpipe(folder / "nz.txpipe.hdf5", nz, weight, warning=warning)
    write_sacc(
        folder / "nz.sacc",
        sample,
        nz,
        others,
        ensemble=ensemble,
        modes=modes,
        shift_stretch=shift_stretch,
        warning=warning,
    )
    write_cosmosis_folder(
        folder / "cosmosis",
        sample,
        nz,
        ensemble=ensemble,
        modes=modes,
        shift_stretch=shift_stretch,
        warning=warning,
    )
