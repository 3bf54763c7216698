"""What a run learnt to give each wide galaxy from its own photometry, and the files that hold it.

``maps/photo_z.npz`` has the learnt p(z) and any bins by galaxy, and ``maps/gold_1.npz`` and so on
the gold maps of each label. They are plain arrays, with a ``format_version`` of their own.
"""

import math
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.calibration.gold import GoldMaps
from phenoz.calibration.kernel_ridge import Kernel
from phenoz.calibration.photo_z import GalaxyBins
from phenoz.calibration.redshift_model import Features, RedshiftModel, TrainedModel
from phenoz.calibration.selection_function import SelectionFunction
from phenoz.results.opening import read_npz
from phenoz.results.summary import Summary
from phenoz.som import SOM

FORMAT_VERSION = 1
#: The arrays that both files have, and each one's others.
_REGRESSION = ("noise", "band", "centre", "scale", "metric", "centres", "coefficients")
_TRAINING = ("galaxy", "inputs", "inverse", "residual", "left_out")
_PHOTO_Z = ("edges", "levels", *_TRAINING, "bin_edges", "by_median")
_GOLD = ("weights", "least_odds")


@dataclass(frozen=True, eq=False)
class PerGalaxy:
    """What a run gives each galaxy beside its cell. Any part may be absent.

    Attributes
    ----------
    trained
        The learnt p(z) in the wide bands.
    bins
        The rule for bins by galaxy.
    gold
        The gold maps of each pair of maps, by its label as text.
    """

    trained: TrainedModel | None = None
    bins: GalaxyBins | None = None
    gold: dict[str, GoldMaps] | None = None


def write_per_galaxy(folder: Path, learnt: PerGalaxy) -> None:
    """Write the files of whatever was `learnt` in `folder`, the path of ``maps/``."""
    arrays: dict[str, Any]
    if learnt.trained is not None:
        bins = learnt.bins or GalaxyBins(np.empty(0))
        arrays = _arrays(learnt.trained) | {"bin_edges": bins.edges, "by_median": bins.by_median}
        np.savez(folder / "photo_z.npz", format_version=FORMAT_VERSION, **arrays)
    for label, gold in (learnt.gold or {}).items():
        arrays = _arrays(gold.selection) | {"least_odds": gold.least_odds}
        arrays["weights"] = np.array([som.weights for som in gold.maps])
        np.savez(folder / f"gold_{label}.npz", format_version=FORMAT_VERSION, **arrays)


def read_per_galaxy(folder: Path, summary: Summary) -> PerGalaxy:
    """Read from `folder`, the path of ``maps/``, the parts that the run's `summary` lists."""
    trained, bins, gold = None, None, None
    if "photo_z" in summary:
        arrays = _read(folder / "photo_z.npz", _PHOTO_Z)
        arrays["model"] = _built(RedshiftModel, arrays)
        trained = _built(TrainedModel, arrays)
        if arrays["bin_edges"].size:
            bins = GalaxyBins(arrays["bin_edges"], bool(arrays["by_median"]))
    if "gold" in summary:
        labels = (str(each["label"]) for each in summary["maps"])
        gold = {label: _gold(_read(folder / f"gold_{label}.npz", _GOLD)) for label in labels}
    return PerGalaxy(trained, bins, gold)


def _arrays(value: Any) -> dict[str, Any]:
    """Return the fields of a dataclass, with those of the dataclasses in it in their place."""
    arrays: dict[str, Any] = {}
    for each in fields(value):
        part = getattr(value, each.name)
        arrays |= _arrays(part) if is_dataclass(part) else {each.name: part}
    return arrays


def _built(kind: Any, arrays: dict[str, Any]) -> Any:
    return kind(**{each.name: arrays[each.name] for each in fields(kind)})


def _read(path: Path, names: tuple[str, ...]) -> dict[str, Any]:
    arrays = read_npz(path, (*_REGRESSION, *names), version=FORMAT_VERSION)
    arrays["band"] = int(arrays["band"])
    return arrays | {"features": _built(Features, arrays), "kernel": _built(Kernel, arrays)}


def _gold(arrays: dict[str, Any]) -> GoldMaps:
    side = math.isqrt(arrays["least_odds"].shape[1])
    maps = [SOM(weights, shape=(side, side)) for weights in arrays["weights"]]
    return GoldMaps(maps, _built(SelectionFunction, arrays), arrays["least_odds"])
