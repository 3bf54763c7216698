"""Tables from polynomials fitted to CAMB, within a box of cosmological parameters.

Only what depends on cosmology is emulated, so one emulator serves any n(z) and nuisance parameters.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from scipy.special import factorial

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.cosmology.theory import design
from phenoz.cosmology.theory.boltzmann import EARLY_DARK_ENERGY, CambSpectra, CosmologyError
from phenoz.cosmology.theory.design import VARIABLES, Box, variables
from phenoz.cosmology.theory.parameters import (
    AMPLITUDES,
    Parameters,
    batch_size,
    cosmology_of,
    early_w,
    omega_cold,
    s8_per_sigma8,
)
from phenoz.cosmology.theory.spectra import Tables
from phenoz.errors import InputError, did_you_mean

_MAX_DEGREE, _MAX_TERMS = 6, 240
# Terms expected to be smaller than this fraction of the noise are left out.
_NEGLIGIBLE = 0.1

FORMAT_VERSION = 2

# The scatter of the tables, and of ln sigma8, that no smooth function would follow.
_TABLE_NOISE, _AMPLITUDE_NOISE = 5e-4, 3e-4
_ROUNDING, _RANK_TOLERANCE = 1e-9, 1e-12
_NO_DARK_MATTER = "omega_m must exceed the density of baryons and neutrinos"

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Many polynomials of the same variables.

    Attributes
    ----------
    centre
        Shape (variables,): the point that they are expanded about.
    powers
        Shape (terms, variables): the exponents in each term.
    coefficients
        Shape (terms, outputs).
    """

    centre: FloatArray
    powers: IntArray
    coefficients: FloatArray

    @classmethod
    def fit(cls, x: FloatArray, y: FloatArray, weight: FloatArray, noise: float) -> Self:
        """Fit polynomials, in which terms that the rows cannot fix stay small.

        The prior on the coefficients is that of a Gaussian process with a squared-exponential
        kernel.

        Parameters
        ----------
        x
            Shape (rows, variables), in units over which the outputs change by about one.
        y
            Shape (rows, outputs).
        weight, noise
            Shape (rows,), and a number. A row's error is `noise / weight`.

        Returns
        -------
        Polynomial
            One for each output.
        """
        centre = np.average(x, axis=0, weights=weight)
        powers = _largest_terms(np.sqrt(np.mean((x - centre) ** 2, axis=0)), _NEGLIGIBLE * noise)
        # Constant and linear terms are all but free.
        prior = np.where(powers.sum(axis=1) < 2, 100.0, 1.0) * _prior(powers)
        design = _monomials(x - centre, powers) * prior * weight[:, None]
        left, singular, right = np.linalg.svd(design, full_matrices=False)
        solver = (right.T * (singular / (singular**2 + noise**2))) @ left.T * weight
        mean = y.mean(axis=0)
        coefficients = prior[:, None] * (solver @ (y - mean))
        coefficients[0] += mean
        return cls(centre, powers, coefficients)

    def __call__(self, x: FloatArray) -> FloatArray:
        """Return shape (rows, outputs), at `x` of shape (rows, variables)."""
        mixing, basis = self._factors
        return _monomials(x - self.centre, self.powers) @ mixing @ basis

    @cached_property
    def _factors(self) -> tuple[FloatArray, FloatArray]:
        """The coefficients as a product, which is thin if fewer rows than terms were fitted."""
        left, singular, right = np.linalg.svd(self.coefficients, full_matrices=False)
        kept = singular > _RANK_TOLERANCE * singular[0]
        return (left * singular)[:, kept], right[kept]

    def to_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """Return the attributes, with a prefix on their names."""
        return {f"{prefix}_{field.name}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> Self:
        """Undo `to_arrays`."""
        return cls(*(np.asarray(arrays[f"{prefix}_{field.name}"]) for field in fields(cls)))


@dataclass(frozen=True, eq=False)
class Emulator:
    """A fast substitute for `CambSpectra`. It refuses cosmologies that it was not trained for.

    Polynomials are fitted to what depends on cosmology: distances, growth, nonlinear power and the
    one-loop spectra. The n(z) and the nuisance parameters stay explicit, so one emulator serves
    every sample up to its `z_max`.

    It raises an error outside its box, at other values of its fixed parameters, where baryons and
    neutrinos exceed `omega_m`, and where `w` + `wa` is not negative. A chain gives such points no
    prior, and a best fit stops where `w` + `wa` reaches -0.15.

    Attributes
    ----------
    nonlinear, z_max
        Those of the `CambSpectra` that it was trained on.
    box, fixed
        The ranges of the cosmological parameters that vary, and the values of the rest.
    rows
        Gives the packed tables.
    normalisation
        Gives ln(sigma8 / sqrt(a_s)), from the parameters other than s8.
    """

    nonlinear: str
    z_max: float
    box: dict[str, tuple[float, float]]
    fixed: dict[str, float]
    rows: Polynomial
    normalisation: Polynomial

    @classmethod
    def train(
        cls,
        spectra: CambSpectra,
        box: Box,
        fixed: Mapping[str, float],
        *,
        seed: int = 0,
        runs: int | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> Self:
        """Run CAMB at quasi-random points of a box, and fit the tables.

        Points that are unphysical, or where CAMB fails, are left out.

        Training favours `omega_m` near 0.3 and `a_s` near 2e-9. Far from there, an emulator of a
        wide box is less accurate, so compare it with CAMB on the posterior.

        The box may vary `omega_m`, `omega_b`, `h`, `m_nu`, `w`, `wa`, `n_s`, `s8` and `log_t_agn`.
        Only the first six need new runs of CAMB:

        | How many of those six vary | 0 | 1 | 2 | 3 | 4 | 5 | 6 |
        |---|---|---|---|---|---|---|---|
        | Runs in a wide box | 1 | 8 | 20 | 40 | 70 | 112 | 168 |
        | Runs in a narrow box | 1 | 8 | 15 | 24 | 36 | 51 | 68 |

        Parameters
        ----------
        spectra
            CAMB, with its nonlinear model and range of redshift.
        box
            The lowest and highest value of each cosmological parameter that varies.
        fixed
            The values of the others. Those in the box, and those that are not cosmological, are
            ignored.
        seed
            Fixes the points.
        runs
            The number of transfer functions that CAMB computes. By default it follows the box.
        progress
            Called with the runs done and their total.

        Returns
        -------
        Emulator
            It serves any n(z) up to the spectra's `z_max`.

        Raises
        ------
        InputError
            If the box cannot be emulated, or CAMB fails on over half of it.
        """
        box, fixed = _checked(box, fixed, spectra.nonlinear)
        runs = design.number_of_runs(box, fixed) if runs is None else runs
        if runs < 1:
            raise InputError(f"an emulator needs at least one run of CAMB, not {runs}")
        groups = [[fixed | p for p in group] for group in design.training_points(box, runs, seed)]
        points, rows, a_s, sigma8 = _run_camb(spectra, groups, progress)
        weight = design.training_weight(points["omega_m"], a_s)
        ratio = np.log(sigma8 / np.sqrt(a_s))[:, None]
        fits = (
            Polynomial.fit(variables(points, box), rows, weight, _TABLE_NOISE),
            Polynomial.fit(variables(points, _shape_names(box)), ratio, weight, _AMPLITUDE_NOISE),
        )
        return cls(spectra.nonlinear, spectra.z_max, box, fixed, *fits)

    def covers(self, parameters: Parameters) -> BoolArray:
        """Return whether `tables` accepts each of a batch of `parameters`, with shape (batch,)."""
        cosmology = cosmology_of(parameters, self.nonlinear)
        with np.errstate(all="ignore"):
            checks = self._checks(cosmology | self._amplitudes(cosmology))
        covered = np.all(list(checks.values()), axis=0)
        return np.broadcast_to(covered, batch_size(parameters)).copy()

    def tables(self, parameters: Parameters) -> Tables:
        """Return the tables of distance, growth and power.

        Parameters
        ----------
        parameters
            The theory's parameters, each a scalar or of shape (batch,).

        Returns
        -------
        Tables
            A batch, or one if the cosmological parameters are all scalars.

        Raises
        ------
        InputError
            If any cosmology is outside the box.
        """
        cosmology = cosmology_of(parameters, self.nonlinear)
        with np.errstate(all="ignore"):
            cosmology |= self._amplitudes(cosmology)
        self._require(cosmology, self._checks(cosmology))
        rows = self.rows(variables(cosmology, self.box))
        return Tables.unpack(rows, cosmology["omega_m"], cosmology["sigma8"])

    def amplitudes(self, parameters: Parameters) -> dict[str, FloatArray]:
        """Return all three measures of the amplitude of the power spectrum.

        The conversion holds at any amplitude, so only the other parameters must be in the box.

        Parameters
        ----------
        parameters
            The theory's parameters, each a scalar or of shape (batch,). They have one of `a_s` and
            `s8`.

        Returns
        -------
        dict
            `a_s`, `sigma8` and `s8`, each of shape (batch or 1,).
        """
        cosmology = cosmology_of(parameters, self.nonlinear)
        self._require(cosmology, self._checks(cosmology, skip=AMPLITUDES))
        return self._amplitudes(cosmology)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return arrays that `numpy.savez` stores without pickling."""
        return {
            "format_version": np.array(FORMAT_VERSION),
            "nonlinear": np.array(self.nonlinear),
            "z_max": np.array(self.z_max),
            "box_names": np.array(list(self.box), dtype=str),
            "box_ranges": np.reshape(list(self.box.values()), (-1, 2)),
            "fixed_names": np.array(list(self.fixed), dtype=str),
            "fixed_values": np.array(list(self.fixed.values())),
            **self.rows.to_arrays("rows"),
            **self.normalisation.to_arrays("normalisation"),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Return the emulator whose `to_arrays` gave these `arrays`."""
        if int(arrays.get("format_version", -1)) != FORMAT_VERSION:
            raise InputError("the stored emulator has another format: train it again")
        ranges = map(tuple, arrays["box_ranges"].tolist())
        return cls(
            str(arrays["nonlinear"]),
            float(arrays["z_max"]),
            dict(zip(arrays["box_names"].tolist(), ranges, strict=True)),
            dict(zip(arrays["fixed_names"].tolist(), arrays["fixed_values"].tolist(), strict=True)),
            Polynomial.from_arrays(arrays, "rows"),
            Polynomial.from_arrays(arrays, "normalisation"),
        )

    def _amplitudes(self, cosmology: dict[str, FloatArray]) -> dict[str, FloatArray]:
        ratio = np.exp(self.normalisation(variables(cosmology, _shape_names(self.box)))[:, 0])
        if "s8" in cosmology:
            sigma8 = cosmology["s8"] / s8_per_sigma8(cosmology)
            return {"a_s": (sigma8 / ratio) ** 2, "sigma8": sigma8, "s8": cosmology["s8"]}
        sigma8 = ratio * np.sqrt(cosmology["a_s"])
        return {"a_s": cosmology["a_s"], "sigma8": sigma8, "s8": sigma8 * s8_per_sigma8(cosmology)}

    @property
    def _ranges(self) -> dict[str, tuple[float, float]]:
        ranges = self.box | {name: (value, value) for name, value in self.fixed.items()}
        # The amplitude comes last: when another parameter strays, so may the derived s8.
        return dict(sorted(ranges.items(), key=lambda item: item[0] in AMPLITUDES))

    def _checks(
        self, cosmology: dict[str, FloatArray], skip: tuple[str, ...] = ()
    ) -> dict[str, BoolArray]:
        """Return which cosmologies are within each range, and which are free of each fault."""
        if ("log_t_agn" in cosmology) != ("log_t_agn" in self._ranges):
            raise InputError('give "log_t_agn" to an emulator only if it was trained with it')
        checks = {
            name: (cosmology[name] >= low - _ROUNDING * abs(low))
            & (cosmology[name] <= high + _ROUNDING * abs(high))
            for name, (low, high) in self._ranges.items()
            if name not in skip
        }
        return checks | {
            _NO_DARK_MATTER: omega_cold(cosmology) > 0,
            EARLY_DARK_ENERGY: early_w(cosmology) < 0,
        }

    def _require(self, cosmology: dict[str, FloatArray], checks: dict[str, BoolArray]) -> None:
        for name, passed in checks.items():
            if passed.all():
                continue
            if name not in self._ranges:
                raise CosmologyError(name)
            low, high = self._ranges[name]
            trained = f"{low:g}" if low == high else f"{low:g} to {high:g}"
            raise InputError(
                f"{name} = {cosmology[name][~passed][0]:g} is outside the emulator, which was "
                f"trained for {trained}. Train on a wider box, or use CAMB directly"
            )


def _shape_names(box: Box) -> list[str]:
    """Return the varying parameters that set the shape of the linear spectrum."""
    return [name for name in box if name not in ("s8", "log_t_agn")]


def _checked(
    box: Box, fixed: Mapping[str, float], nonlinear: str
) -> tuple[dict[str, tuple[float, float]], dict[str, float]]:
    """Return the box in a standard order, and the other cosmological parameters."""
    for name, (low, high) in box.items():
        if name not in VARIABLES:
            raise InputError(
                f'an emulator cannot vary "{name}", only {", ".join(VARIABLES)}.'
                + did_you_mean(name, VARIABLES)
            )
        if not -np.inf < low < high < np.inf:
            raise InputError(f"the range of {name}, {low} to {high}, must be finite and increasing")
        if name in ("omega_m", "h", "s8") and low <= 0:
            raise InputError(f"the range of {name} must be positive, but starts at {low}")
        if name == "w" and high >= 0:
            raise InputError(f"the range of w must be negative, but ends at {high}")
    if "log_t_agn" in box and nonlinear != "hmcode":
        raise InputError('log_t_agn can vary only with the nonlinear model "hmcode"')
    rest = {name: value for name, value in fixed.items() if not (name == "a_s" and "s8" in box)}
    cosmology = cosmology_of(rest | {name: ends[0] for name, ends in box.items()}, nonlinear)
    return (
        {name: (float(box[name][0]), float(box[name][1])) for name in VARIABLES if name in box},
        {name: float(value[0]) for name, value in cosmology.items() if name not in box},
    )


def _run_camb(
    spectra: CambSpectra,
    groups: list[list[dict[str, float]]],
    progress: Callable[[int, int], object] | None,
) -> tuple[dict[str, FloatArray], FloatArray, FloatArray, FloatArray]:
    """Return the points that CAMB could compute, with their packed tables, a_s and sigma8."""
    points, results, failures = [], [], []
    for done, group in enumerate(groups, start=1):
        for point in group:
            try:
                results.append(spectra.row(point))
                points.append(point)
            except CosmologyError as error:
                failures.append(error)
        if progress:
            progress(done, len(groups))
    total = len(points) + len(failures)
    if len(failures) > total / 2:
        raise InputError(
            f"{len(failures)} of the emulator's {total} training points failed: narrow the "
            f"ranges. The first failure: {failures[0]}"
        )
    if failures:
        logger.info("The emulator leaves out %d of %d training points", len(failures), total)
    rows, a_s, sigma8 = map(np.array, zip(*results, strict=True))
    return {name: np.array([p[name] for p in points]) for name in points[0]}, rows, a_s, sigma8


def _largest_terms(spread: FloatArray, floor: float) -> IntArray:
    """Return the powers of the terms that matter over this spread, the constant first."""
    powers = np.array(
        [
            np.bincount(np.array(factors, dtype=np.intp), minlength=len(spread))
            for degree in range(_MAX_DEGREE + 1)
            for factors in combinations_with_replacement(range(len(spread)), degree)
        ]
    )
    size = _prior(powers) * np.prod((1.5 * spread) ** powers, axis=1)
    size[powers.sum(axis=1) < 2] = np.inf
    order = np.argsort(-size, kind="stable")[:_MAX_TERMS]
    return powers[order[size[order] > floor]]


def _prior(powers: IntArray) -> FloatArray:
    return 1 / np.sqrt(factorial(powers).prod(axis=1))


def _monomials(x: FloatArray, powers: IntArray) -> FloatArray:
    raised = x[..., None] ** np.arange(powers.max(initial=0) + 1)
    return raised[:, np.arange(x.shape[1]), powers].prod(axis=-1)
