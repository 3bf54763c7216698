"""The whole analytic covariance of a data vector, from its n(z), a cosmology and a survey."""

from collections.abc import Collection, Mapping
from functools import partial

from phenoz.arrays import FloatArray
from phenoz.cosmology.covariance.gaussian import gaussian_covariance
from phenoz.cosmology.covariance.non_gaussian import Term, non_gaussian_covariance
from phenoz.cosmology.theory import CambSpectra, ModeBasis, Theory
from phenoz.cosmology.twopoint import Layout, Survey
from phenoz.nz import RedshiftDistribution
from phenoz.parallel import Progress, no_progress


def analytic_covariance(
    layout: Layout,
    sources: RedshiftDistribution | None,
    lenses: RedshiftDistribution | None,
    spectra: CambSpectra,
    parameters: Mapping[str, float],
    survey: Survey,
    *,
    terms: Collection[Term] = (),
    source_modes: ModeBasis | None = None,
    lens_modes: ModeBasis | None = None,
    progress: Progress = no_progress,
) -> FloatArray:
    """Return the Gaussian covariance of some points, plus any further terms.

    Every term uses the theory's full-sky kernels averaged over the angular bins, or each band's
    window. The points must be all in real space or all in harmonic space, and a C_l needs its
    band's edges or window, which say how many modes it has. In real space, the term of noise times
    noise, with its B modes, is added in closed form and divided by `Layout.pairs_kept`. Above l =
    30,000 the signal continues as 1 / l².

    Parameters
    ----------
    layout
        The points.
    sources, lenses
        Each sample's n(z), or None.
    spectra
        CAMB, for the angular spectra.
    parameters
        One value of each of the theory's parameters.
    survey
        The area, densities and shape noise.
    terms
        Any of "super_sample" and "connected". They need pyccl, and take minutes.
    source_modes, lens_modes
        As for `Theory`. They change only the Gaussian term.
    progress
        Told when the work begins and ends.

    Returns
    -------
    ndarray
        Shape (points, points), in the layout's order.
    """
    progress("Computing the covariance", 0, 1)
    theory = Theory(
        layout, sources, lenses, spectra,
        reference=parameters, source_modes=source_modes, lens_modes=lens_modes,
    )  # fmt: skip
    covariance = gaussian_covariance(layout, partial(theory.angular_spectra, parameters), survey)
    if terms:
        with_a_s = {**parameters, "a_s": spectra.amplitudes(parameters)["a_s"].item()}
        covariance += non_gaussian_covariance(layout, sources, lenses, with_a_s, survey, terms)
    progress("Computing the covariance", 1, 1)
    return covariance
