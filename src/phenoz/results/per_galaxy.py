"""What a run learnt to give each wide galaxy from its own photometry, and the files that hold it.

``maps/photo_z.npz`` has the learnt p(z) and any bins by galaxy, and ``maps/gold.npz`` the gold
maps. Both are plain arrays, with a ``format_version`` of their own.
"""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.calibration.gold import GoldMaps
from phenoz.calibration.kernel_ridge import Kernel
from phenoz.calibration.photo_z import GalaxyBins
from phenoz.calibration.redshift_model import Features, RedshiftModel, TrainedModel
from phenoz.results.opening import read_npz
from phenoz.results.summary import Summary
from phenoz.som import SOM

FORMAT_VERSION = 1
_PHOTO_Z = (
    *("noise", "band", "centre", "scale", "metric", "centres", "coefficients", "edges", "levels"),
    *("galaxy", "inputs", "inverse", "residual", "bin_edges", "by_median"),
)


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
    if (trained := learnt.trained) is not None:
        bins = learnt.bins or GalaxyBins(np.empty(0))
        parts: list[Any] = [trained.model.features, trained.model.kernel, trained.model, trained]
        arrays = {each.name: getattr(part, each.name) for part in parts for each in fields(part)}
        arrays |= {"bin_edges": bins.edges, "by_median": bins.by_median}
        _write(folder / "photo_z.npz", {name: arrays[name] for name in _PHOTO_Z})
    if learnt.gold is not None:
        arrays = {}
        for label, gold in learnt.gold.items():
            arrays[f"weights_{label}"] = np.array([som.weights for som in gold.maps])
            arrays[f"covered_{label}"] = gold.covered
        _write(folder / "gold.npz", arrays)


def read_per_galaxy(folder: Path, summary: Summary) -> PerGalaxy:
    """Read from `folder`, the path of ``maps/``, the parts that the run's `summary` lists."""
    trained, bins, gold = None, None, None
    if "photo_z" in summary:
        arrays = read_npz(folder / "photo_z.npz", _PHOTO_Z, version=FORMAT_VERSION)
        arrays["band"] = int(arrays["band"])
        for name, kind in (("features", Features), ("kernel", Kernel), ("model", RedshiftModel)):
            arrays[name] = kind(**{each.name: arrays[each.name] for each in fields(kind)})
        trained = TrainedModel(**{each.name: arrays[each.name] for each in fields(TrainedModel)})
        if arrays["bin_edges"].size:
            bins = GalaxyBins(arrays["bin_edges"], bool(arrays["by_median"]))
    if "gold" in summary:
        gold = {str(each["label"]): _read_gold(folder, each["label"]) for each in summary["maps"]}
    return PerGalaxy(trained, bins, gold)


def _write(path: Path, arrays: dict[str, Any]) -> None:
    np.savez(path, format_version=FORMAT_VERSION, **arrays)


def _read_gold(folder: Path, label: int) -> GoldMaps:
    names = f"weights_{label}", f"covered_{label}"
    weights, covered = read_npz(folder / "gold.npz", names, version=FORMAT_VERSION).values()
    side = math.isqrt(covered.shape[1])
    return GoldMaps([SOM(each, shape=(side, side)) for each in weights], covered)
