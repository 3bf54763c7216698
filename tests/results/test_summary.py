"""Real summaries hold just what `Summary` defines, and the manual names it."""

import inspect
import json
import operator
import re
import typing
from dataclasses import replace
from functools import cache, reduce
from pathlib import Path
from types import UnionType

import numpy as np
import pytest
import typing_extensions
from blending import Blends
from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from small_runs import SMALL, later_stages, small_survey
from test_docstrings import names_described

import phenoz
from phenoz.commands.examples import write_mock
from phenoz.mock import PRESETS
from phenoz.results import scorecard
from phenoz.results import summary as summary_types
from phenoz.results.summary import AssignedSummary, BinSummary, Summary

DOCS = Path(__file__).parents[2] / "docs"


@cache
def strict(kind):
    """Rebuild a type to refuse unknown keys, from the TypedDict that pydantic needs before 3.12."""
    if typing.is_typeddict(kind):
        keys = {key: strict(value) for key, value in kind.__annotations__.items()}
        config = with_config(ConfigDict(extra="forbid", strict=True))
        return config(typing_extensions.TypedDict(kind.__name__, keys))
    origin, arguments = typing.get_origin(kind), tuple(map(strict, typing.get_args(kind)))
    if origin in (UnionType, typing.Union):
        return reduce(operator.or_, arguments)
    return origin[arguments if len(arguments) > 1 else arguments[0]] if origin else kind


def validated(path, kind=Summary):
    return TypeAdapter(strict(kind)).validate_python(json.loads(path.read_bytes()))


def opened(folder):
    return TypeAdapter(strict(Summary)).validate_python(phenoz.Results.open(folder).summary)


def test_stored_summaries(release):
    assert "clustering" in opened(release / "source")
    assert "skipped" in opened(release / "lens")["modes"]
    assert len(validated(release / "assigned/assigned.json", AssignedSummary)["bins"]) == 2


@pytest.mark.parametrize("change", [{"surprise": 1}, {"n_galaxies": "3"}, {"n_modes": 1.5}])
def test_an_unknown_key_or_a_wrong_type_would_be_noticed(release, change):
    summary, path = opened(release / "source"), release / "source/summary.json"
    summary["bins"][0] |= change
    path.write_text(json.dumps(summary))
    with pytest.raises(ValidationError, match=next(iter(change))):
        validated(path)


def test_a_source_run_with_every_stage_and_a_further_catalogue(tmp_path):
    survey, rng = small_survey(), np.random.default_rng(0)
    survey.wide |= {name: rng.normal(0, 0.25, 1000) for name in ("e1", "e2", "depth")}
    survey.deep["zp"] = survey.deep["z"] + rng.normal(0, 0.02, 400)
    survey.deep["z"][::2] = np.nan
    catalogs = [("z", "spectroscopic"), ("zp", "photometric")]
    z_by_bin = np.split(np.sort(survey.wide["z_true"]), 2)
    np.savez(tmp_path / "sims.npz", **Blends(0.02, 1, 0, 0).measured(rng, z_by_bin, 0.005))
    changes = later_stages(tmp_path, z_by_bin, noise=0.1) | {
        "blending": {"path": tmp_path / "sims.npz"},
        "wide": {"shapes": ["e1", "e2"], "regions": ["depth"], "area_deg2": 1, "truth": "zp"},
        "deep": {"redshift": [{"redshift": z, "kind": kind} for z, kind in catalogs]},
        "calibration": {"z_step": 0.1, "z_max": 2},
        "photo_z": True,
        "gold": True,
    }
    results = phenoz.run(survey.write(tmp_path, **SMALL | changes))
    summary = validated(results.folder / "summary.json")
    absent = Summary.__annotations__.keys() - summary.keys()
    assert absent == {"selection", "discarded_chi2", "deep_area_deg2", "patches", "cosmology"}
    assert BinSummary.__annotations__.keys() - summary["bins"][0].keys() == {"selection"}
    assert summary["uncertainty"]["bias_maps"]
    phenoz.assign(results.folder, tmp_path / "wide.parquet", output=tmp_path / "more")
    assert (
        validated(tmp_path / "more/assigned.json", AssignedSummary)["rows"]["wide"]["used"] == 1000
    )


@pytest.mark.slow
def test_a_lens_run_that_measures_its_clustering(tmp_path):
    lens = PRESETS["des-y6-lens"]
    one_bin = replace(lens.wide.lens, edges=(0.2, 1.05), star_lines=((1, -1.1),))
    sizes = {"galaxies": 30_000, "deep_galaxies": 8000, "tiles": 1}
    config = write_mock(replace(lens, wide=replace(lens.wide, lens=one_bin), **sizes), tmp_path)
    text = config.read_text().replace(
        "\n  references:", "\n  effective_samples: 100\n  references:"
    )
    text = text.replace("\nwide:", "\nwide:\n  truth: z_true")
    config.write_text(text + "report: false\nuncertainty: {realizations: 400, points: 4}\n")
    summary = validated(phenoz.run(config).folder / "summary.json")
    absent = Summary.__annotations__.keys() - summary.keys()
    assert absent == {"photo_z", "gold", "patches", "deep_area_deg2", "blending", "cosmology"}
    assert summary["clustering"]["rows"]


def test_the_docstrings_that_the_manual_shows_name_every_key():
    assert "::: phenoz.results.summary\n" in (DOCS / "api/summary.md").read_text("utf-8")
    kinds = [*vars(summary_types).values(), scorecard.ConstraintSummary, scorecard.BestBinsSummary]
    for kind in filter(typing.is_typeddict, kinds):
        text = inspect.getdoc(kind)
        if kind is summary_types.ModesSummary:  # It has these keys too.
            text += "\n\n" + inspect.getdoc(summary_types.DiscardedSummary)
        if kind.__module__.startswith("phenoz.results"):
            assert kind.__annotations__.keys() - names_described(text) == set(), kind.__name__


def test_the_manual_and_the_docstring_name_every_check():
    sources = Path(phenoz.__file__).parent.glob("pipeline/*.py")
    code = "".join(path.read_text("utf-8") for path in sources)
    names = set(re.findall(r'\bCheck\(\s*"(\w+)"', code))
    assert {"halves", "blending_fit", "colour_offsets"} < names
    for text in ((DOCS / "results.md").read_text("utf-8"), summary_types.CheckSummary.__doc__):
        assert names - set(re.findall(r"`(\w+)`", text)) == set()
