"""The stages after the estimate: its errors, clustering and the modes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from phenoz.clustering import CrossCorrelation
from phenoz.modes import Modes, ShiftStretch, shift_stretch
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.pipeline.clustering.measurements import measure_stage, row_counts
from phenoz.pipeline.clustering.stage import Clustered, combine
from phenoz.pipeline.ensemble.stage import Uncertainty, uncertainty_stage
from phenoz.pipeline.modes.stage import ModesResult, modes_stage
from phenoz.pipeline.products import Products
from phenoz.runtime.store import Store
from phenoz.runtime.workers import Workers


@dataclass(frozen=True, eq=False)
class Findings:
    """The run's result, `nz` and `ensemble`, and the stages that led to it, where they ran."""

    nz: RedshiftDistribution
    ensemble: Ensemble | None = None
    uncertainty: Uncertainty | None = None
    compressed: ModesResult | None = None
    clustered: Clustered | None = None
    measurements: list[CrossCorrelation] = field(default_factory=list)
    reference_rows: dict[str, Any] = field(default_factory=dict)

    @property
    def modes(self) -> Modes | None:
        """The modes, if any were made."""
        return self.compressed.modes if self.compressed else None

    @cached_property
    def shift_stretch(self) -> ShiftStretch | None:
        """The prior on shifts and stretches of `nz`, if there are errors."""
        if self.ensemble is None:
            return None
        return shift_stretch(self.nz.z_edges, self.ensemble.draws, self.nz.mass)


def find(products: Products, store: Store, workers: Workers) -> Findings:
    """Run those of the stages that the configuration asks for, or take them from the store."""
    config = products.config
    if not config.uncertainty.realizations:
        return Findings(products.nz)
    errors = uncertainty_stage(products, store, workers)
    if config.clustering is None:
        compressed = modes_stage(products, errors.value.ensemble, errors, store, workers)
        return Findings(products.nz, errors.value.ensemble, errors.value, compressed)

    measured = measure_stage(products, store, workers)
    stage = store.stage(
        "clustering",
        Clustered,
        [errors, measured, config.clustering],
        lambda _: combine(products, errors.value, measured.value, workers),
    )
    after = stage.value
    compressed = modes_stage(products, after.ensemble, stage, store, workers)
    return Findings(
        after.nz,
        after.ensemble,
        errors.value,
        compressed,
        after,
        measured.value,
        row_counts(measured),
    )
