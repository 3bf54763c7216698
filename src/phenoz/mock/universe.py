"""One realization of a preset: all its catalogues, made on demand."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.errors import InputError
from phenoz.mock.columns import GALAXY, Columns, concatenate, normal, stream, take
from phenoz.mock.density import Patch, Placer, ShearField
from phenoz.mock.objects import draw_objects
from phenoz.mock.observation import DEPTH_LEVELS, POINTINGS, measure, observe
from phenoz.mock.presets import DeepField, Effects, Preset, ReferenceSurvey
from phenoz.mock.redshift_surveys import (
    redshift_catalogs,
    reference_galaxies,
    reference_randoms,
    survey_spectra,
)

#: The objects observed at a time. Changing it changes every mock.
BLOCK = 1 << 15
#: Pixels along a deep field, and along its box.
DEEP_PIXELS, DEEP_BOX_PIXELS = 16, 64
DEEP_ERROR_FLOOR = 0.01
#: The priors on the deep fields' zero points, in magnitudes (Giannini et al., section 4.2).
ZERO_POINT_SIGMA = {"u": 0.055, "J": 0.008, "H": 0.008, "K": 0.008}
OPTICAL_ZERO_POINT_SIGMA = 0.005
#: A wide object's ID is its tile times this, plus its place in the tile's stream.
IDS_PER_TILE = 10**12


@dataclass(frozen=True)
class Universe:
    """A mock survey, whose catalogues are made when they are first asked for.

    A catalogue maps each column's name to an array of shape (rows,). Fluxes have a zero point of
    30, and positions are in degrees. The columns `z_true` and `kind` are the truth.

    Attributes
    ----------
    preset
        The survey, usually one of `PRESETS` or a changed copy.
    seed
        Fixes every random number. It must not be negative.
    effects
        Which of the real world's faults it has; by default those of ``Effects()``.

    Notes
    -----
    **Galaxies** are counted from red and blue Schechter functions in rest-frame B, which evolve to
    z = 3. Their spectra are random mixtures of kcorrect's five templates, with dust, the mean Lyman
    forest and 0.035 mag of scatter in each band, seen through astro-sedpy's filter curves. Stars
    are unresolved pairs from an approximate stellar locus. Quasars lie at z = 0.5 to 3, and are
    power laws with broad lines, hot dust and the forest. Injections, and a compilation's spectra,
    pass through the same code that observes the wide sample.

    **Positions** follow independent lognormal shells, 0.05 deep, with the Limber spectrum of
    halofit. A wide tile has 512 x 512 pixels of 1 arcminute, and a deep field is cut from a box
    four times as wide as itself. The cosmology is flat LCDM with Omega_m = 0.315, Omega_b = 0.045,
    h = 0.67, A_s = 2.1e-9, n_s = 0.96, massless neutrinos and Takahashi's halofit.

    **Shapes** are response x (shear + noise), in TreeCorr's convention. The noise is
    `Preset.shape_noise` over the square root of the weight. The shear follows from the same shells,
    by the Born approximation and Kaiser-Squires. A lens mock and a source mock with the same seed,
    tiles and pixels share their shells, so galaxy-galaxy lensing can be measured between them. The
    lens preset has two tiles, of which the source presets cover the first.

    A tile is periodic and pixelled, which limits the angles at which its shear is right. For bins
    with mean redshifts of 0.3 to 0.85, the mean correlations are within about 2% of pyccl's in
    these ranges. The comparison spans 2.5 to 250 arcminutes.

    | Pixel, arcminutes | Tile, degrees | xi+, arcminutes | xi-, arcminutes |
    |---|---|---|---|
    | 1 | 8.5 | 2.5 to 25; up to 12% low beyond | 5 to 250 |
    | 3 | 26 | 4 to 250 | 10 to 250 |
    | 4 | 34 | 6 to 250 | 20 to 250 |

    **Limits**, beyond those in the manual:

    - The lens photo-z's bias was adjusted to give the DES Y6 bins.
    - J is brighter than in zCOSMOS, at the same z and K magnitudes.
    - The deep sample ends 0.2 to 0.5 mag beyond the wide cut. The lens mock also omits galaxies
      over 1.4 mag fainter than MagLim's limit at their true redshift, so its high bins lack a far
      tail at low redshift.
    - ``kids-source`` has SDSS's curves for ugri, is cut in i where KiDS detects in r, and has a
      photo-z from griz alone. Its spectra have the wide sample's noise, where KiDS's calibration
      fields are partly deeper.
    - The random points do not follow the depth, so `Effects.depth_variation` adds to w(theta).
    - Even with `Effects.tile_variance`, every tile has the same number of wide rows.
    - `Effects.redshift_failures` treats red and blue galaxies alike, and Lyman alpha does not bring
      spectra back at z > 2. A wrong spectrum is as likely for a bright galaxy as a faint one.
    """

    preset: Preset
    seed: int = 1
    effects: Effects = field(default_factory=Effects)

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise InputError(f"must be 0 or more, not {self.seed}", key="seed")

    @property
    def lensed(self) -> bool:
        """Whether the wide galaxies have shapes that hold a shear."""
        wanted = self.effects.lensing
        return not self.preset.wide.lens and (
            self.preset.wide_clustering if wanted is None else wanted
        )

    @property
    def reference_survey(self) -> ReferenceSurvey | None:
        """The preset's reference sample, if the wide galaxies cluster with it."""
        preset = self.preset
        return preset.reference if preset.wide_clustering and preset.galaxy_bias else None

    @cached_property
    def reference(self) -> Columns:
        """The reference galaxies' `ra`, `dec` and `z`. It needs a `reference_survey`."""
        return reference_galaxies(self._required_reference(), self.tiles, self.effects)

    @cached_property
    def reference_randoms(self) -> Columns:
        """The reference sample's random points, with the same columns."""
        return reference_randoms(self._required_reference(), self.tiles)

    @cached_property
    def tiles(self) -> tuple[Patch, ...]:
        """The wide survey's tiles."""
        pixel, pixels = self.preset.pixel_arcmin / 60, self.preset.tile_pixels
        centres = _tile_centres(self.preset.tiles, pixel * pixels)
        return tuple(
            Patch(self.seed, ("wide", index), ra, dec, pixel, pixels, pixels)
            for index, (ra, dec) in enumerate(centres)
        )

    @cached_property
    def deep_patches(self) -> tuple[Patch, ...]:
        """The deep fields, in the order of `preset.fields`."""
        return tuple(self._patch(("deep", n), each) for n, each in enumerate(self.preset.fields))

    @cached_property
    def compilation(self) -> Columns:
        """The spectra of `preset.compilation` with their wide photometry, survey by survey."""
        preset = self.preset
        if not preset.compilation:
            raise InputError("the preset has no spectra in the wide bands", key="compilation")
        surveys = [
            survey_spectra(each, self._patch(("compilation", n), each.field), preset, self.effects)
            for n, each in enumerate(preset.compilation)
        ]
        spectra = concatenate(surveys)
        return {"id": np.arange(len(spectra["z"]))} | spectra

    @cached_property
    def zero_point_offsets(self) -> FloatArray:
        """Magnitudes added to the deep photometry, of shape (fields, deep bands)."""
        bands = self.preset.deep_bands
        sigma = [ZERO_POINT_SIGMA.get(band.name, OPTICAL_ZERO_POINT_SIGMA) for band in bands]
        shape = (len(self.preset.fields), len(bands))
        offsets = stream(self.seed, "zero points").normal(0, sigma, shape)
        offsets[0] = 0
        return offsets if self.effects.zero_points else np.zeros(shape)

    @cached_property
    def deep(self) -> Columns:
        """The deep catalogue, of `preset.deep_galaxies` rows over all the fields."""
        truth, bands = self._deep_objects, self.preset.deep_bands
        seen = measure(stream(self.seed, "deep", "noise"), truth, bands, 1.0, DEEP_ERROR_FLOOR)
        factors = (10 ** (-0.4 * self.zero_point_offsets)).astype(np.float32)
        for band, factor in zip(bands, factors[truth["patch"]].T, strict=True):
            seen[f"flux_{band.name}"] *= factor
            seen[f"flux_err_{band.name}"] *= factor
        return {name: truth[name] for name in ("id", "ra", "dec", "field", "z_true", "kind")} | seen

    @cached_property
    def injections(self) -> Columns:
        """Each deep object as the wide survey sees it, `preset.injections` times running."""
        return concatenate(list(self.injection_blocks()))

    def injection_blocks(self) -> Iterator[Columns]:
        """Yield the rows of `injections` in order.

        Yields
        ------
        dict
            The next block of rows, as columns by name.
        """
        survey, repeats = self.preset.wide, self.preset.injections
        names = ["id", "size", *(band.name for band in survey.bands)]
        names += [survey.infrared.name] if survey.lens else []
        truth = {name: self._deep_objects[name] for name in names}
        total = repeats * self.preset.deep_galaxies
        for block, start in enumerate(range(0, total, BLOCK)):
            objects = take(truth, np.arange(start, min(start + BLOCK, total)) // repeats)
            rng = stream(self.seed, "injections", block)
            depth = rng.choice(DEPTH_LEVELS, len(objects["id"]))
            yield {"deep_id": objects["id"]} | observe(rng, objects, depth, survey, self.effects)

    @cached_property
    def redshifts(self) -> dict[str, Columns]:
        """The redshift catalogues by name, best first. `deep_row` is each row's true match."""
        return redshift_catalogs(self._deep_objects, self.preset, self.effects, self.seed)

    @cached_property
    def best_redshift(self) -> FloatArray:
        """Shape (deep rows,): the redshift from the best catalogue that has one, or NaN."""
        z = np.full(self.preset.deep_galaxies, np.nan)
        for catalog in reversed(self.redshifts.values()):
            known = np.isfinite(catalog["z"])
            z[catalog["deep_row"][known]] = catalog["z"][known]
        return z

    @cached_property
    def wide(self) -> Columns:
        """The whole wide catalogue. For a large one, use `wide_blocks`."""
        return concatenate(list(self.wide_blocks()))

    def wide_blocks(self) -> Iterator[Columns]:
        """Yield the rows of `wide`, tile by tile. A tile's first rows are the same at any size.

        Yields
        ------
        dict
            The next block of rows, as columns by name.
        """
        each, extra = divmod(self.preset.galaxies, len(self.tiles))
        for index in range(len(self.tiles)):
            wanted, blocks = each + (index < extra), self._tile_blocks(index)
            while wanted:
                block = take(next(blocks), slice(wanted))
                wanted -= len(block["id"])
                yield block

    def random_blocks(self) -> Iterator[Columns]:
        """Yield `ra` and `dec` of even random points, `preset.randoms` for each wide galaxy.

        Yields
        ------
        dict
            The next block of rows, as columns by name.
        """
        each, extra = divmod(self.preset.galaxies, len(self.tiles))
        for index, tile in enumerate(self.tiles):
            wanted = self.preset.randoms * (each + (index < extra))
            for block, start in enumerate(range(0, wanted, BLOCK)):
                rng = stream(self.seed, "randoms", index, block)
                x, y = rng.uniform(-0.5, 0.5, (2, min(BLOCK, wanted - start))) * tile.area_deg2**0.5
                yield dict(zip(("ra", "dec"), tile.to_sky(x, y), strict=True))

    def _patch(self, key: tuple[str, int], sky: DeepField) -> Patch:
        pixel = sky.area_deg2**0.5 / DEEP_PIXELS
        return Patch(self.seed, key, sky.ra, sky.dec, pixel, DEEP_PIXELS, DEEP_BOX_PIXELS)

    def _required_reference(self) -> ReferenceSurvey:
        if self.reference_survey is None:
            raise InputError("the preset needs a reference, and wide_clustering", key="reference")
        return self.reference_survey

    def _tile_blocks(self, index: int) -> Iterator[Columns]:
        preset, tile = self.preset, self.tiles[index]
        placer = Placer([tile], preset.galaxy_bias if preset.wide_clustering else 0.0)
        depth_map = stream(self.seed, "depth", index).permutation(DEPTH_LEVELS)
        field = ShearField(tile) if self.lensed else None
        density = placer.shell_density() if self.effects.tile_variance else None
        for block in count():
            key = ("wide", index, block)
            objects = draw_objects(
                preset, self.effects, self.seed, key, BLOCK, shell_density=density
            )
            _, position = placer.place(stream(self.seed, *key, "places"), _clustered_z(objects))
            x, y = (POINTINGS * (position / tile.area_deg2**0.5 + 0.5)).astype(np.intp) % POINTINGS
            rng = stream(self.seed, *key, "noise")
            seen = observe(rng, objects, depth_map[y * POINTINGS + x], preset.wide, self.effects)
            rows = np.flatnonzero(seen.pop("detected"))
            if not len(rows):
                raise InputError(
                    "the survey detects nothing. Deepen it or loosen its cuts.", key="wide"
                )
            ra, dec = tile.to_sky(*position[:, rows])
            seen |= {name: objects[name] for name in ("z_true", "kind")}
            ids = index * IDS_PER_TILE + block * BLOCK + rows
            wide = {"id": ids, "ra": ra, "dec": dec} | take(seen, rows)
            if not preset.wide.lens:
                noise = preset.shape_noise * normal(stream(self.seed, *key, "shapes"), 2, BLOCK)
                wide |= _shapes(wide, position[:, rows], noise[:, rows], field)
            yield wide

    @cached_property
    def _deep_objects(self) -> Columns:
        preset, effects, total = self.preset, self.effects, self.preset.deep_galaxies
        placer = Placer(self.deep_patches, preset.galaxy_bias if effects.sample_variance else 0.0)
        objects = draw_objects(
            preset, effects, self.seed, ("deep",), total, preset.deep_bands, placer.shell_density()
        )
        patch, position = placer.place(stream(self.seed, "deep", "places"), _clustered_z(objects))
        ra, dec = placer.to_sky(patch, position)
        names = np.array([each.name for each in preset.fields])
        place = {"ra": ra, "dec": dec, "patch": patch, "field": names[patch]}
        return objects | place | {"id": np.arange(total)}


def _shapes(
    wide: Columns, position: FloatArray, noise: FloatArray, field: ShearField | None
) -> Columns:
    """Return `e1` and `e2`. The weight is the inverse variance of a shape over its response."""
    shape = noise / np.sqrt(wide["weight"])
    if field is not None:
        shear = field.on_sky(position[0], position[1], wide["z_true"])
        shape += [shear.real, shear.imag]
    return dict(zip(("e1", "e2"), (wide["response"] * shape).astype(np.float32), strict=True))


def _clustered_z(objects: Columns) -> FloatArray:
    return np.where(objects["kind"] == GALAXY, objects["z_true"], 0)


def _tile_centres(tiles: int, side_deg: float) -> list[tuple[float, float]]:
    """Return (ra, dec) of tiles in rows of declination, with gaps so that none overlap."""
    step = 1.15 * side_deg
    centres: list[tuple[float, float]] = []
    for dec in sorted(np.arange(-60 + step / 2, 60 - step / 2, step), key=lambda d: abs(d + 30)):
        ra_step = step / np.cos(np.radians(abs(dec) + step / 2))
        centres += [(float(ra), float(dec)) for ra in ra_step * (np.arange(360 // ra_step) + 0.5)]
        if len(centres) >= tiles:
            return centres[:tiles]
    raise InputError(
        f"only {len(centres)} tiles {side_deg:.1f} degrees wide fit on the sky, not {tiles}",
        key="tiles",
    )
