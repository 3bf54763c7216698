"""A posterior in GetDist's text format: ``chain.txt``, ``chain.paramnames``, ``chain.ranges``."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from phenoz.cosmology.inference.priors import Prior
from phenoz.cosmology.inference.space import Posterior
from phenoz.errors import InputError

CHAIN_FILES = ("chain.txt", "chain.paramnames", "chain.ranges")
LATEX = {
    "omega_m": r"\Omega_{\rm m}",
    "omega_b": r"\Omega_{\rm b}",
    "s8": "S_8",
    "sigma8": r"\sigma_8",
    "a_s": r"A_{\rm s}",
    "n_s": r"n_{\rm s}",
    "m_nu": r"m_\nu",
    "ia_a1": "A_1",
    "ia_a2": "A_2",
    "ia_eta1": r"\eta_1",
    "ia_eta2": r"\eta_2",
    "ia_b_ta": r"b_{\rm TA}",
}


def write_chain(folder: Path, posterior: Posterior, limits: Mapping[str, Prior]) -> None:
    """Write `posterior` in `folder`. A parameter without `limits` is marked as derived."""
    samples = posterior.samples
    columns = [posterior.weight, -posterior.log_likelihood, *samples.values()]
    np.savetxt(
        folder / CHAIN_FILES[0],
        np.transpose(columns),
        "%.8g",
        header=" ".join(["weight", "-ln_L", *samples]),
    )
    labels = {name: LATEX.get(name, r"{\rm " + name.replace("_", r"\ ") + "}") for name in samples}
    names = [f"{name}{'*' * (name not in limits)} {label}\n" for name, label in labels.items()]
    (folder / CHAIN_FILES[1]).write_text("".join(names), encoding="utf-8")
    ranges = [
        " ".join([name, *(f"{x:.8g}" if np.isfinite(x) else "N" for x in (p.low, p.high))]) + "\n"
        for name, p in limits.items()
    ]
    (folder / CHAIN_FILES[2]).write_text("".join(ranges), encoding="utf-8")


def read_chain(folder: Path) -> Posterior:
    """Read what `write_chain` wrote in `folder`, or raise `InputError`."""
    try:
        lines = (folder / CHAIN_FILES[1]).read_text(encoding="utf-8").splitlines()
        weight, minus_log, *columns = np.loadtxt(folder / CHAIN_FILES[0], ndmin=2, unpack=True)
        names = [line.split()[0].rstrip("*") for line in lines]
        return Posterior(dict(zip(names, columns, strict=True)), weight, -minus_log)
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"{folder} holds no readable chain or forecast: {error}") from error
