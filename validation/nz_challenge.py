"""The LSST mock in the layout of DESC's n(z) data challenge, scored by that challenge's metrics."""

import tempfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import yaml
from harness import ESTIMATE_ALONE, QUIET, ROOT, merged, table, universe

import phenoz
from phenoz.mock import PRESETS, Band, Effects

PRESET, SEEDS = "lsst-y10-source", (1, 2)
NAME = "public/nz_challenge_taskset_2_cardinal_1yr"
#: About the depth of Roman's wide survey, at a signal-to-noise ratio of 10.
ROMAN = tuple(
    Band(name, f"roman_wfi_{curve}", 25.5)
    for name, curve in {"Y": "f106", "J": "f129", "H": "f158"}.items()
)
METRICS = {
    "accuracy": "Accuracy",
    "rms_mean": "Means",
    "rms_std": "Deviations",
    "kl_bits": "KL, bits",
}


def magnitudes(catalog, bands):
    """Return the challenge's columns, with NaN for a flux below its error."""
    columns = {}
    for band in bands:
        flux, flux_err = catalog[f"flux_{band.name}"], catalog[f"flux_err_{band.name}"]
        flux = np.where(flux > flux_err, flux, np.nan)
        name = f"mag_{band.name}_{'roman' if band in ROMAN else 'lsst'}"
        columns[name], columns[f"{name}_err"] = 30 - 2.5 * np.log10(flux), 1.0857 * flux_err / flux
    return columns


def write_layout(seed, folder):
    """Write the wide file, and a file for each deep field as the wide survey sees it."""
    survey = PRESETS[PRESET].wide
    survey = replace(survey, bands=survey.bands + ROMAN)
    mock = universe(PRESET, seed, Effects(), wide=survey, deep_bands=survey.bands, injections=1)
    deep, seen = mock.deep, mock.injections
    fields = magnitudes(seen, survey.bands) | {name: deep[name] for name in ("ra", "dec", "z_true")}
    for column, name in {"redshift": "spectra", "redshift_manyband": "many_band"}.items():
        fields[column] = np.full(len(deep["id"]), np.nan)
        fields[column][mock.redshifts[name]["deep_row"]] = mock.redshifts[name]["z"]
    fields["true_in_first"] = np.where(fields["redshift_manyband"] >= 0, deep["z_true"], np.nan)
    files = {"wfd": magnitudes(mock.wide, survey.bands) | {"z_true": mock.wide["z_true"]}}
    for number, field in enumerate(mock.preset.fields):
        rows = seen["detected"] & (deep["field"] == field.name)
        files[f"ddf_{number:02d}"] = {name: values[rows] for name, values in fields.items()}
    (folder / "public").mkdir()
    for label, columns in files.items():
        with h5py.File(folder / f"{NAME}_{label}.hdf5", "w") as file:
            file.update(columns)


def cases(example):
    """Return the changes to the example that make each row. The first is the one that is judged."""
    optical = {key: example["wide"][key][:6] for key in ("bands", "mag", "mag_err")}
    return {
        "The example": {},
        "ugrizy alone": {"wide": optical},
        "`wrong_fraction: 0`": {"spectra": {"wrong_fraction": 0}},
        "True redshifts for the many-band field": {"spectra": {"redshift": "true_in_first"}},
        "True redshifts in every field": {"spectra": {"redshift": "z_true"}},
    }


def scores(seed):
    example = yaml.safe_load((ROOT / "examples/nz_challenge.yaml").read_text("utf-8"))
    base = merged(example, QUIET | ESTIMATE_ALONE | {"seed": seed, "wide": {"truth": "z_true"}})
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        write_layout(seed, Path(folder))
        for name, changes in cases(example).items():
            (path := Path(folder, "config.yaml")).write_text(yaml.safe_dump(merged(base, changes)))
            found[name] = phenoz.run(path).summary["score"]
    return found


def cell(runs, metric):
    """Return the mean over the mocks, with the range of their values and their worst tier."""
    values = [run["metrics"][metric] for run in runs]
    digits, tier = 3 if metric == "accuracy" else 4, max(run["tiers"][metric] for run in runs)
    text = f"{np.mean(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"
    return text if tier == 1 else f"**{text}**"


def main():
    found = [scores(seed) for seed in SEEDS]
    rows = [
        [name, *(cell([each[name] for each in found], m) for m in METRICS)] for name in found[0]
    ]
    passed = all(set(each["The example"]["tiers"].values()) == {1} for each in found)
    limits = ["Top tier", "At least 0.8", *["At most 0.01"] * 3]
    return passed, [table(["", *METRICS.values()], [limits, *rows])]
