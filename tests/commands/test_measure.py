import json
import shutil
from copy import deepcopy

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from surveys import Survey, assignments, configuration, rows_of

import phenoz
from phenoz.commands.cosmo.measure import measure
from phenoz.config.cosmo import MeasureConfig
from phenoz.config.loading import validate
from phenoz.cosmology.pairs import Points, Sources, correlate
from phenoz.errors import InputError
from phenoz.export.twopoint import read_twopoint

ROWS = 1500
ANGLES = {"min_arcmin": 10, "max_arcmin": 40, "count": 2}
EDGES = np.array([10.0, 20, 40])
SOURCES = {"run": {"path": "out"}}
LENSES = {"run": {"path": "lens"}, "randoms": {"path": "randoms.parquet", "select": "dec > -0.9"}}
QUICK = {"report": False, "uncertainty": {"realizations": 0}}
COPIES = {"plus_1": ("e1", 1), "minus_1": ("e1", -1), "plus_2": ("e2", 1), "minus_2": ("e2", -1)}


def write(path, columns):
    pq.write_table(pa.table(columns), path)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A source run in out/ and a lens run in lens/, of one wide catalogue with a few faults."""
    folder, rng = tmp_path_factory.mktemp("measure"), np.random.default_rng(3)
    survey = Survey(n_wide=ROWS, n_deep=1500)
    wide = survey.wide
    wide |= {name: rng.uniform(-1, 1, ROWS) for name in ("ra", "dec")}
    wide |= {name: rng.normal(0.01, 0.3, ROWS) for name in ("e1", "e2")}
    wide |= {"w": rng.uniform(0.5, 2, ROWS), "r": rng.uniform(0.5, 0.9, ROWS)}
    wide |= {"id": 3 * rng.permutation(ROWS), "cut": wide["e1"] + wide["e2"]}
    wide["cut"][:6], wide["ra"][0], wide["e1"][1:3], wide["e2"][3] = 0, np.nan, np.nan, -9999
    wide["w"][4:6] = 0, -1
    keys = {"id": "id", "weight": "w", "select": "cut < 0.5"}
    unweighted = {"injections": {"weight": None, "response": None, "select": None}} | QUICK
    shear = keys | {"response": "r", "shapes": ["e1", "e2"], "area_deg2": 4}
    phenoz.run(survey.write(folder, wide=shear, tomography={"count": 2}, **unweighted))
    lens = {"output": str(folder / "lens"), "tomography": {"column": "zp", "edges": [0.2, 0.6, 1]}}
    phenoz.run(configuration(folder, wide=keys, **lens, **unweighted))
    randoms = {name: rng.uniform(-1, 1, 2000) for name in ("ra", "dec")}
    write(folder / "randoms.parquet", randoms)
    return folder, wide, randoms


def measured(folder, **content):
    return measure(validate(MeasureConfig, {"angles": ANGLES} | content, folder), threads=1)


def in_bins(folder, wide, *, first_row):
    assigned = assignments(folder)
    good = assigned["row"] >= first_row
    return [rows_of(wide, assigned["row"][good & (assigned["bin"] == n)]) for n in (1, 2)]


def test_the_runs_galaxies_are_correlated_and_the_others_counted(runs):
    folder, wide, randoms = runs
    result = measured(folder, sources=SOURCES | {"flip_e2": True}, lenses=LENSES)
    bins = in_bins(folder / "out", wide, first_row=5)
    response = [np.sum(b["w"] * b["r"]) / b["w"].sum() for b in bins]
    sources = [
        Sources(b["ra"], b["dec"], b["w"], np.array([b["e1"], -b["e2"]]), r)
        for b, r in zip(bins, response, strict=True)
    ]
    lenses = in_bins(folder / "lens", wide, first_row=1)
    lenses = [Points(*(b[name][b["w"] > 0] for name in ("ra", "dec", "w"))) for b in lenses]
    kept = rows_of(randoms, randoms["dec"] > -0.9)
    points = Points(kept["ra"], kept["dec"], np.ones(len(kept["ra"])))
    expected = correlate(EDGES, sources=sources, lenses=lenses, randoms=points)
    assert_allclose(result.data.values, expected, rtol=1e-6)
    assert len(result.data.layout) == len(expected) == 2 * (3 + 3 + 4 + 2)
    assert_array_equal(result.data.lenses.mass, phenoz.Results.open(folder / "lens").nz.mass)

    summary = json.loads(json.dumps(result.summary, allow_nan=False))
    dropped = {"no_position": 1, "no_shape": 3, "zero_weight": 1, "negative_weight": 1}
    dropped["not_selected"] = np.sum(wide["cut"] >= 0.5)
    used = ROWS - sum(dropped.values())
    assert summary["sources"]["rows"] == {"read": ROWS, "used": used, "dropped": dropped}
    assert summary["randoms"]["rows"]["used"] == len(kept["ra"])
    assert_allclose([entry["response"] for entry in summary["sources"]["bins"]], response)
    density = [b["w"].sum() ** 2 / np.sum(b["w"] ** 2) / (4 * 3600) for b in bins]
    assert_allclose(result.survey.source_density, density)
    assert measured(folder, lenses=LENSES).survey is None
    assert measured(folder, lenses=LENSES, area_deg2=3).survey.area_deg2 == 3


def test_the_pairs_kept_are_those_of_the_galaxies_and_the_randoms(runs):
    folder, wide, randoms = runs
    layout = measured(folder, sources=SOURCES, lenses=LENSES, bin_slop=0).data.layout
    source = in_bins(folder / "out", wide, first_row=5)[0]
    lens = in_bins(folder / "lens", wide, first_row=1)[0]
    lens, random = rows_of(lens, lens["w"] > 0), rows_of(randoms, randoms["dec"] > -0.9)
    for statistic, pair in enumerate([(source, source)] * 2 + [(lens, source), (random, random)]):
        apart = 60 * cdist(*(np.column_stack([each["ra"], each["dec"]]) for each in pair))
        weight = np.outer(*(each.get("w", np.ones(len(each["ra"]))) for each in pair))
        weight *= (apart > 0) | (pair[0] is not pair[1])
        share = np.histogram(apart, EDGES, weights=weight)[0] / weight.sum()
        expected = share * 4 * 3600 / (np.pi * np.diff(EDGES**2))
        assert_allclose(layout.pairs_kept[layout.statistic == statistic][:2], expected, rtol=1e-3)


def test_shapes_come_from_another_table_by_id(runs, tmp_path):
    folder, wide, _ = runs
    shuffled = rows_of(wide, np.random.default_rng(1).permutation(np.arange(2, ROWS)))
    write(tmp_path / "shapes.parquet", shuffled | {"key": shuffled["id"].astype(str)})
    np.save(tmp_path / "response.npy", [[0.5]])
    table = {"table": tmp_path / "response.npy", "snr": "r", "size_ratio": "r"}
    catalog = {"path": tmp_path / "shapes.parquet", "id": "key"}
    other = measured(folder, sources=SOURCES | {"catalog": catalog, "response": table})
    plain = measured(folder, sources=SOURCES | {"response": None})
    assert_allclose(other.data.values, 4 * plain.data.values)
    assert other.summary["sources"]["rows"]["dropped"]["id_not_found"] == 2


@pytest.mark.parametrize("own_weights", [False, True])
def test_a_cut_on_shape_has_a_selection_response(runs, tmp_path, own_weights):
    """One copy is matched by row, and the others, which are reversed, by ID."""
    folder, wide, _ = runs
    step, means = 0.05, {}
    for name, (shape, sign) in COPIES.items():
        copy = wide | {"cut": wide["cut"] + sign * step}
        copy["w"] = wide["w"] * (1 + sign * step * (wide[shape] > 0))
        order = slice(None) if name == "plus_1" else slice(None, None, -1)
        write(tmp_path / f"{name}.parquet", rows_of(copy, order))
        settings = {"response": None} | ({"id": None} if name == "plus_1" else {})
        path = tmp_path / f"{name}.parquet"
        phenoz.assign(folder / "out", path, output=tmp_path / name, settings=settings)
        assigned = assignments(tmp_path / name)
        rows, weight = np.arange(ROWS)[order][assigned["row"]], (copy if own_weights else wide)["w"]
        members = [rows[(rows >= 6) & (assigned["bin"] == n)] for n in (1, 2)]
        means[name] = np.array([np.average(wide[shape][m], weights=weight[m]) for m in members])
    expected = np.array([means[f"plus_{n}"] - means[f"minus_{n}"] for n in (1, 2)]).T / (2 * step)
    sheared = {name: {"path": tmp_path / name} for name in COPIES}
    sheared |= {"step": step, "own_weights": own_weights}
    result, plain = (measured(folder, sources=SOURCES | s) for s in ({"sheared": sheared}, {}))
    bins = result.summary["sources"]["bins"]
    assert_allclose([entry["selection_response"] for entry in bins], expected)
    own = bins[0]["shear_response"]
    assert expected[0].mean() < 0
    assert_allclose(
        result.data.values[:2],
        plain.data.values[:2] * (own / (own + expected[0].mean())) ** 2,
        1e-4,
    )


def with_gold(folder, copy, gold):
    """Copy a folder of assignments, giving each row of the catalogue its `gold` weight."""
    shutil.copytree(folder, copy)
    for part in (copy / "assignments").glob("*.parquet"):
        table = pq.read_table(part).to_pydict()
        table["gold"] = gold[table["row"]]
        write(part, table | {"weight": table["weight"] * table["gold"]})
    return {"path": copy}


def test_gold_weighs_the_shears_responses_and_densities(runs, tmp_path):
    folder, wide, _ = runs
    gold = np.random.default_rng(1).integers(0, 5, ROWS) / 4
    sources = {"run": with_gold(folder / "out", tmp_path / "out", gold), "subtract_mean": False}
    lenses = LENSES | {"run": with_gold(folder / "lens", tmp_path / "lens", gold)}
    result = measured(folder, sources=sources, lenses=lenses, area_deg2=4, bin_slop=0)
    wide = wide | {"w": wide["w"] * gold}
    bins = in_bins(folder / "out", wide, first_row=5)
    response = [b["w"] @ b["r"] / b["w"].sum() for b in bins]
    assert_allclose([entry["response"] for entry in result.summary["sources"]["bins"]], response)
    for density, members in (
        (result.survey.source_density, bins),
        (result.survey.lens_density, in_bins(folder / "lens", wide, first_row=1)),
    ):
        assert_allclose(density, [b["w"].sum() ** 2 / (b["w"] @ b["w"]) / 14400 for b in members])
    # On so small a patch the sky is flat, and xi+ is the weighted mean product of the shears.
    first = bins[0]
    place, shear = first["ra"] + 1j * first["dec"], (first["e1"] + 1j * first["e2"]) / response[0]
    arcmin = 60 * np.abs(place[:, None] - place)
    pair = np.outer(first["w"], first["w"]) * ((arcmin >= EDGES[0]) & (arcmin < EDGES[1]))
    xi_plus = (shear @ pair @ shear.conj()).real / pair.sum()
    assert result.data.values[0] == pytest.approx(xi_plus, rel=0.02)


@pytest.mark.parametrize("own_weights", [False, True])
def test_a_gold_weight_that_follows_the_shear_has_a_selection_response(runs, tmp_path, own_weights):
    """Weights of w (1 ± s e) / 2 give a response that is the weighted variance of e."""
    folder, wide, _ = runs
    step, sheared = 0.01, {}
    settings = {"response": None}
    phenoz.assign(folder / "out", folder / "wide.parquet", output=tmp_path / "a", settings=settings)
    for name, (shape, sign) in COPIES.items():
        gold = (1 + sign * step * np.nan_to_num(wide[shape]).clip(-5, 5)) / 2
        sheared[name] = with_gold(tmp_path / "a", tmp_path / name, gold)
    sheared |= {"step": step, "own_weights": own_weights}
    found = measured(folder, sources=SOURCES | {"sheared": sheared}).summary["sources"]["bins"]
    expected = [
        [np.cov(b[shape], aweights=b["w"], ddof=0) for shape in ("e1", "e2")]
        for b in in_bins(folder / "out", wide, first_row=5)
    ]
    assert_allclose([entry["selection_response"] for entry in found], expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({}, "give sources, lenses or both"),
        ({"sources": {"run": "out"}}, r"sources.run: write \{path: out\}"),
        ({"sources": {"run": {"path": "."}}}, r"sources.run.path: .* not a finished run"),
        ({"sources": {"run": {"path": "lens"}}}, "sources.shapes: the run has no wide.shapes"),
        ({"sources": SOURCES | {"position": ["ra", "decl"]}}, r'position\[1\]: .* mean "dec"'),
        ({"sources": SOURCES | {"position": ["ra", "dec + 200"]}}, "declinations are beyond 90"),
        ({"sources": SOURCES | {"weight": "0 * w"}}, "no galaxy is left in bin 1; .* zero_weight"),
        ({"sources": SOURCES | {"response": "-r"}}, "response of bin 1 is not positive"),
        (
            {"sources": SOURCES | {"sheared": {name: {"path": name} for name in COPIES}}},
            "sheared.plus_1.path: .* no readable assigned.json",
        ),
        ({"lenses": LENSES | {"position": ["ra + 90", "dec"]}}, "wtheta of bins 1 and 1 has no"),
        ({"sources": SOURCES, "angles": {"max_arcmin": 2}}, "must be below max_arcmin"),
    ],
)
def test_refusals(runs, content, message):
    with pytest.raises(InputError, match=message):
        measured(runs[0], **content)


def test_a_changed_catalogue_and_lost_assignments_are_refused(runs, tmp_path):
    folder, wide, _ = runs
    summary = deepcopy(phenoz.Results.open(folder / "out").summary)
    (tmp_path / "nz.fits").write_bytes((folder / "out/nz.fits").read_bytes())
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    with pytest.raises(InputError, match="assignments holds 0 rows"):
        measured(tmp_path, sources={"run": {"path": "."}})
    write(tmp_path / "wide.parquet", rows_of(wide, slice(None, None, -1)))
    summary["config"]["wide"]["path"] = str(tmp_path / "wide.parquet")
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    with pytest.raises(InputError, match="edited or replaced since the run"):
        measured(tmp_path, sources={"run": {"path": "."}})


def test_a_run_from_memory_is_measured_through_a_table_of_shapes(runs, tmp_path):
    folder, wide, _ = runs
    config = deepcopy(phenoz.Results.open(folder / "out").summary["config"])
    del config["wide"]["path"]
    config["wide"]["table"] = wide
    phenoz.run(config | {"output": tmp_path / "out"})
    with pytest.raises(InputError, match=r"in memory.*under measure\.sources\.catalog") as refusal:
        measured(tmp_path, sources=SOURCES)
    assert refusal.value.key == "measure.sources.run.path"
    catalog = {"path": folder / "wide.parquet", "id": "id"}
    through = measured(tmp_path, sources=SOURCES | {"catalog": catalog})
    assert_allclose(through.data.values, measured(folder, sources=SOURCES).data.values)


def test_a_copy_of_the_catalogue_is_still_the_run_s(runs, tmp_path, monkeypatch):
    (first := tmp_path / "first").mkdir()
    shutil.copyfile(runs[0] / "wide.parquet", first / "wide.parquet")
    config = phenoz.Results.open(runs[0] / "out").config
    config["wide"]["path"] = "wide.parquet"
    with monkeypatch.context() as within:
        within.chdir(first)
        phenoz.run(config)
    copy = shutil.copytree(first, tmp_path / "copy", copy_function=shutil.copyfile)
    shutil.rmtree(first)
    values = [measured(folder, sources=SOURCES).data.values for folder in (copy, runs[0])]
    assert_allclose(*values)


def test_a_changed_response_table_is_refused(runs, tmp_path):
    folder, _, _ = runs
    np.save(tmp_path / "response.npy", [[0.5]])
    config = deepcopy(phenoz.Results.open(folder / "out").summary["config"])
    config["wide"]["response"] = {"table": tmp_path / "response.npy", "snr": "r", "size_ratio": "r"}
    phenoz.run(config | {"output": tmp_path / "out"})
    by_id = SOURCES | {"catalog": {"path": folder / "wide.parquet", "id": "id"}}
    for sources in (SOURCES, by_id):
        assert measured(tmp_path, sources=sources).summary["sources"]["bins"][0]["response"] == 0.5
    np.save(tmp_path / "response.npy", [[0.25]])
    with pytest.raises(InputError, match="or its response table has been edited"):
        measured(tmp_path, sources=SOURCES)
    with pytest.raises(InputError, match=r"sources\.response: the run's response table may have"):
        measured(tmp_path, sources=by_id)


def test_the_command_writes_the_measurement_with_its_covariance(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(runs[0])
    sections = {"angles": ANGLES, "sources": SOURCES}
    config = {"task": "measure", "model": "des-y3-shear", "measure": sections, "output": tmp_path}
    phenoz.cosmo(config | {"covariance": {"terms": ["gaussian"]}})
    written, direct = read_twopoint(tmp_path / "measured.fits"), measured(runs[0], sources=SOURCES)
    assert_allclose(written.values, direct.data.values, atol=1e-12)
    assert written.from_phenoz
    # Shape noise is nearly all of it: 2 sigma^4 over the pairs within the first bin.
    density, noise = direct.survey.source_density[0], direct.survey.shape_noise[0]
    pairs = density**2 * 4 * 3600 * np.pi * (20**2 - 10**2) / 2
    # The square, of side 120, keeps 1 - (4 t - t^2) / pi of the pairs that are t sides apart.
    t = written.layout.angle[0] / 120
    pairs *= 1 - (4 * t - t**2) / np.pi
    assert_allclose(written.layout.pairs_kept, direct.data.layout.pairs_kept)
    assert written.covariance[0, 0] == pytest.approx(2 * noise**4 / pairs, rel=0.05)
