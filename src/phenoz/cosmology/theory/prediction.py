"""The prediction of correlation functions and angular spectra (Campos et al. 2024, Eq 25-28)."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.legendre import ARCMINUTE
from phenoz.cosmology.theory.alignments import alignment_power
from phenoz.cosmology.theory.blocks import Block
from phenoz.cosmology.theory.boltzmann import CambSpectra
from phenoz.cosmology.theory.limber import TERMS, Limber, all_spectra, at_multipoles
from phenoz.cosmology.theory.nonlimber import non_limber_correction
from phenoz.cosmology.theory.parameters import Parameters, batch_size, per_bin
from phenoz.cosmology.theory.spectra import Spectra, highest_redshift
from phenoz.cosmology.theory.tracers import (
    Geometry,
    Grid,
    ModeBasis,
    TracerSample,
    lens_kernels,
    source_kernels,
)
from phenoz.cosmology.twopoint import CLUSTERING, GALAXY_SHEAR, SHEAR, Layout
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution

# The most rows, and pairs of bins in all of them, that are computed at once. It bounds memory, and
# keeps the work within the processor's cache.
_CHUNK, _CHUNK_PAIRS = 32, 1000
# 4 G M / c^2 in Mpc/h, for M = 10^13 Msun/h.
_POINT_MASS_LENGTH = 1.9142e-6


class Theory:
    """Predicts the points of a layout.

    If the points include clustering, making a theory runs CAMB at `reference`, which takes seconds;
    `with_spectra` does not.

    **The parameters** map these names to scalars or, for `predict`, to arrays of shape (batch,).
    Bins count from 1, and other names are ignored.

    | Name | Meaning | If absent |
    |---|---|---|
    | `omega_m`, `omega_b`, `h`, `n_s` | `omega_m` includes neutrinos | Error |
    | `m_nu` | The sum of the neutrino masses in eV, which may be 0 | Error |
    | `a_s` or `s8` | The amplitude. Give exactly one | Error |
    | `w` | The equation of state of dark energy today | -1 |
    | `wa` | Its evolution. w(a) may cross -1, but `w` + `wa` must be negative | 0 |
    | `log_t_agn` | HMcode's baryon feedback, which halofit ignores | No feedback |
    | `ia_a1`, `ia_a2`, `ia_b_ta` | TATT's amplitudes and density weighting; NLA has the first | 0 |
    | `ia_eta1`, `ia_eta2` | Powers of (1 + z) / (1 + `ia_z0`) | 0 |
    | `ia_z0` | The pivot redshift | 0.62 |
    | `ia_eta_high` | A further power of (1 + z) / 1.75 on `ia_a1`, above z = 0.75 | 0 |
    | `ia_mag_limit` | The sources' faintest r magnitude; only red galaxies then align | All align |
    | `ia_beta` | The power of luminosity on `ia_a1`. It needs `ia_mag_limit` | 0 |
    | `m_1`, ... | Multiplicative shear bias | 0 |
    | `source_shift_1`, `lens_shift_1`, ... | Added to the mean redshift | 0 |
    | `source_stretch_1`, `lens_stretch_1`, ... | Multiplies the width, about the mean | 1 |
    | The `names` of a `ModeBasis` | The amplitudes of the modes | 0 |
    | `bias_1`, ... | Linear galaxy bias | Error, if the bin is used |
    | `magnification_1`, ... | C = 2 (alpha - 1) | 0 |

    **Alignments that follow luminosity** are those of Krause, Eifler and Blazek (2016), which
    LSST's requirements document uses. With `ia_mag_limit`, `ia_a1` is the amplitude of a red galaxy
    of absolute magnitude -22. At each redshift it is multiplied by the red share of the galaxies
    that pass the limit, and by their mean luminosity, relative to that galaxy's, to the power
    `ia_beta`. Both come from GAMA's luminosity functions (Loveday et al. 2012), with Poggianti's
    (1997) corrections for colour and evolution.

    **An n(z)** may have any grid. Its cumulative distribution is interpolated by cubics, so
    predictions are smooth in shifts and stretches. Modes are added first, and clipped if their
    basis says so.

    - Probability that is shifted below z = 0 is dropped, and the bin is normalised again, as in
      CosmoSIS.
    - Probability that is shifted above the grid is kept, whereas CosmoSIS drops it. An n(z) that
      reaches beyond the spectra's `z_max` is an error.
    - A last interval that is over five times as dense as its neighbour, and holds under 5% of every
      bin, is taken to be a piled-up tail and is widened by 0.1 in redshift. As a thin sheet, its
      galaxies would align with one another.

    **Angular spectra** are of E modes, without noise, a beam, a pixel window or a point mass. Each
    shear field has the full sky's factor for spin 2, as in the Core Cosmology Library. A band
    without a window is the mean over the whole multipoles from its lower edge up to, but not
    including, its upper edge, weighted by 2l + 1.

    **The non-Limber and redshift-space terms** are linear, and are added below l = 200 by FFTLog.
    Away from `reference` they follow a change of the lenses' n(z) exactly to first order, and as a
    flat slab to second. Magnification is always in Limber's approximation.

    Parameters
    ----------
    layout
        Any points, in any order. Bins that it does not use cost nothing.
    sources, lenses
        The samples, or None.
    spectra
        `CambSpectra`, or an `Emulator`.
    reference
        The parameters at which CAMB gives the non-Limber and redshift-space terms of clustering.
        Elsewhere these terms follow the biases and sigma8, and the lenses' n(z).
    non_limber, rsd
        Whether to include each.
    source_modes, lens_modes
        What is added to each sample's n(z), before it is shifted and stretched.
    """

    def __init__(
        self,
        layout: Layout,
        sources: RedshiftDistribution | None,
        lenses: RedshiftDistribution | None,
        spectra: Spectra,
        *,
        reference: Mapping[str, float],
        non_limber: bool = True,
        rsd: bool = True,
        source_modes: ModeBasis | None = None,
        lens_modes: ModeBasis | None = None,
    ) -> None:
        self.layout, self.sources, self.lenses = layout, sources, lenses
        if not len(layout):
            raise InputError("there are no points to predict: check the scale cuts")
        source_bins, lens_bins = layout.bins_in_use
        self._sources = _sample("source", sources, source_bins, source_modes)
        self._lenses = _sample("lens", lenses, lens_bins, lens_modes)
        self._modes = {"source": source_modes, "lens": lens_modes}
        self._use(spectra)
        self._shear = Block.from_layout(layout, SHEAR, source_bins, source_bins)
        self._galaxy_shear = Block.from_layout(layout, GALAXY_SHEAR, lens_bins, source_bins)
        self._clustering = Block.from_layout(layout, CLUSTERING, lens_bins, lens_bins)
        self._blocks = self._shear, self._galaxy_shear, self._clustering
        self._correction = None
        if self._lenses and self._clustering and (non_limber or rsd):
            if not isinstance(spectra, CambSpectra):
                spectra = CambSpectra(spectra.nonlinear, spectra.z_max)
            mass = self._lenses.mass(reference, self._grid)[0]
            self._correction = non_limber_correction(
                reference, spectra, self._clustering, self._grid, mass,
                non_limber=non_limber, rsd=rsd,
            )  # fmt: skip

    def with_spectra(self, spectra: Spectra) -> Self:
        """Return the same theory on other `spectra`, with the same non-Limber terms."""
        other = copy(self)
        other._use(spectra)
        if self._correction and spectra.z_max != self.spectra.z_max:
            other._correction = self._correction.on(other._grid)
        return other

    def predict(
        self,
        parameters: Parameters,
        *,
        source_mass: FloatArray | None = None,
        lens_mass: FloatArray | None = None,
    ) -> FloatArray:
        """Return data vectors, without point masses.

        Parameters
        ----------
        parameters
            The theory's parameters, each a scalar or of shape (batch,).
        source_mass, lens_mass
            Shape (batch or 1, bins, n_z): probability on the grid of that sample's n(z), which
            it replaces. It is normalised, shifted and stretched in the same way.

        Returns
        -------
        ndarray
            Shape (batch, points), in the layout's order.
        """
        _check_mass("source", source_mass, self.sources)
        _check_mass("lens", lens_mass, self.lenses)
        arrays = {name: np.atleast_1d(value) for name, value in parameters.items()}
        result = np.empty((batch_size(arrays, source_mass, lens_mass), len(self.layout)))
        pairs = max(len(block.first) for block in self._blocks if block)
        size = min(_CHUNK, _CHUNK_PAIRS // pairs + 1)
        for start in range(0, len(result), size):
            rows = slice(start, start + size)
            chunk = {name: _rows(values, rows) for name, values in arrays.items()}
            masses = [None if m is None else _rows(m, rows) for m in (source_mass, lens_mass)]
            result[rows] = self._terms(self._limber(chunk), chunk, *masses).sum(axis=0)
        return result

    def shear_terms(self, parameters: Parameters) -> dict[str, FloatArray]:
        """Return the parts of one prediction.

        Parameters
        ----------
        parameters
            One value of each of the theory's parameters.

        Returns
        -------
        dict
            Three arrays of shape (points,). `lensing` is all that remains without alignments,
            clustering included. `gi` is linear in the intrinsic shapes, and `ii` is quadratic.
        """
        terms = self._terms(self._limber(_single(parameters)), parameters)
        return dict(zip(TERMS, terms[:, 0], strict=True))

    def nz_jacobian(
        self, parameters: Parameters, *, only: str | None = None
    ) -> tuple[FloatArray | None, FloatArray | None]:
        """Return the derivatives of `predict` by `source_mass` and by `lens_mass`.

        As `predict` normalises each bin, adding mass in proportion to the n(z) changes nothing.

        Parameters
        ----------
        parameters
            One value of each of the theory's parameters.
        only
            "source" or "lens", to leave the other sample out.

        Returns
        -------
        sources, lenses : ndarray or None
            Shape (points, bins, n_z), or None without that sample.
        """
        jacobian = partial(self._jacobian, self._limber(_single(parameters)), parameters)
        return (
            None if only == "lens" else jacobian(self.sources, self._sources),
            None if only == "source" else jacobian(self.lenses, self._lenses),
        )

    def point_mass_templates(self, parameters: Parameters) -> FloatArray:
        """Return the shear of 10^13 Msun/h at each lens of a bin (MacCrann et al. 2020).

        Parameters
        ----------
        parameters
            One value of each of the theory's parameters.

        Returns
        -------
        ndarray
            Shape (lens bins, points). It falls as 1 / theta², and is zero outside gamma_t: C_l
            have no point mass.
        """
        templates = np.zeros((self.lenses.n_bins if self.lenses else 0, len(self.layout)))
        block, grid = self._galaxy_shear, self._grid
        if not (block and self._sources and self._lenses):
            return templates
        geometry = Geometry.from_tables(self.spectra.tables(_single(parameters)), grid)
        mass = self._sources.mass(parameters, grid)
        lensing, _ = source_kernels(self._sources, mass, geometry, parameters)
        per_lens = lensing / geometry.lensing * (1 + grid.z_mid) / geometry.distance
        strength = _POINT_MASS_LENGTH * self._lenses.mass(parameters, grid)[0] @ per_lens[0].T
        real = ~self.layout.harmonic[block.points]
        part = self.layout.take(block.points[real])
        low, high = part.angle_min * ARCMINUTE, part.angle_max * ARCMINUTE
        profile = 2 * np.log(high / low) / (high**2 - low**2)
        templates[part.first, block.points[real]] = (
            strength[block.first, block.second][block.pair[real]] * profile
        )
        return templates

    def angular_spectra(self, parameters: Parameters, ell: FloatArray | IntArray) -> FloatArray:
        """Return Limber E-mode spectra, with alignments, shear calibration and magnification.

        Parameters
        ----------
        parameters
            One value of each of the theory's parameters.
        ell
            Shape (multipoles,).

        Returns
        -------
        ndarray
            Shape (tracers, tracers, multipoles): C_l without noise, in steradians. The tracers
            are all the sources and then all the lenses, whatever the layout uses.
        """
        limber = self._limber(_single(parameters))
        sources, lenses = (
            None
            if whole is None
            else TracerSample(kind, whole, np.arange(whole.n_bins), self._modes[kind])
            for kind, whole in (("source", self.sources), ("lens", self.lenses))
        )
        shapes, counts, _ = self._kernels(limber, parameters, sources, lenses)
        return at_multipoles(all_spectra(limber, shapes, counts), np.asarray(ell, dtype=np.float64))

    def _use(self, spectra: Spectra) -> None:
        samples = [sample for sample in (self.sources, self.lenses) if sample is not None]
        highest = max(map(highest_redshift, samples))
        if highest > spectra.z_max + 1e-9:
            raise InputError(
                f"an n(z) reaches z = {highest:g}, but the spectra end at {spectra.z_max:g}. "
                "Make them with z_max=z_max_for(sources, lenses)"
            )
        self.spectra, self._grid = spectra, Grid.from_samples(spectra.z_max, samples)

    def _limber(self, parameters: Parameters) -> Limber:
        tables = self.spectra.tables(parameters)
        alignments = alignment_power(tables, self._grid.z_nodes, parameters)
        return Limber(self._grid, tables, Geometry.from_tables(tables, self._grid), alignments)

    def _kernels(
        self,
        limber: Limber,
        parameters: Parameters,
        sources: TracerSample | None,
        lenses: TracerSample | None,
        source_mass: FloatArray | None = None,
        lens_mass: FloatArray | None = None,
    ) -> tuple[tuple[FloatArray, FloatArray] | None, FloatArray | None, FloatArray | None]:
        """Return the kernels of shapes and of counts, and the lenses' n(z) on the grid."""
        shapes, counts, moved = None, None, None
        if sources:
            mass = sources.mass(parameters, self._grid, source_mass)
            shapes = source_kernels(sources, mass, limber.geometry, parameters)
        if lenses:
            moved = lenses.mass(parameters, self._grid, lens_mass)
            counts = lens_kernels(lenses, moved, limber.geometry, parameters)
        return shapes, counts, moved

    def _terms(
        self,
        limber: Limber,
        parameters: Parameters,
        source_mass: FloatArray | None = None,
        lens_mass: FloatArray | None = None,
    ) -> FloatArray:
        """Return the terms of the prediction, with shape (3, batch, points)."""
        shapes, counts, moved = self._kernels(
            limber, parameters, self._sources, self._lenses, source_mass, lens_mass
        )
        batch = batch_size(parameters, source_mass, lens_mass)
        result = np.zeros((len(TERMS), batch, len(self.layout)))

        def add(block: Block, integrals: Callable[..., list[FloatArray]], *kernels: object) -> None:
            terms = integrals(*kernels, block.first, block.second, block.transform)
            for total, term in zip(result, terms, strict=False):
                total[:, block.points] = block.pick(term)

        if self._shear:
            add(self._shear, partial(limber.shear, b_mode_sign=self._shear.b_mode_sign), shapes)
        if self._galaxy_shear:
            add(self._galaxy_shear, limber.galaxy_shear, counts, shapes)
        if self._clustering:
            add(self._clustering, limber.clustering, counts)
        if self._correction and self._lenses and moved is not None:
            bias = per_bin(parameters, "bias", self._lenses.bins)
            excess = self._correction(bias, limber.tables.sigma8, moved)
            result[0][:, self._correction.block.points] += excess
        return result

    def _jacobian(
        self,
        limber: Limber,
        parameters: Parameters,
        distribution: RedshiftDistribution | None,
        in_use: TracerSample | None,
    ) -> FloatArray | None:
        """Apply the chain rule: a point is linear in each of its kernels, and they in n(z)."""
        if distribution is None:
            return None
        jacobian = np.zeros((len(self.layout), *distribution.mass.shape))
        if in_use is None:
            return jacobian
        shapes, counts, moved = self._kernels(limber, parameters, self._sources, self._lenses)
        slopes = in_use.mass_slopes(parameters, self._grid)
        given = in_use, slopes, limber.geometry, parameters
        changes = source_kernels(*given) if in_use.kind == "source" else [lens_kernels(*given)]
        kernels: dict[str, Any] = {"source": shapes, "lens": [counts]}
        blocks = zip((SHEAR, GALAXY_SHEAR, CLUSTERING), self._blocks, strict=True)
        for (kinds, block), end in product(blocks, range(2)):
            if block is None or kinds[end] != in_use.kind:
                continue
            places = np.array([block.first, block.second])[:, block.pair]
            partner = [kernel[0, places[1 - end]] for kernel in kernels[kinds[1 - end]]]
            gradients = limber.gradients(partner, block.transform, block.b_mode_sign, block.angle)
            for place, number in enumerate(in_use.bins):
                own = places[end] == place
                for gradient, change in zip(gradients, changes, strict=False):
                    jacobian[block.points[own], number] += gradient[own] @ change[:, place].T
        if self._correction and in_use.kind == "lens" and moved is not None:
            bias = per_bin(parameters, "bias", in_use.bins)
            excess = partial(self._correction, bias, limber.tables.sigma8)
            for number in in_use.bins:
                step = slopes * (in_use.bins == number)[:, None]
                # It is quadratic, so a central difference of any size is exact.
                change = (excess(moved + step) - excess(moved - step)) / 2
                jacobian[self._correction.block.points, number] += change.T
        return jacobian


def _sample(
    kind: str, distribution: RedshiftDistribution | None, bins: IntArray, modes: ModeBasis | None
) -> TracerSample | None:
    if not bins.size:
        return None
    if distribution is None:
        raise InputError(f"the data vector uses {kind} bins, but there is no {kind} n(z)")
    if bins[-1] >= distribution.n_bins:
        raise InputError(
            f"the data vector uses {kind} bin {bins[-1] + 1}, but the {kind} n(z) has "
            f"{distribution.n_bins} bins"
        )
    if modes is not None and modes.decoder.shape != (len(modes.names), *distribution.mass.shape):
        raise InputError(
            f"the {kind} modes have shape {modes.decoder.shape}, for {len(modes.names)} names and "
            f"an n(z) of shape {distribution.mass.shape}"
        )
    return TracerSample(kind, distribution, bins, modes)


def _check_mass(
    kind: str, mass: FloatArray | None, distribution: RedshiftDistribution | None
) -> None:
    if mass is None:
        return
    if distribution is None:
        raise InputError(f"{kind}_mass was given, but there is no {kind} n(z) for it to replace")
    if mass.shape[1:] != distribution.mass.shape:
        n_bins, n_z = distribution.mass.shape
        raise InputError(f"{kind}_mass has shape {mass.shape}, not (batch, {n_bins}, {n_z})")


def _single(parameters: Parameters) -> Parameters:
    if batch_size(parameters) != 1:
        raise InputError("give one value of each parameter: only predict takes a batch")
    return parameters


def _rows(values: FloatArray, rows: slice) -> FloatArray:
    return values if len(values) == 1 else values[rows]
