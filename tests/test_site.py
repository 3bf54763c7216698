"""The built manual, opened from disk in Chromium."""

import re
import subprocess
import sys
from importlib import import_module
from inspect import isclass, isfunction
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
PHONE, LAPTOP = {"width": 390, "height": 800}, {"width": 1366, "height": 800}
#: These have an `__all__` for phenoz's own use.
INTERNAL = {"cli", "catalog.formats", "uncertainty.kernels"}


def public_objects():
    """Yield the full name and the value of every function and class in an `__all__`."""
    for path in sorted((ROOT / "src/phenoz").rglob("*.py")):
        name = ".".join(path.relative_to(ROOT / "src").with_suffix("").parts)
        name = name.removesuffix(".__init__")
        if "__all__" in path.read_text("utf-8") and name.removeprefix("phenoz.") not in INTERNAL:
            module = import_module(name)
            for key in getattr(module, "__all__", ()):
                if isclass(value := getattr(module, key)) or isfunction(value):
                    yield f"{name}.{key}", value


def missing_from_the_api(site):
    html = "".join(page.read_text("utf-8") for page in site.glob("api/*.html"))
    headings, public = set(re.findall(r'<h3 id="([^"]+)"', html)), dict(public_objects())
    shown = {value for name, value in public.items() if name in headings}
    return [name for name, value in public.items() if value not in shown]


@pytest.mark.slow
def test_the_site_builds_whole_and_works_offline(tmp_path, browser):
    """A strict build fails on a broken link or anchor, and on a page left out of the navigation.

    This is one test, so that parallel workers do not each build the site.
    """
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert missing_from_the_api(tmp_path) == []

    page, requests, errors = browser.new_page(viewport=PHONE, offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error.message))
    for file in sorted(set(tmp_path.rglob("*.html")) - {tmp_path / "404.html"}):
        page.goto(file.as_uri())
        assert page.evaluate(OVERFLOW) == 0, f"{file.name} is wider than a phone"
        left = re.search(r'\|\s*:?---|\$\$|class="arithmatex"', page.inner_html("article"))
        assert not left, f"{file.name} has a table or an equation left as text"

    page.set_viewport_size(LAPTOP)
    page.locator(".md-search__input").press_sequentially("Wiener")
    page.locator('.md-search-result__link[href*="methods/estimate.html"]').first.wait_for()
    assert [url for url in requests if not url.startswith(("file:", "blob:", "data:"))] == []
    assert errors == []
