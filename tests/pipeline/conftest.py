import pytest


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    """Drawing takes longer than these small runs, and has its own tests."""
    monkeypatch.setattr("phenoz.pipeline.outputs.writing.run_report", lambda *_: "")
