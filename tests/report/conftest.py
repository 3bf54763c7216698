import numpy as np
import pytest
from surveys import Survey

import phenoz

#: Markup for a browser, and bad mathematics for Matplotlib. It has no slash, so can name a folder.
MARKUP = r"<img src=x onerror=window.ran=1>$\x$&amp;"
SCRIPT = "<script>window.ran=1</script>"


@pytest.fixture(scope="session")
def names():
    """What a user has called each thing."""
    things = ("band", "column", "field", "catalogue", "region", "folder")
    return {thing: f"{thing}{MARKUP}" for thing in things} | {"catalogue": f"_星{SCRIPT}{MARKUP}"}


@pytest.fixture(scope="session")
def marked_run(tmp_path_factory, names):
    """A run with its report, in which every name holds markup."""
    folder = tmp_path_factory.mktemp("report") / names["folder"]
    folder.mkdir()
    survey, rng = Survey(n_wide=3000, n_deep=1500), np.random.default_rng(1)
    survey.wide[names["column"]] = rng.choice([names["region"], "south"], 3000)
    survey.deep |= {"field": np.full(1500, names["field"])}
    survey.deep |= {"ra": rng.uniform(10, 11, 1500), "dec": rng.uniform(0, 1, 1500)}
    deep = {
        "bands": [names["band"], *"grizJ"],
        **{key: [f"{key}_{band}" for band in "ugrizJ"] for key in ("flux", "flux_err")},
        "redshift": [{"name": names["catalogue"], "redshift": "z", "kind": "spectroscopic"}],
        "field": "field",
        "position": ["ra", "dec"],
        "area_deg2": {names["field"]: 1.0},
    }
    wide = {"regions": [names["column"]]}
    config = survey.write(folder, deep=deep, wide=wide, tomography={"count": 2}, report=True)
    return phenoz.run(config)
