"""The three ini files that put one treatment of n(z) into a CosmoSIS pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.export.covariance import factorable

#: Allowed range and prior of a standard normal parameter.
NORMAL_RANGE, NORMAL_PRIOR = "-5.0 0.0 5.0", "gaussian 0.0 1.0"

Sections = dict[str, dict[str, str]]


@dataclass
class Fragments:
    """Modules and parameters of the treatment `name`, whose files go in `folder`.

    Paths start at environment variables, which CosmoSIS expands, so the folder can be moved.
    """

    folder: Path
    sample: str
    name: str
    params: Sections = field(default_factory=dict)
    values: Sections = field(default_factory=dict)
    priors: Sections = field(default_factory=dict)

    def path(self, file: str) -> str:
        """Return how an ini file refers to a file in the folder."""
        return f"${{PHENOZ_{self.sample.upper()}}}/{self.folder.name}/{file}"

    def add_module(self, module: str, **options: str) -> None:
        """Append one of the standard library's modules for number densities."""
        file = f"${{CSL_DIR}}/number_density/{module}/{module}.py"
        self.params[f"{self.sample}_{module}"] = {"file": file, **options}

    def load(self, file: str) -> None:
        """Append the module that loads a table of n(z)."""
        self.add_module("load_nz_fits", nz_file=self.path(file), data_sets=self.sample)

    def add_normals(self, section: str, names: Sequence[str]) -> None:
        """Sample independent standard normal parameters."""
        self.values.setdefault(section, {}).update(dict.fromkeys(names, NORMAL_RANGE))
        self.priors.setdefault(section, {}).update(dict.fromkeys(names, NORMAL_PRIOR))

    def add_correlated(
        self, section: str, names: Sequence[str], mean: FloatArray, covariance: FloatArray
    ) -> None:
        """Derive two or more jointly normal parameters from independent ones."""
        sampled = [f"{name}_uncorr" for name in names]
        self.add_normals(section, sampled)
        np.savetxt(self.folder / f"{self.name}_mean.txt", mean)
        np.savetxt(self.folder / f"{self.name}_covariance.txt", factorable(covariance))
        self.add_module(
            "correlated_priors",
            uncorrelated_parameters=" ".join(f"{section}/{name}" for name in sampled),
            output_parameters=" ".join(f"{section}/{name}" for name in names),
            mean=self.path(f"{self.name}_mean.txt"),
            covariance=self.path(f"{self.name}_covariance.txt"),
        )

    def write(self) -> None:
        """Write ``NAME_params.ini``, ``NAME_values.ini`` and ``NAME_priors.ini``."""
        usage = (
            f"; Set PHENOZ_{self.sample.upper()} to the run's output folder, and CSL_DIR to the "
            "standard library.\n"
            f"; Put {self.sample}_nz_modules, from below, in the pipeline in place of its own n(z)."
            "\n\n"
        )
        modules = {"DEFAULT": {f"{self.sample}_nz_modules": " ".join(self.params)}}
        texts = {
            "params": usage + _ini(modules | self.params),
            "values": _ini(self.values),
            "priors": _ini(self.priors),
        }
        for kind, text in texts.items():
            (self.folder / f"{self.name}_{kind}.ini").write_text(text, encoding="utf-8")


def _ini(sections: Mapping[str, Mapping[str, str]]) -> str:
    return "\n".join(
        f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in options.items())
        for name, options in sections.items()
    )
