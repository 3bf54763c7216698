import os
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest

from phenoz.cosmology.inference.space import Posterior
from phenoz.nz import RedshiftDistribution
from phenoz.plotting import figure_style, nz_figure, overlay_figure
from phenoz.report.cosmo_figures import triangle_figure
from phenoz.report.page import KINDS, render_picture

EDGES = np.linspace(0, 2, 41)
DIGEST = """
import hashlib, runpy, sys
picture = runpy.run_path(sys.argv[1])["picture"]()
print(hashlib.sha256(picture.pdf + picture.png.encode()).hexdigest())
"""


def gaussians(count):
    mass = np.exp(-(((EDGES[1:] - np.linspace(0.3, 1.5, count)[:, None]) / 0.15) ** 2))
    return RedshiftDistribution(EDGES, mass / mass.sum(axis=1, keepdims=True))


def picture():
    with figure_style():
        return render_picture(nz_figure(gaussians(2), None), "nz", "")


def density_of(values):
    posterior = Posterior({"s8": values}, np.ones(len(values)), np.zeros(len(values)))
    return triangle_figure({"": posterior}, ["s8"]).axes[0].lines[0].get_data()


def test_a_posteriors_tail_runs_out_and_a_priors_limit_stays_sharp():
    values = np.random.default_rng(0).normal(size=1000)
    x, density = density_of(values)
    assert x[0] < values.min() < values.max() < x[-1]
    assert max(density[0], density[-1]) < 1e-3
    x, density = density_of(np.abs(values))  # A half-normal peaks at its limit.
    assert 0 < x[0] < 0.05
    assert density[0] > 0.9


def test_the_labels_of_the_nz_can_be_read_on_a_phone():
    with figure_style():
        figure = nz_figure(gaussians(2), None)
    pixels_per_point = 366 / (72 * figure.get_figwidth())  # The text's width on a 390 px screen.
    assert figure.legends[0].get_texts()[0].get_fontsize() * pixels_per_point > 8


def test_more_bins_than_colours_differ_in_their_lines():
    legend = nz_figure(gaussians(10), None).legends[0]
    assert len({(line.get_color(), line.get_linestyle()) for line in legend.get_lines()}) == 10


@pytest.mark.filterwarnings("error")
def test_many_odd_names_are_drawn_as_text_within_the_figure():
    names = ["_under", r"$\x$", "two\nlines", "星", "long" * 200, *map(str, range(10))]
    with figure_style():
        figure = overlay_figure({name: [gaussians(1)] for name in names})
        render_picture(figure, "nz", "")
        legend = figure.legends[0]
        box = legend.get_window_extent()
    labels = [text.get_text() for text in legend.get_texts()]
    assert labels[:4] == ["_under", r"$\x$", "two lines", "星"]
    assert 0 <= box.x0 < box.x1 <= figure.bbox.x1
    assert figure.axes[0].bbox.height > 1.5 * figure.dpi


def test_a_users_matplotlib_settings_change_nothing():
    with matplotlib.rc_context({"savefig.bbox": "tight", "text.usetex": True, "font.size": 20}):
        theirs = picture()
    assert theirs == picture()


@pytest.mark.slow
def test_bytes_are_the_same_in_another_process_and_year():
    def digest(number):
        env = os.environ | {"PYTHONHASHSEED": str(number), "SOURCE_DATE_EPOCH": str(number * 10**8)}
        return subprocess.check_output([sys.executable, "-c", DIGEST, __file__], env=env)

    assert digest(1) == digest(2)


def test_the_manual_names_every_pdf():
    manual = (Path(__file__).parents[2] / "docs/outputs.md").read_text(encoding="utf-8")
    assert [kind for kind in KINDS if f"`{kind}`" not in manual] == []
