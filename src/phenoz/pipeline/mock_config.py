"""The configuration that goes with a mock's catalogues."""

from collections.abc import Iterable

from phenoz.mock import ZERO_POINT, Universe
from phenoz.mock.density import SHELL_DEPTH
from phenoz.mock.presets import Band, LensCuts
from phenoz.mock.redshifts import SPECTRA


def mock_config(universe: Universe) -> str:
    """Return the text of config.yaml."""
    preset = universe.preset
    lens = preset.wide.lens
    exact_fields = universe.effects.sample_variance and not universe.effects.zero_points
    lines = [
        f"# The mock {preset.name}, seed {universe.seed}. The columns z_true and kind are truth.",
        "output: out",
        "seed: 1",
        "wide:",
        "  path: wide.parquet",
        *_photometry(preset.wide.bands),
        "  weight: weight",
        *([] if lens else ["  response: response", "  shapes: [e1, e2]"]),
        f"  area_deg2: {sum(tile.area_deg2 for tile in universe.tiles):.2f}",
        "  regions: [depth]            # n(z) is split by these columns, as a check",
        *_deep(universe),
        "injections:                   # the other columns are the wide sample's",
        "  path: injections.parquet",
        "  deep_id: deep_id",
        "  detected: detected",
        *(_lens_selection(lens) if lens else ["tomography:", "  count: 4"]),
        *(["uncertainty:", "  zero_points: false"] if exact_fields else []),
        *_clustering(universe),
    ]
    return "\n".join(lines) + "\n"


def _photometry(bands: Iterable[Band]) -> list[str]:
    return [
        f"  bands: [{', '.join(band.name for band in bands)}]",
        "  flux: flux_{band}",
        "  flux_err: flux_err_{band}",
        f"  zero_point: {ZERO_POINT:g}",
        "  id: id",
    ]


def _deep(universe: Universe) -> list[str]:
    preset = universe.preset
    varies = universe.effects.sample_variance
    areas = ", ".join(f"{f.name}: {f.area_deg2 if varies else '.inf'}" for f in preset.fields)
    lines = [
        "deep:",
        "  path: deep.parquet",
        *_photometry(preset.deep_bands),
        "  position: [ra, dec]",
        *(
            ["  field: field", f"  area_deg2: {{{areas}}}"]
            if varies or universe.effects.zero_points
            else ["  area_deg2: .inf             # no sample variance"]
        ),
        f"  galaxy_bias: {preset.galaxy_bias}",
        "  redshift:                   # best first",
    ]
    for name, catalog in universe.redshifts.items():
        lines += [
            f"    - name: {name}",
            f"      path: {name}.parquet",
            "      redshift: z",
            "      id: id" if "id" in catalog else "      position: [ra, dec]",
            f"      kind: {'spectroscopic' if name == SPECTRA else 'photometric'}",
        ]
    return lines


def _lens_selection(cuts: LensCuts) -> list[str]:
    return [
        "tomography:",
        "  column: z_photo",
        f"  edges: {list(cuts.edges)}",
        "selection:",
        f"  magnitude: {{band: i, bright: {cuts.bright:g}, intercept: {cuts.intercept:g}, "
        f"slope: {cuts.slope:g}}}",
        "  stars:                      # keeps z - W1 > slope * (r - z) + intercept",
        "    w1_mag: mag_w1",
        f"    lines: {[list(line) for line in cuts.star_lines]}",
        "  cleaning: {photo_z_err: z_photo_err, second_photo_z: z_neighbour}",
    ]


def _clustering(universe: Universe) -> list[str]:
    if (survey := universe.reference_survey) is None:
        return []
    return [
        "clustering:                   # sharpens n(z) by cross-correlation with spectra",
        "  references:",
        "    - name: reference",
        "      path: reference.parquet",
        "      redshift: z",
        "      randoms: {path: reference_randoms.parquet}",
        f"      slices: {{z_min: {survey.z_min:g}, z_max: {survey.z_max:g}, width: {SHELL_DEPTH}}}",
    ]
