"""The surveys that can be mocked, and the effects that make them hard.

Resize or change one of `PRESETS` with `dataclasses.replace`. Magnitudes are AB.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Literal

from phenoz.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Band:
    """A band of one survey.

    Attributes
    ----------
    name
        As in the columns ``flux_{name}``.
    filter
        The name of its curve in astro-sedpy. A band has one curve in the wide and the deep survey.
    depth
        The magnitude at which a typical galaxy has a signal-to-noise of 10.
    """

    name: str
    filter: str
    depth: float


@dataclass(frozen=True)
class DeepField:
    """A square deep field.

    Attributes
    ----------
    name
        Its value in the deep catalogue's column `field`.
    ra, dec
        Its centre, in degrees.
    area_deg2
        Its area, in square degrees.
    """

    name: str
    ra: float
    dec: float
    area_deg2: float


@dataclass(frozen=True)
class LensCuts:
    """MagLim: `bright < i < intercept + slope * z_photo`, in bins of the point photo-z.

    Attributes
    ----------
    bright, intercept, slope
        In magnitudes; the last per unit redshift.
    edges
        The bins' edges in photo-z.
    star_lines
        For each bin, (slope, intercept): galaxies have z - W1 > slope * (r - z) + intercept.
    """

    bright: float = 17.5
    intercept: float = 18.0
    slope: float = 4.0
    edges: tuple[float, ...] = (0.20, 0.40, 0.55, 0.70, 0.85, 0.95, 1.05)
    star_lines: tuple[tuple[float, float], ...] = (
        (1.0, -1.15),
        (1.0, -1.1),
        (0.8, -0.7),
        (0.7, -0.6),
        (0.7, -0.65),
        (0.7, -0.65),
    )


@dataclass(frozen=True, kw_only=True)
class WideSurvey:
    """How the wide survey sees and selects objects.

    Attributes
    ----------
    bands
        They must include griz, from which the point photo-z is made.
    magnitudes
        The bright and faint limits on the measured i magnitude.
    faintest
        The true i magnitude beyond which neither the wide nor the deep survey holds any object.
    depth_scatter
        The standard deviation of the depth over the sky, in magnitudes.
    error_floor
        The fractional error of bright fluxes.
    photo_z_bias
        Pairs of a redshift and the amount by which the point photo-z overestimates it.
    lens, infrared
        For a lens sample, which has no shear columns, its cuts and the band of its star cut.
    """

    bands: tuple[Band, ...]
    magnitudes: tuple[float, float]
    faintest: float
    depth_scatter: float = 0.15
    error_floor: float = 0.01
    photo_z_bias: tuple[tuple[float, float], ...] = ((0.0, 0.0),)
    lens: LensCuts | None = None
    infrared: Band = Band("W1", "wise_w1", 20.7)


@dataclass(frozen=True, kw_only=True)
class ReferenceSurvey:
    """Galaxies with spectra over the wide tiles, in equal numbers at every redshift.

    Attributes
    ----------
    per_deg2
        Galaxies per square degree, over all redshifts.
    z_min, z_max
        The ends of its range. They should be multiples of the density shells' depth, 0.05.
    bias
        Their linear bias.
    randoms
        Random points for each galaxy.
    """

    per_deg2: float = 400.0
    z_min: float = 0.1
    z_max: float = 1.3
    bias: float = 1.8
    randoms: int = 5


@dataclass(frozen=True, kw_only=True)
class SpectroscopicSurvey:
    """Spectra of galaxies that the wide survey detects, in a field of their own.

    Without `Effects.incomplete_spectra` the targets are a fair sample, and none is too faint.

    Attributes
    ----------
    field
        Its sky. The field's name is its value in the column `survey`.
    targets
        The spectra that are attempted.
    faintest
        The targets' limit in measured i magnitude.
    lowest_photo_z
        Their limit in the point photo-z, which stands for a cut on colours.
    depth
        The i magnitude at which half of the spectra succeed.
    """

    field: DeepField
    targets: int
    faintest: float
    lowest_photo_z: float = 0.0
    depth: float


@dataclass(frozen=True, kw_only=True)
class Preset:
    """Everything about a mock but its seed and its effects.

    Attributes
    ----------
    name
        As `phenoz mock` takes it.
    wide
        The wide survey's bands and cuts.
    galaxies
        Rows of the wide catalogue.
    tiles
        The wide survey is this many square tiles, each with its own density field.
    tile_pixels, pixel_arcmin
        The density's pixels along a side of a tile, and the side of one in arcminutes.
    wide_clustering
        False spreads the wide galaxies evenly, which is faster.
    galaxy_bias
        The linear bias of the wide and deep galaxies.
    shape_noise
        The noise in each component of the shear of a source whose weight is 1.
    randoms
        A lens sample's random points, for each row of the wide catalogue.
    reference
        The sample for clustering redshifts. It is left out if the wide galaxies are unclustered.
    compilation
        Spectra in the wide bands. With any, the mock is for direct calibration: its files hold
        these in place of the deep catalogue, its redshifts and the injections.
    source_edges
        The edges of source bins in the point photo-z. By default there are four of equal numbers.
    deep_bands
        The deep survey's bands.
    deep_galaxies
        Rows of the deep catalogue, over all fields.
    fields
        The deep fields. The first holds the many-band photo-z, and is the reference for zero
        points.
    injections
        How often each deep galaxy is injected.
    redshifts
        "surveys" gives spectra and two photo-z catalogues. "complete" gives every deep galaxy its
        true redshift, and a number gives that many, chosen at random.
    redshift_fields
        The names of the fields to which "complete" or a number is confined; empty for all.
    spectra_targeted
        The share of galaxies targeted for spectra, in the first fields.
    spectra_depth
        The i magnitude at which half of the spectra succeed.
    failure_z, failure_width
        With `Effects.redshift_failures`, a galaxy's spectrum succeeds with the chance
        1 / (1 + exp((z - failure_z) / failure_width)). By default [O II] leaves the spectrograph
        at z = 1.4. A width such as 0.4 makes spectra fail ever more often with redshift.
    wrong_fraction
        With `Effects.wrong_spectra`, the share of spectra that have another galaxy's redshift.
    stars, quasars
        Their shares of the deep catalogue.

    Notes
    -----
    All of `PRESETS` require a signal-to-noise of 10 in riz together, and the sources have a cut on
    size. The deep fields are COSMOS (1.27 square degrees), X3, C3 and E2, with 5.88 in all. Fewer
    rows thin a sample and keep its area.

    | Name | Selection | Deep bands | Wide rows | Deep rows x injections |
    |---|---|---|---|---|
    | des-y3-source | 18 < i < 23.5 | ugrizJHK | 500,000 | 100,000 x 5 |
    | des-y6-lens | A little looser than MagLim | ugrizJHK | 400,000 | 60,000 x 8 |
    | lsst-y10-source | 18 < i < 25.3 | ugrizyJHK | 500,000 | 80,000 x 5 |
    | kids-source | 19 < i < 23.7 | None | 500,000 | None |

    ``kids-source`` has KiDS-1000's five bins, with edges at 0.1, 0.3, 0.5, 0.7, 0.9 and 1.2. Its
    spectra come from four surveys, which are loosely like their namesakes.

    | Survey | Square degrees | Targets | Chosen by | Half succeed at i = |
    |---|---|---|---|---|
    | GAMA | 20 | 4,000 | i < 20 | 22 |
    | zCOSMOS | 1.7 | 10,000 | i < 22.5 | 23.5 |
    | VVDS | 0.6 | 6,000 | i < 23.7 | 23.8 |
    | DEEP2 | 0.8 | 9,000 | i < 23.5 and photo-z > 0.7 | 24 |

    The reference sample of ``des-y6-lens`` has 400 galaxies per square degree from z = 0.1 to 1.3,
    with a bias of 1.8. They follow the wide galaxies' shells, and are none of those galaxies.
    Clustering slices must be the shells, since a shell has one density field throughout.
    """

    name: str
    wide: WideSurvey
    galaxies: int
    tiles: int = 1
    tile_pixels: int = 512
    pixel_arcmin: float = 1.0
    wide_clustering: bool = True
    galaxy_bias: float
    shape_noise: float = 0.26
    randoms: int = 2
    reference: ReferenceSurvey | None = None
    compilation: tuple[SpectroscopicSurvey, ...] = ()
    source_edges: tuple[float, ...] = ()

    deep_bands: tuple[Band, ...]
    deep_galaxies: int
    fields: tuple[DeepField, ...]
    injections: int

    redshifts: Literal["surveys", "complete"] | int = "surveys"
    redshift_fields: tuple[str, ...] = ()
    spectra_targeted: tuple[float, ...] = (0.5, 0.1)
    spectra_depth: float
    failure_z: float = 1.4
    failure_width: float = 0.02
    wrong_fraction: float = 0.02

    stars: float
    quasars: float

    def __post_init__(self) -> None:
        for key in ("galaxies", "tiles", "tile_pixels", "deep_galaxies", "injections", "randoms"):
            if getattr(self, key) < 1:
                raise InputError(f"must be at least 1, not {getattr(self, key)}", key=key)
        if not self.shape_noise >= 0:
            raise InputError(f"must be 0 or more, not {self.shape_noise}", key="shape_noise")
        for key in ("failure_z", "failure_width"):
            if not getattr(self, key) > 0:
                raise InputError(f"must be over 0, not {getattr(self, key)}", key=key)
        if not 0 <= self.wrong_fraction <= 1:
            raise InputError(f"must be 0 to 1, not {self.wrong_fraction}", key="wrong_fraction")
        if self.redshifts not in ("surveys", "complete") and (
            isinstance(self.redshifts, str) or self.redshifts < 1
        ):
            raise InputError(
                f'must be "surveys", "complete" or at least 1, not {self.redshifts!r}',
                key="redshifts",
            )
        if any(survey.targets < 1 for survey in self.compilation):
            raise InputError("each survey needs at least 1 target", key="compilation")
        names = [field.name for field in self.fields]
        if unknown := set(self.redshift_fields) - set(names):
            raise InputError(
                f'there is no field "{min(unknown)}". The fields: {", ".join(names)}.',
                key="redshift_fields",
            )


@dataclass(frozen=True, kw_only=True)
class Effects:
    """What makes a mock hard. Turning one effect off leaves the others' random numbers alone.

    Those that follow `lensing` are off by default.

    Attributes
    ----------
    contaminants
        There are stars and quasars among the galaxies.
    sample_variance
        The galaxies of the deep fields, and of a compilation's, follow a density field.
    zero_points
        Each deep field but the first has a Gaussian offset in each band, of 0.055 mag in u, 0.005
        in grizy and 0.008 in JHK.
    depth_variation
        The wide survey's depth varies between pointings, by 0.15 mag, or 0.1 for LSST.
    weights
        Weights and shear responses differ from 1.
    incomplete_spectra
        Spectra fail more often for faint and blue galaxies, and a compilation's targets are cut.
    photo_z_faults
        Many-band photo-z have bias, scatter and outliers.
    lensing
        Sources' shapes are sheared. With None, they are sheared if the preset has
        `wide_clustering`.
    redshift_failures
        Galaxies' spectra fail beyond `Preset.failure_z`. Every target then has a row among the
        spectra, with the column `targeted`, and `z` is NaN for those that failed for any reason.
    wrong_spectra
        `Preset.wrong_fraction` of the spectra have the redshift of another galaxy's spectrum.
    tile_variance
        A wide tile's galaxies, and its reference sample's, are more or fewer in each shell as the
        tile is denser or emptier there. Without it every tile has the mean n(z), which lowers w
        by the variance of one tile's mean density, however many tiles there are.
    """

    contaminants: bool = True
    sample_variance: bool = True
    zero_points: bool = True
    depth_variation: bool = True
    weights: bool = True
    incomplete_spectra: bool = True
    photo_z_faults: bool = True
    lensing: bool | None = None
    redshift_failures: bool = False
    wrong_spectra: bool = False
    tile_variance: bool = False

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
        """Return these effects with some turned off.

        Parameters
        ----------
        names
            Names of attributes. Hyphens may stand for underscores.

        Returns
        -------
        Effects
            A copy.

        Raises
        ------
        InputError
            If a name is not an effect's.
        """
        return self._switched(names, on=False)

    def including(self, names: Iterable[str]) -> "Effects":
        """Return these effects with some turned on.

        Parameters
        ----------
        names
            Names of attributes. Hyphens may stand for underscores.

        Returns
        -------
        Effects
            A copy.

        Raises
        ------
        InputError
            If a name is not an effect's.
        """
        return self._switched(names, on=True)

    def _switched(self, names: Iterable[str], *, on: bool) -> "Effects":
        known = [field.name for field in fields(self)]
        chosen = [name.replace("-", "_") for name in names]
        for name in chosen:
            if name not in known:
                raise InputError(
                    f'there is no effect "{name}".{did_you_mean(name, known)} '
                    f"The effects: {', '.join(known)}."
                )
        return replace(self, **dict.fromkeys(chosen, on))


def _bands(prefix: str, **depths: float) -> tuple[Band, ...]:
    curves = {"J": "vista_vircam_J", "H": "vista_vircam_H", "K": "vista_vircam_Ks"}
    return tuple(Band(name, curves.get(name, prefix + name), mag) for name, mag in depths.items())


#: The areas sum to the 5.88 square degrees of Campos et al.
DEEP_FIELDS = (
    DeepField("COSMOS", 150.12, 2.21, 1.27),
    DeepField("X3", 36.45, -4.60, 1.54),
    DeepField("C3", 52.65, -28.10, 1.54),
    DeepField("E2", 9.50, -44.00, 1.53),
)

_DES_Y3_SOURCE = Preset(
    name="des-y3-source",
    wide=WideSurvey(
        bands=_bands("decam_", g=23.8, r=23.6, i=23.0, z=22.4),
        magnitudes=(18.0, 23.5),
        faintest=24.0,
    ),
    galaxies=500_000,
    galaxy_bias=1.2,
    deep_bands=_bands("decam_", u=24.9, g=25.9, r=25.7, i=25.2, z=24.6, J=23.9, H=23.6, K=23.4),
    deep_galaxies=100_000,
    fields=DEEP_FIELDS,
    injections=5,
    spectra_depth=22.5,
    stars=0.005,
    quasars=0.003,
)

_DES_Y6_LENS = replace(
    _DES_Y3_SOURCE,
    name="des-y6-lens",
    wide=WideSurvey(
        bands=_bands("decam_", g=23.9, r=23.6, i=23.0, z=22.2),
        magnitudes=(17.2, 22.4),
        faintest=22.6,
        error_floor=0.03,
        photo_z_bias=((0.29, -0.1), (0.37, 0.03), (0.53, 0.02), (0.8, 0.03), (1.0, 0.045)),
        lens=LensCuts(),
    ),
    galaxies=400_000,
    tiles=2,
    galaxy_bias=1.6,
    reference=ReferenceSurvey(),
    deep_galaxies=60_000,
    injections=8,
    spectra_depth=21.5,
    stars=0.009,
    quasars=0.018,
)

_LSST_Y10_SOURCE = replace(
    _DES_Y3_SOURCE,
    name="lsst-y10-source",
    wide=WideSurvey(
        bands=_bands("lsst_baseline_", u=25.0, g=26.3, r=26.4, i=25.8, z=25.1, y=23.9),
        magnitudes=(18.0, 25.3),
        faintest=25.6,
        depth_scatter=0.1,
        error_floor=0.005,
    ),
    deep_bands=_bands(
        "lsst_baseline_", u=26.5, g=27.6, r=27.7, i=27.2, z=26.7, y=25.5, J=25.0, H=24.7, K=24.4
    ),
    deep_galaxies=80_000,
    spectra_depth=23.8,
    stars=0.003,
    quasars=0.002,
)

#: The survey's depths at 5 sigma, less 0.75. SDSS's curves stand for OmegaCAM's.
_KIDS_BANDS = (
    Band("u", "sdss_u0", 23.5),
    Band("g", "sdss_g0", 24.4),
    Band("r", "sdss_r0", 24.3),
    Band("i", "sdss_i0", 22.9),
    Band("z", "vista_vircam_Z", 22.3),
    *_bands("vista_vircam_", Y=21.5, J=21.3, H=20.7, K=20.4),
)

_KIDS_SOURCE = replace(
    _DES_Y3_SOURCE,
    name="kids-source",
    wide=WideSurvey(bands=_KIDS_BANDS, magnitudes=(19.0, 23.7), faintest=24.2),
    compilation=(
        SpectroscopicSurvey(
            field=DeepField("GAMA", 217.5, 0.5, 20.0), targets=4000, faintest=20.0, depth=22.0
        ),
        SpectroscopicSurvey(
            field=DeepField("zCOSMOS", 150.12, 2.21, 1.7), targets=10_000, faintest=22.5, depth=23.5
        ),
        SpectroscopicSurvey(
            field=DeepField("VVDS", 36.5, -4.5, 0.6), targets=6000, faintest=23.7, depth=23.8
        ),
        SpectroscopicSurvey(
            field=DeepField("DEEP2", 352.5, 0.1, 0.8),
            targets=9000,
            faintest=23.5,
            lowest_photo_z=0.7,
            depth=24.0,
        ),
    ),
    source_edges=(0.1, 0.3, 0.5, 0.7, 0.9, 1.2),
    deep_bands=tuple(replace(band, depth=band.depth + 2) for band in _KIDS_BANDS),
)

#: The surveys by name.
PRESETS = {
    preset.name: preset for preset in (_DES_Y3_SOURCE, _DES_Y6_LENS, _LSST_Y10_SOURCE, _KIDS_SOURCE)
}
