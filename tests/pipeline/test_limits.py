"""Files that are empty, cut short or too large are refused before any work."""

import numpy as np
import pytest
from catalog.catalog_files import WRITERS, write
from small_runs import SMALL, small_survey
from surveys import rows_of

import phenoz
from phenoz import InputError
from phenoz.config.loading import load_config
from phenoz.pipeline import preflight


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return small_survey().write(tmp_path_factory.mktemp("limits"), **SMALL)


@pytest.mark.parametrize("form", WRITERS)
def test_an_empty_or_truncated_catalogue_is_named(config, tmp_path, form):
    path = write(tmp_path, rows_of(small_survey().wide, slice(200)), form)
    content = path.read_bytes()
    padding = 2880 if form == "fits" else 0
    config = config | {"wide": config["wide"] | {"path": str(path)}, "output": tmp_path / "out"}
    for size in (0, len(content) // 2, len(content) - padding - 50):
        if form in ("csv", "ecsv", "whitespace") and size:  # Text that ends a row is a table.
            size = content.rfind(b"\n", 0, size) + 30
        path.write_bytes(content[:size])
        cause = "truncated|values" if size else "empty"
        with pytest.raises(InputError, match=rf"wide: .*catalogue\.dat .*({cause})"):
            phenoz.run(config)


@pytest.mark.parametrize("size", [0, 140])
@pytest.mark.parametrize("key", ["wide.response", "modes.jacobian", "clustering.references"])
def test_an_empty_or_truncated_array_file_is_named(config, tmp_path, key, size):
    path = tmp_path / "cut.npz"
    with path.open("wb") as file:
        (np.save if key == "wide.response" else np.savez)(file, np.ones((9, 9)))
    path.write_bytes(path.read_bytes()[:size])
    section, name = key.split(".")
    value = {
        "response": {"table": str(path), "snr": "flux_i", "size_ratio": "zp"},
        "jacobian": {"path": str(path)},
        "references": {"measurements": str(path)},
    }[name]
    changes = {section: (config.get(section) or {}) | {name: value}, "uncertainty": {}}
    with pytest.raises(InputError, match=rf"{key}.*cut\.npz"):
        phenoz.run(config | changes)


@pytest.mark.parametrize(
    ("memory", "message"),
    [(400 * 240 - 1, "deep: about 400 rows"), (800 * 176 - 1, "injections: about 800 rows")],
)
def test_a_sample_too_large_for_memory(config, tmp_path, monkeypatch, memory, message):
    monkeypatch.setattr(preflight, "machine_memory", lambda: memory)
    with pytest.raises(InputError, match=f"{message}.*with select"):
        phenoz.run(config | {"output": tmp_path / "out"})
    assert not (tmp_path / "out").exists()


def test_only_selected_rows_count_towards_the_limit(config, monkeypatch):
    def check(select):
        chosen = load_config(config | {"injections": config["injections"] | {"select": select}})
        preflight.open_run(chosen)

    monkeypatch.setattr(preflight, "MAX_ROWS", 500)
    check("deep_id % 2 == 0")
    with pytest.raises(InputError, match=r"about 600 rows.* is 500 rows"):
        check("deep_id % 4 != 0")


@pytest.mark.parametrize("kind", ["wide", "deep"])
def test_a_huge_map_for_a_small_catalogue(config, kind):
    with pytest.raises(InputError, match=rf"som\.{kind}\.shape: 16,512 cells are more than"):
        phenoz.run(config | {"som": {kind: {"shape": [128, 129]}}})


def test_the_machine_s_memory_is_found():
    assert 1e8 < preflight.machine_memory() < 1e15
