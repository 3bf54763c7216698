"""The switches of a mock."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

from phenoz.errors import InputError, did_you_mean


@dataclass(frozen=True, kw_only=True)
class Effects:
    """What makes a mock hard. Turning one effect off leaves the others' random numbers alone."""

    #: Stars and quasars among the galaxies.
    contaminants: bool = True
    #: The deep fields' galaxies follow a density field.
    sample_variance: bool = True
    #: Each deep field but the first has an offset in each band.
    zero_points: bool = True
    #: The wide survey's depth varies over the sky.
    depth_variation: bool = True
    #: Weights and shear responses differ from 1.
    weights: bool = True
    #: Spectra fail more often for faint and blue galaxies.
    incomplete_spectra: bool = True
    #: Many-band photo-z have bias, scatter and outliers.
    photo_z_faults: bool = True
    #: Sources' shapes are sheared. None means if the preset has `wide_clustering`.
    lensing: bool | None = None

    @classmethod
    def ideal(cls) -> "Effects":
        """Return the effects under which deep and redshift samples are fair and exact."""
        return cls(
            contaminants=False,
            sample_variance=False,
            zero_points=False,
            incomplete_spectra=False,
            photo_z_faults=False,
        )

    def without(self, names: Iterable[str]) -> "Effects":
        """Return these effects with the named ones off. Hyphens may stand for underscores."""
        known = [field.name for field in fields(self)]
        off = [name.replace("-", "_") for name in names]
        for name in off:
            if name not in known:
                raise InputError(
                    f'there is no effect "{name}".{did_you_mean(name, known)} '
                    f"The effects: {', '.join(known)}."
                )
        return replace(self, **dict.fromkeys(off, False))
