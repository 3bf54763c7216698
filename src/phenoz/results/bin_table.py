"""A run's bins as an Astropy table, for a notebook or a paper."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from astropy.table import Column, Table

from phenoz.results.summary import Summary


class _Quantity(NamedTuple):
    latex: str
    format: str | None
    description: str
    unit: str | None = None


#: By the keys of `BinSummary`, in the table's order.
_QUANTITIES = {
    "bin": _Quantity("Bin", None, "Tomographic bin, from 1"),
    "selection": _Quantity("Selection", None, "The condition that the bin's galaxies meet"),
    "n_galaxies": _Quantity("Galaxies", None, "Wide galaxies in the bin"),
    "mean_z": _Quantity(r"$\langle z\rangle$", ".4f", "Mean redshift"),
    "mean_z_err": _Quantity(r"$\sigma(\langle z\rangle)$", ".4f", "Error on the mean redshift"),
    "sigma68": _Quantity(r"$\sigma_{68}$", ".4f", "Half the width of the central 68.3% of n(z)"),
    "sigma68_err": _Quantity(r"$\sigma(\sigma_{68})$", ".4f", "Error on sigma68"),
    "n_effective": _Quantity(r"$N_\mathrm{eff}$", ".0f", "Effective number of galaxies"),
    "n_eff_arcmin2": _Quantity(r"$n_\mathrm{eff}$", ".4g", "Effective density", "arcmin-2"),
    "shape_noise": _Quantity(r"$\sigma_e$", ".4f", "Shape noise of one component"),
    "uncalibrated_fraction": _Quantity(
        "Uncalibrated", ".4f", "Share of the weight in cells without redshifts or injections"
    ),
    "effective_samples": _Quantity("Samples", ".0f", "Effective draws after clustering"),
    "n_modes": _Quantity("Modes", None, "Modes that move the bin"),
}
_LATEX_FORMATS = ("latex", "ascii.latex", "aastex", "ascii.aastex")
_LATEX_ESCAPES = {
    **{"<=": r"$\leq$", ">=": r"$\geq$"},
    **{sign: f"${sign}$" for sign in "<>|"},
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"},
}


class BinTable(Table):
    """An Astropy table whose names and text stay plain, until they are written as LaTeX."""

    def write(self, output: Any, *args: Any, format: str | None = None, **options: Any) -> Any:
        """Write as `Table.write` does, with symbols for headings and escaped text in LaTeX."""
        table = Table(self)
        if format in _LATEX_FORMATS if format else str(output).endswith(".tex"):
            headings = {name: _heading(name) for name in table.colnames}
            for name, heading in headings.items():
                if table[name].dtype.kind == "U":
                    table[name] = [_escape(text) for text in table[name]]
                table.rename_column(name, heading)
            # Astropy looks for the options' names among the headings.
            for option in options.keys() & {"include_names", "exclude_names"}:
                options[option] = options[option] and [headings.get(n, n) for n in options[option]]
            if formats := options.get("formats"):
                options["formats"] = {headings.get(n, n): each for n, each in formats.items()}
        return table.write(output, *args, format=format, **options)


def bin_table(summary: Summary) -> BinTable:
    """Return a row for each bin of `summary`, and a column for each single value that it has."""
    bins: list[Mapping[str, object]] = [
        {"bin": number, **entry} for number, entry in enumerate(summary["bins"], start=1)
    ]
    return BinTable(
        [
            Column([entry[key] for entry in bins], key, unit=unit, format=style, description=text)
            for key, (_, style, text, unit) in _QUANTITIES.items()
            if key in bins[0]
        ]
    )


def _heading(name: str) -> str:
    return _QUANTITIES[name].latex if name in _QUANTITIES else _escape(name)


def _escape(text: str) -> str:
    pattern = "|".join(map(re.escape, _LATEX_ESCAPES))
    return re.sub(pattern, lambda match: _LATEX_ESCAPES[match[0]], text)
