"""The parameters that a chain samples, the emulator's box around them, and their posterior.

S8 is sampled in place of A_s, since lensing fixes it almost by itself. A weight restores the prior
on A_s, and any on Omega_b h² and Omega_c h².
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypedDict

import numpy as np

from phenoz.arrays import BoolArray, FloatArray
from phenoz.cosmology.inference.fitting import Likelihood, Predict
from phenoz.cosmology.inference.model_priors import PHYSICAL
from phenoz.cosmology.inference.priors import Prior
from phenoz.cosmology.theory.parameters import COSMOLOGICAL, Parameters, column, early_w, omega_cold
from phenoz.nz import LEVELS

#: Every posterior has these first, whether they are sampled, derived or fixed.
DERIVED = ("s8", "omega_m", "sigma8", "a_s")
#: The lowest and highest value of each cosmological parameter that an emulator varies.
Box = dict[str, tuple[float, float]]

FIRST_S8_RANGE, S8_LIMITS = (0.55, 1.0), (0.1, 2.0)
#: A posterior presses on an edge if more than this share of it is within this share of the range.
EDGE_WEIGHT, EDGE_WIDTH = 0.002, 0.02
#: Boxes are rounded outward to this, so that like data find the same cached emulator.
ROUNDING = 0.05
#: In a fit, the limits of a derived parameter are walls of this share of its prior's deviation.
SOFT_WALL = 0.05
#: A fit meets a wall, this thick, where w + wa is this high: derivatives must stay below zero.
EARLY_W_WALL, HIGHEST_EARLY_W = 0.01, -0.15


class ParameterSummary(TypedDict):
    """One parameter's posterior: its mean, standard deviation, and quantiles at `nz.LEVELS`."""

    mean: float
    std: float
    quantiles: list[float]


@dataclass(frozen=True, eq=False)
class Posterior:
    """Weighted samples of a posterior.

    Attributes
    ----------
    samples
        Each parameter's values, of shape (samples,), by name.
    weight
        Shape (samples,), of any sum.
    log_likelihood
        Shape (samples,), up to a constant.
    """

    samples: dict[str, FloatArray]
    weight: FloatArray
    log_likelihood: FloatArray

    def describe(self, name: str) -> ParameterSummary:
        """Return the mean, standard deviation and quantiles at `LEVELS` of the parameter `name`."""
        values = self.samples[name]
        mean = float(np.average(values, weights=self.weight))
        variance = np.average((values - mean) ** 2, weights=self.weight)
        variance *= bool(np.ptp(values) > 1e-9 * abs(mean))  # Rounding is no scatter.
        levels = np.quantile(values, LEVELS, weights=self.weight, method="inverted_cdf")
        return {"mean": mean, "std": float(np.sqrt(variance)), "quantiles": levels.tolist()}

    def draw(self, count: int, rng: np.random.Generator) -> dict[str, FloatArray]:
        """Return `count` equally weighted samples by `rng`: each parameter's, of shape (count,)."""
        rows = rng.choice(len(self.weight), count, p=self.weight / self.weight.sum())
        return {name: values[rows] for name, values in self.samples.items()}


@dataclass(frozen=True, eq=False)
class Space:
    """The sampled parameters, and the rest at their `fiducial` values.

    Attributes
    ----------
    fiducial, priors
        A value of every parameter, and the prior of each that varies.
    box
        The emulator's ranges, to which the priors are cut.
    amplitudes
        Gives `a_s`, `sigma8` and `s8` for parameters that have the first or the last.
    covers
        Says which of a batch of parameters the theory can take.
    physical
        The priors on `omega_b_h2` and `omega_c_h2`, if any, which flat ones in `priors` hold.
    """

    fiducial: Mapping[str, float]
    priors: Mapping[str, Prior]
    box: Box
    amplitudes: Callable[[Parameters], Mapping[str, FloatArray]]
    covers: Callable[[Parameters], BoolArray]
    physical: Mapping[str, Prior] = field(default_factory=dict)

    @cached_property
    def _restricted(self) -> dict[str, tuple[Prior, float]]:
        priors = {
            name: prior.within(*self.box[name]) if name in self.box else (prior, 1.0)
            for name, prior in self.priors.items()
        }
        if priors.pop("a_s", None):
            priors["s8"] = Prior(*self.box["s8"]), 1.0
        return priors

    @property
    def sampled(self) -> dict[str, Prior]:
        """What each sampled parameter is drawn from."""
        return {name: prior for name, (prior, _) in self._restricted.items()}

    @property
    def fixed(self) -> dict[str, float]:
        """The other parameters."""
        taken = {*self.sampled, *(["a_s"] if "s8" in self.sampled else [])}
        return {name: value for name, value in self.fiducial.items() if name not in taken}

    def without(self, names: Collection[str]) -> Self:
        """Return the space in which the parameters `names` are not sampled."""
        return replace(
            self, priors={n: prior for n, prior in self.priors.items() if n not in names}
        )

    def from_unit(self, unit: FloatArray) -> dict[str, FloatArray]:
        """Return the sampled parameters at points of the unit cube.

        Parameters
        ----------
        unit
            Shape (batch, sampled parameters or more): quantiles of their priors.

        Returns
        -------
        dict
            Each parameter, of shape (batch,).
        """
        return {
            name: prior.quantile(u)
            for (name, prior), u in zip(self.sampled.items(), unit.T, strict=False)
        }

    def misfit(self, likelihood: Likelihood) -> Predict:
        """Return what gives the residuals of a `likelihood`, and of derived parameters' priors."""
        priors = {n: p for n, p in self.priors.items() if n == "a_s"} | dict(self.physical)
        dark_energy = [name for name in ("wa", "w") if name in self.priors]

        def residuals(parameters: Parameters) -> FloatArray:
            walls = []
            if dark_energy:
                name, excess = dark_energy[0], np.maximum(early_w(parameters) - HIGHEST_EARLY_W, 0)
                parameters = {**parameters, name: column(parameters, name) - excess}
                walls.append(excess / EARLY_W_WALL)
            columns = [likelihood.residuals(parameters), *walls]
            derived = _physical(parameters, priors)
            if "a_s" in priors:
                derived["a_s"] = self.amplitudes(parameters)["a_s"]
            for name, prior in priors.items():
                value = np.broadcast_to(derived[name], len(columns[0]))
                pull = (value - np.clip(value, prior.low, prior.high)) / (SOFT_WALL * prior.std)
                columns.append(pull + (value - prior.mean) / (prior.sigma or np.inf))
            return np.column_stack(columns)

        return residuals

    def log_weight(self, sampled: Mapping[str, FloatArray]) -> FloatArray:
        """Return the logarithm of the prior's density over the one that `from_unit` draws from.

        Parameters
        ----------
        sampled
            The sampled parameters, each of shape (batch,).

        Returns
        -------
        ndarray
            Shape (batch,). It is minus infinity where the theory cannot go.
        """
        size = len(next(iter(sampled.values())))
        inside = np.broadcast_to(self.covers({**self.fixed, **sampled}), size)
        weight = np.where(
            inside, sum(np.log(share) for _, share in self._restricted.values()), -np.inf
        )
        if "a_s" in self.priors and inside.any():
            kept = {name: values[inside] for name, values in sampled.items()}
            a_s = self.amplitudes({**self.fixed, **kept})["a_s"]
            stretch = 2 * a_s / kept["s8"] * np.ptp(self.box["s8"])
            weight[inside] += self.priors["a_s"].log_density(a_s) + np.log(stretch)
        point: Parameters = {**self.fixed, **sampled}
        for name, value in _physical(point, self.physical).items():
            stretch = column(point, "h") ** 2 * np.ptp(self.priors[PHYSICAL[name]].reach)
            weight += self.physical[name].log_density(value) + np.log(stretch)
        return weight


def _physical(parameters: Parameters, names: Collection[str]) -> dict[str, FloatArray]:
    """Return those of Omega_b h² and Omega_c h² that are among `names`."""
    densities = {"omega_b_h2": lambda p: column(p, "omega_b"), "omega_c_h2": omega_cold}
    return {
        name: density(parameters) * column(parameters, "h") ** 2
        for name, density in densities.items()
        if name in names
    }


def first_box(priors: Mapping[str, Prior], amplitudes: Mapping[str, float]) -> Box:
    """Return the box that a chain's first emulator is trained in.

    Parameters
    ----------
    priors
        Those of the parameters that vary.
    amplitudes
        `a_s` and `s8` at the fiducial point.

    Returns
    -------
    dict
        Each cosmological parameter's range. That of S8 meets what the prior on A_s allows.
    """
    box = _widest_box(priors)
    if box.get("s8") != S8_LIMITS:
        return box
    a_s = np.array(priors["a_s"].reach if "a_s" in priors else [amplitudes["a_s"]] * 2)
    lowest, highest = amplitudes["s8"] * np.sqrt(a_s / amplitudes["a_s"])
    s8 = min(FIRST_S8_RANGE[0], 0.8 * highest), max(FIRST_S8_RANGE[1], 1.15 * lowest)
    return box_around(box | {"s8": s8}, priors)


def box_around(ranges: Box, priors: Mapping[str, Prior]) -> Box:
    """Return the widest box that `priors` allow, but for the `ranges` of Omega_m and S8."""
    box = _widest_box(priors)
    for name in {"omega_m", "s8"} & set(box):
        steps = np.round(np.array(ranges[name]) / ROUNDING, 6)
        low, high = np.floor(steps[0]), np.ceil(steps[1])
        low, high = np.clip(np.round([low * ROUNDING, high * ROUNDING], 6), *box[name]).tolist()
        box[name] = low, high
    return box


def pressed_edges(posterior: Posterior, box: Box, priors: Mapping[str, Prior]) -> Box:
    """Return wider ranges where `posterior` presses on an edge of `box` within the `priors`."""
    wider = {}
    for name, (low, high) in box.items():
        place = (posterior.samples[name] - low) / (high - low)
        near = np.average(
            [place < EDGE_WIDTH, place > 1 - EDGE_WIDTH], axis=1, weights=posterior.weight
        )
        pressed = (near > EDGE_WEIGHT) & (np.array([low, high]) != _widest_box(priors)[name])
        if pressed.any():
            wider[name] = low - pressed[0] * (high - low) / 2, high + pressed[1] * (high - low) / 2
    return wider


def _widest_box(priors: Mapping[str, Prior]) -> Box:
    """Return the range of each cosmological parameter that varies, with S8 for A_s."""
    box = {name: prior.reach for name, prior in priors.items() if name in COSMOLOGICAL}
    if box.pop("a_s", None) or (box and "s8" not in box):
        box["s8"] = S8_LIMITS
    return box
