"""Maps that were trained elsewhere: reading them, and refusing those of other galaxies."""

from typing import Literal

import numpy as np

from phenoz.catalog import Galaxies
from phenoz.config.maps import WeightsFile
from phenoz.config.schema import Config
from phenoz.errors import InputError
from phenoz.photometry import ZERO_POINT, flux_ratio
from phenoz.pipeline.deep.sample import DeepSample
from phenoz.pipeline.inputs import Inputs
from phenoz.pipeline.survey.labels import LABEL
from phenoz.som import DES_ASSIGNMENT, SOM, SOMF, check_fit
from phenoz.som.storage import weights_digest

Kind = Literal["wide", "deep"]


def imported_map(config: Config, kind: Kind, label: int | None) -> SOM | None:
    """Return any map given for a label, in its catalogue's units and order of bands."""
    files: list[WeightsFile] = getattr(config.som.weights, kind)
    file = next((file for file in files if file.bin in (None, label)), None)
    if file is None:
        return None
    if weights_digest(file.path) != file.sha256:
        raise InputError(
            f"{file.path} has changed since its sha256 was taken. "
            "Restore the file, or leave that key out.",
            key=f"som.weights.{kind}",
        )
    som, bands = SOM.from_des(file.path, bands=file.bands, shape=file.shape), _bands(config, kind)
    weights = som.weights[:, [file.bands.index(band) for band in bands]]
    if file.zero_point is not None:
        weights = weights * flux_ratio(np.array(ZERO_POINT - file.zero_point))
    metric = DES_ASSIGNMENT if file.assignment == "des" else SOMF(max_snr=config.som.max_snr)
    return SOM(weights, shape=som.shape, metric=metric, bands=bands)


def refuse_other_maps(config: Config, inputs: Inputs, wide: Galaxies, sample: DeepSample) -> None:
    """Raise `InputError` unless each imported map fits the galaxies that it will serve."""
    members = {part.label: part for part in sample.members}
    _require_match("wide", config.som.weights.wide, inputs.wide.catalog.zero_point, list(members))
    _require_match("deep", config.som.weights.deep, inputs.deep.zero_point, list(members))
    for file in config.som.weights.wide:
        served = wide if file.bin is None else wide.take(wide.extra[LABEL] == file.bin)
        _require_fit(config, "wide", file, served)
    for file in config.som.weights.deep:
        served = sample.deep if file.bin is None else members[file.bin].of(sample.deep)
        _require_fit(config, "deep", file, served)


def _bands(config: Config, kind: Kind) -> list[str]:
    return config.wide.bands if kind == "wide" else config.deep.bands


def _require_match(
    kind: Kind, files: list[WeightsFile], zero_point: float | None, labels: list[int]
) -> None:
    bins = sorted(file.bin for file in files if file.bin is not None)
    if bins and bins != labels:
        raise InputError(
            f"these maps are for bins {bins}, and the run has {labels}. "
            "Give one map for each, or a single one with no bin.",
            key=f"som.weights.{kind}",
        )
    for file in files:
        if (file.zero_point is None) != (zero_point is None):
            absent = kind if zero_point is None else f"som.weights.{kind}"
            raise InputError(
                f"this is needed to put {file.path} and the {kind} "
                "catalogue in one unit, since the other's zero point is known",
                key=f"{absent}.zero_point",
            )


def _require_fit(config: Config, kind: Kind, file: WeightsFile, galaxies: Galaxies) -> None:
    som = imported_map(config, kind, file.bin)
    assert som is not None
    if not file.check_fit:
        return
    try:
        check_fit(som, galaxies.flux, galaxies.flux_err)
    except InputError as error:
        raise InputError(
            f"{file.path}: {error} If these are right, it was trained on other "
            "galaxies: leave it out to train a new one, or set its check_fit to false.",
            key=f"som.weights.{kind}",
        ) from error
