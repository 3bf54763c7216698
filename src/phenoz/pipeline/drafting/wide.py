"""The sections of the wide sample and its bins."""

import math

from phenoz.pipeline.calibrating import DEFAULT_BINS
from phenoz.pipeline.drafting.columns import PHOTO_Z, File
from phenoz.pipeline.drafting.filters import wavelength
from phenoz.pipeline.drafting.page import Page
from phenoz.pipeline.drafting.photometry import Photometry

#: A stand-in wide survey has up to four bands, those nearest these wavelengths first: i, r, z, g.
TYPICAL_WAVELENGTHS = (770, 630, 890, 475)
_FACTORS = {"weight": r"weight|w", "response": r"(shear)?response"}


def fewer_bands(found: Photometry) -> Photometry:
    """Return the bands that a wide survey would have."""
    left, kept = list(found.bands), set()
    if found.is_vector:
        return found.only(left[1:5] if len(left) > 2 else left)
    for wanted in TYPICAL_WAVELENGTHS[: max(2, len(left) - 1)]:
        nearest = min(left, key=lambda band: abs(math.log((wavelength(band) or wanted) / wanted)))
        kept.add(left.pop(left.index(nearest)))
    return found.only([band for band in found.bands if band in kept])


def weight_columns(file: File) -> dict[str, str]:
    """Return the columns whose names leave no doubt that they are the weight or the response."""
    return {key: name for key, pattern in _FACTORS.items() if (name := file.first(pattern))}


def write_weights(page: Page, file: File) -> None:
    """Write the weights and what else describes a survey."""
    used = weight_columns(file)
    for key, column in used.items():
        page.guess(key, column, "By its name. Remove this for an n(z) without it.")
    if "weight" not in used and (name := file.first(r".*(weight|wgt).*")):
        page.suggest("weight", name, "Galaxies count equally. To weight them:")
        page.tell(f"wide.weight: none is used, although the file has {name}.")
    if len(shapes := file.sample.named("e1", "e2")) == 2:
        page.suggest("shapes", shapes, "For each bin's shape noise.")
    if name := file.first(r"e\(?b-?v\)?(sfd(98)?)?"):
        page.comment(f"The file has {name}. If it is not yet dereddened, set ebv and extinction.")


def write_tomography(page: Page, wide: File) -> None:
    """Write the bins."""
    page.section("tomography")
    page.set("count", DEFAULT_BINS, "Bins of equal numbers. Or give edges: [0, 0.5, 1, 3].")
    if name := wide.first(r"(tomo|z)(bin)?(?<!z)|bin"):
        page.suggest("column", name, "For the file's own bins, in place of count.")
    elif name := wide.first(PHOTO_Z):
        page.suggest("column", name, "For lens bins by photo-z: with edges, in place of count.")
