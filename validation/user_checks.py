"""Whether each check of a run fires on a mock with its fault, and stays quiet on clean ones."""

from functools import partial
from typing import NamedTuple

import numpy as np
from harness import LENS, NAMES, SOURCE, in_parallel, table, universe, written

import phenoz
from phenoz.mock import Effects

CLEAN_MOCKS, FAULTY_MOCKS = 10, 2
SIZES = {"galaxies": 200_000}
REFUSED = "refused"


class Refusal(NamedTuple):
    """The error that must stop a run: its key, and a phrase that that key's others lack."""

    key: str
    phrase: str

    def __str__(self):
        return REFUSED


OTHER_UNITS = Refusal("injections", "flux units differ")
SWAPPED = Refusal("injections", "bands g and r seem to be swapped")


def bluer_injections(survey):
    survey.edit("injections", lambda c: {"flux_r": c["flux_r"] * 10 ** (0.4 * 0.05)})


def unselected_injections(survey):
    return {
        "wide": {"select": "flux_g > 0.15 * flux_i"},
        "injections": {"select": None},
    }


def other_units(survey):
    survey.edit("injections", lambda c: {n: 3.63 * v for n, v in c.items() if n.startswith("flux")})


def swapped_bands(survey):
    return {"injections": {"flux": ["flux_r", "flux_g", "flux_i", "flux_z"]}}


def wrong_links(survey):
    wrong = np.random.default_rng(0).random(len(survey.column("injections", "deep_id"))) < 0.1
    others = np.random.default_rng(1).choice(survey.column("deep", "id"), len(wrong))
    survey.edit("injections", lambda c: {"deep_id": np.where(wrong, others, c["deep_id"])})


def only_spectra(survey):
    spectra = {"path": "spectra.parquet", "id": "id", "redshift": "z", "kind": "spectroscopic"}
    return {"deep": {"redshift": [spectra]}}


def only_bright_redshifts(survey):
    photo_z = {"path": "narrow_band.parquet", "id": "id", "redshift": "z", "kind": "photometric"}
    bright = [photo_z | {"magnitude": [0, 21.5]}]
    return {"deep": {"redshift": bright}, "som": {"deep": {"shape": [12, 12]}}}


def shifted_half(survey):
    deep = survey.mock.deep
    east = deep["ra"] > np.median(deep["ra"][deep["field"] == "COSMOS"])
    for name in survey.mock.redshifts:
        survey.edit(name, lambda c: {"z": c["z"] * (1 + 0.1 * east[c["deep_row"]])})


def miscalibrated_region(survey):
    def change(columns):
        shallow = columns["depth"] < np.quantile(columns["depth"], 0.25)
        return {"flux_r": columns["flux_r"] * 10 ** (-0.4 * 0.1 * shallow)}

    survey.edit("wide", change)


#: Each fault, the function that makes it and returns any changed settings, and what must follow.
FAULTS = {
    "The injections are 0.05 mag too bright in r": (bluer_injections, "occupancy"),
    "A cut at g − i = 2 is not applied to the injections": (
        unselected_injections,
        "occupancy",
    ),
    "The only redshifts are incomplete spectra": (only_spectra, "redshift_sample"),
    "No redshift is fainter than i = 21.5, on a 12 × 12 map": (
        only_bright_redshifts,
        "uncalibrated_weight",
    ),
    "Redshifts in half of COSMOS are 10% too high": (shifted_half, "halves"),
    "The shallowest quarter is 0.1 mag too faint in r": (miscalibrated_region, "regions"),
    "10% of the injections have another galaxy's ID": (wrong_links, "wrong_links"),
    "The injections are in undeclared nJy": (other_units, OTHER_UNITS),
    "The injections' g and r are swapped": (swapped_bands, SWAPPED),
}


def fired(name, fault, seed):
    """Return the names of the checks that fail, or `REFUSED` with the refusal if it is known."""
    with written(universe(name, seed, Effects(), **SIZES)) as survey:
        changes = (fault and fault(survey)) or {}
        changes["wide"] = changes.get("wide", {}) | {"regions": ["depth"]}
        try:
            checks = survey.estimate(**changes).summary["checks"]
        except phenoz.InputError as error:
            known = OTHER_UNITS, SWAPPED
            return {REFUSED, *(r for r in known if error.key == r.key and r.phrase in str(error))}
    return {check["name"] for check in checks if not check["passed"]}


def main():
    rows, passed = [], True
    alarms = [in_parallel(partial(fired, name, None), range(CLEAN_MOCKS)) for name in NAMES]
    for description, (fault, check) in FAULTS.items():
        caught = [
            in_parallel(partial(fired, name, fault), range(FAULTY_MOCKS)) for name in (SOURCE, LENS)
        ]
        hits = [sum(check in each for each in runs) for runs in caught]
        false = [sum(check in each or REFUSED in each for each in runs) for runs in alarms]
        passed &= min(hits) == FAULTY_MOCKS and not any(false)
        rows.append(
            [
                description,
                f"`{check}`",
                *(f"{n}/{FAULTY_MOCKS}" for n in hits),
                *(f"{n}/{CLEAN_MOCKS}" for n in false),
            ]
        )
    return passed, [
        table(["Fault", "Outcome", *NAMES.values(), "Clean sources", "Clean lenses"], rows)
    ]
