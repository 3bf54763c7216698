"""The palettes as Machado et al. (2009) simulate them for dichromats, judged in CAM02-UCS."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array

from phenoz import plotting as style

colorspacious = pytest.importorskip("colorspacious")

#: About ten times the least difference that can be seen.
APART = 10


@pytest.fixture(params=["deuteranomaly", "protanomaly"])
def seen(request):
    """Return a function from colours to their lightness and two hue coordinates."""
    eye = {"name": "sRGB1+CVD", "cvd_type": request.param, "severity": 100}

    def convert(colours):
        shown = colorspacious.cspace_convert(to_rgba_array(colours)[:, :3], eye, "sRGB1")
        return colorspacious.cspace_convert(shown.clip(0, 1), "sRGB1", "CAM02-UCS")

    return convert


def closest(coordinates):
    return min(np.linalg.norm(a - b) for a, b in combinations(coordinates, 2))


def test_series_stay_apart_where_matplotlibs_own_do_not(seen):
    assert closest(seen([*style.COLOURS, style.NO_VALUE, "white"])) > APART
    assert closest(seen(colormaps["tab10"].colors[: len(style.COLOURS)])) < APART


@pytest.mark.parametrize("use", style.PALETTES)
def test_colour_maps_keep_their_order(seen, use):
    shades = seen(colormaps[style.PALETTES[use]](np.linspace(0, 1, 21)))
    if use == "signed":
        assert np.all(np.diff(shades[:11, 0]) > 0)
        assert np.all(np.diff(shades[10:, 0]) < 0)
        assert np.linalg.norm(shades[:9] - shades[:11:-1], axis=1).min() > APART
    else:
        assert np.all(np.diff(shades[:, 0]) > 0)
        assert np.linalg.norm(shades - seen([style.NO_VALUE]), axis=1).min() > APART


@pytest.mark.parametrize(
    ("look", "pattern"),
    [(style.line, "linestyle"), (style.points, "marker"), (style.fill, "hatch")],
)
def test_no_series_is_known_by_colour_alone(look, pattern):
    assert len({look(index)[pattern] for index in range(len(style.COLOURS))}) == len(style.COLOURS)
    assert len({str(look(index)) for index in range(48)}) == 48  # The most regions.
