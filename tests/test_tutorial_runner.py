"""The script that runs the tutorials for ``make docs``."""

import runpy
from pathlib import Path

import pytest
from PIL import Image

run_page = runpy.run_path(str(Path(__file__).parents[1] / "tools/run_tutorials.py"))["run_page"]
PAGE = """\
```yaml
# saved.yaml
first: 1
second: 2
third: 3
```
```sh
cat saved.yaml
```
<!-- output: first ... second -->
```text
{}```
<!-- not run: it would fail -->
```sh
false
```
```python
from PIL import Image
width = 7
```
```python
Image.new("RGB", (width, 2)).save("made.png")
print(width)
```
<!-- output -->
```text
{}```
<!-- figure: made.png -->
![A figure](kept.png)
"""


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "page.md"


def test_a_page_gets_its_output_and_figures(page):
    page.write_text(PAGE.format("stale\n", ""))
    assert run_page(page) == PAGE.format("first: 1\nsecond: 2\n", "7\n")
    with Image.open("kept.png") as figure:
        assert figure.size == (7, 2)


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("cat saved.yaml", "false\ncat saved.yaml", SystemExit, "exited with status 1"),
        ("... second", "... fourth", SystemExit, "is not in this output"),
        ("width = 7", "height = 7", NameError, "width"),
        ("figure: made", "figure: absent", FileNotFoundError, "absent"),
    ],
)
def test_a_broken_page_stops_the_script(page, old, new, error, message):
    page.write_text(PAGE.format("", "").replace(old, new))
    with pytest.raises(error, match=message):
        run_page(page)
