"""Taking another run's maps and bins, as ``tomography.from_run`` asks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from phenoz.arrays import IntArray
from phenoz.config.schema import Config
from phenoz.errors import InputError, blaming
from phenoz.photometry import same_bands
from phenoz.pipeline.wide import WideMaps
from phenoz.results.per_galaxy import PerGalaxy
from phenoz.results.reading import Results
from phenoz.selection import Cleaning
from phenoz.som import SOM

KEY = "tomography.from_run"


def with_earlier_tomography(content: dict[str, Any]) -> dict[str, Any]:
    """Return a configuration's `content`, with the tomography of any run that it names."""
    given = content.get("tomography")
    if not (isinstance(given, Mapping) and isinstance(given.get("from_run"), str)):
        return content
    with blaming(KEY):
        recorded = Results.open(given["from_run"]).summary["config"].get("tomography", {})
    for name in given.keys() - {"from_run"}:
        if given[name] != recorded.get(name):
            raise InputError(
                "from_run takes that run's bins, and it had another value. Leave this key out.",
                key=f"tomography.{name}",
            )
    return content | {"tomography": {**recorded, "from_run": given["from_run"]}}


@dataclass(frozen=True, eq=False)
class EarlierRun:
    """All that decided which bin and weight a finished run gave each wide galaxy.

    Attributes
    ----------
    deep_maps
        One for each wide map, or None if this run's deep bands are others.
    cell_bin
        Shape (cells of all the wide maps,): each one's bin from 1, with 0 for none.
    """

    wide_maps: WideMaps
    deep_maps: list[SOM] | None
    cell_bin: IntArray
    cleaning: Cleaning | None
    learnt: PerGalaxy

    @classmethod
    def read(cls, folder: str, config: Config, zero_point: float | None) -> Self:
        """Read the run in `folder`, for a wide sample with this `config` and `zero_point`."""
        with blaming(KEY):
            results = Results.open(folder)
            summary, recorded = results.summary, results.summary["config"]
            if not same_bands(recorded["wide"]["bands"], config.wide.bands, in_order=True):
                raise InputError(f"its maps need the wide bands {recorded['wide']['bands']}")
            if (summary["flux_zero_point"] is None) != (zero_point is None):
                raise InputError("only one of the two runs has a wide.zero_point")
            learnt = results.per_galaxy
            deep = recorded.get("deep") or recorded["spectra"]
            same_deep = same_bands(deep["bands"], config.calibrators.bands, in_order=True)
            return cls(
                WideMaps([entry["label"] for entry in summary["maps"]], results.wide_maps),
                results.deep_maps if same_deep else None,
                results.wide_cells["bin"].to_numpy(),
                results.cleaning if config.selection.cleaning else None,
                # A p(z) that makes no bins is better learnt from this run's redshifts.
                PerGalaxy(learnt.trained if learnt.bins else None, learnt.bins, learnt.gold),
            )
