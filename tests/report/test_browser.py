"""The pages in headless Chromium, offline, and each moved away from its PDFs."""

import shutil

import numpy as np
import pytest
from surveys import configuration

import phenoz
from phenoz.cosmology.inference.space import Posterior
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.report.cosmo_figures import FitView
from phenoz.report.cosmo_page import chains_page, cosmo_page
from phenoz.report.cosmo_tables import ComparedChain

pytestmark = pytest.mark.slow

PARTS = ["Checks", "Results", "Diagnostics", "Provenance"]
UNFOLD = "document.querySelectorAll('details').forEach(each => each.open = true)"
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
#: The widths in pixels of a small phone, of the text of an A4 page, and of a desktop.
PHONE, PAPER, DESKTOP = 320, 680, 1280


def chain(name, marked_run):
    """Return a forecast with made-up samples, whose data and check bear `name`."""
    s8, omega_m = np.random.default_rng(0).normal([0.8, 0.3], 0.02, (2000, 2)).T
    posterior = Posterior({"s8": s8, "omega_m": omega_m}, np.ones(2000), np.zeros(2000))
    summary = marked_run.summary | {
        "task": "forecast",
        "model": "des-y3-shear",
        "blinded": False,
        "points": {"all": 6, "kept": 6},
        "checks": [{"name": "fit", "passed": False, "message": name}],
        "parameters": {key: posterior.describe(key) for key in posterior.samples},
        "priors": {},
        "inputs": {"data": "0" * 64},
        "config": {"data": name},
    }
    return ComparedChain(name, summary, posterior)


@pytest.fixture(scope="module", params=["run", "runs", "cosmo", "chains"])
def case(request, marked_run, names, tmp_path_factory):
    """Return a page's file, its parts and the names that it must show."""
    path, name = tmp_path_factory.mktemp("page") / "page.html", names["folder"]
    if request.param == "run":
        shutil.copy(marked_run.folder / "report.html", path)
        return path, ["The n(z)", "What limits it", "The evidence"], names.values()
    if request.param == "runs":
        folder = marked_run.folder.parent
        changes = {"report": False, "uncertainty": {"realizations": 0}}
        other = configuration(folder, output=str(folder / name), **changes)
        phenoz.compare([marked_run.folder, phenoz.run(other).folder], output=path)
        shutil.rmtree(path.with_name("page_figures"))
        return path, PARTS, [name]
    first = chain(name, marked_run)
    if request.param == "chains":
        path.write_bytes(chains_page([first, chain(names["catalogue"], marked_run)]).html())
        return path, [part for part in PARTS if part != "Diagnostics"], [name, names["catalogue"]]
    layout = Layout.of(np.geomspace(10, 100, 4), sources=1)
    data = TwoPoint(layout, np.ones(6), np.eye(6), marked_run.nz, None)
    fit = FitView(data, np.ones(6, bool), data.values, {})
    path.write_bytes(cosmo_page(first.summary, fit, first.posterior, []).html())
    return path, PARTS, [name]


@pytest.fixture(scope="module")
def opened(browser, case):
    """Return the page and its requests. Its policy is lifted, so that only escaping guards it."""
    context, requests = browser.new_context(offline=True, bypass_csp=True), []
    page = context.new_page()
    page.on("request", lambda request: requests.append(request.url))
    page.goto(case[0].as_uri())
    page.evaluate(UNFOLD)
    yield page, requests
    context.close()


def test_the_verdict_leads_and_the_contents_find_every_part(opened, case):
    page, _ = opened
    order = page.eval_on_selector_all(
        "#verdict, nav, h2",
        "all => all.map(e => e.tagName == 'H2' ? e.textContent : e.getAttribute('aria-label'))",
    )
    assert order == ["Verdict", "Contents", *case[1]]
    links = page.eval_on_selector_all("nav a", "all => all.map(e => [e.hash, e.textContent])")
    assert links == page.eval_on_selector_all(
        "h2", "all => all.map(e => ['#' + e.id, e.textContent])"
    )


def test_every_image_decodes_and_nothing_is_fetched(opened, case):
    page, requests = opened
    images = page.evaluate(
        "Promise.all([...document.images].map(e => e.decode().then(() => [e.naturalWidth, e.alt])))"
    )
    assert images
    assert all(width > 300 and len(alt) > 20 for width, alt in images)
    assert [url for url in requests if not url.startswith("data:")] == [case[0].as_uri()]


def test_names_are_shown_literally_and_run_nothing(opened, case):
    page, _ = opened
    text = page.inner_text("body")
    assert [name for name in case[2] if name not in text] == []
    assert page.evaluate("[document.scripts.length, 'ran' in window]") == [0, False]
    assert page.locator("img").count() == page.locator("figure").count()


@pytest.mark.parametrize(
    ("media", "width"), [("screen", PHONE), ("screen", DESKTOP), ("print", PAPER)]
)
def test_nothing_overflows(opened, media, width):
    page, _ = opened
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate(OVERFLOW) == 0


def test_what_is_folded_on_screen_is_printed(opened):
    page, _ = opened
    page.evaluate(UNFOLD.replace("true", "false"))
    shown = []
    for media in ("screen", "print"):
        page.emulate_media(media=media)
        shown.append(page.evaluate("document.querySelector('pre').checkVisibility()"))
    page.evaluate(UNFOLD)
    assert shown == [False, True]
