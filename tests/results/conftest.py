import lzma
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "stored"
RELEASES = sorted(path.name for path in STORED.glob("[0-9]*"))


@pytest.fixture(params=RELEASES)
def release(request, tmp_path, monkeypatch):
    """The folder of a release's results, within a copy of ``tests/stored`` that is the cwd."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    for packed in Path(request.param).rglob("*.xz"):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
    return Path(request.param)
