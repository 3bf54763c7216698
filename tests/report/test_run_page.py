import re

from surveys import Survey

import phenoz


def test_report_is_self_contained_and_users_names_stay_text(tmp_path):
    name = r"<script>$\x$"
    survey = Survey()
    deep = {"bands": [name, *"grizJ"]}
    deep |= {key: [f"{key}_{band}" for band in "ugrizJ"] for key in ("flux", "flux_err")}
    results = phenoz.run(survey.write(tmp_path, deep=deep))
    page = (results.folder / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(#|[a-z]+:)', page)) == {"#", "data:"}
    assert all(f"{entry['mean_z']:.4f}" in page for entry in results.summary["bins"])
