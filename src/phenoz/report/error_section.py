"""The report's section on the errors."""

from collections.abc import Mapping
from typing import Any

from phenoz.report.error_figures import budget_figure, source_name
from phenoz.report.page import Block, Section, Table
from phenoz.report.picture import Picture
from phenoz.report.tables import bin_headings, error_rows

METHODS = {"response": "the estimate's response to each galaxy", "3sdir": "3sDir as published"}


def error_section(summary: Mapping[str, Any]) -> Section | None:
    """Show the error budget beside the surveys' requirements."""
    if "uncertainty" not in summary:
        return None
    content, bins = summary["uncertainty"], summary["bins"]
    points = f" at {content['points']} points of zero points and biases" * (content["points"] > 1)
    blocks: list[Block] = [
        f"From {content['realizations']:,} draws{points}. Shot noise and sample variance come from "
        f"{METHODS[content['method']]}.",
        Picture.of(
            budget_figure(content["budget"]),
            "error_budget",
            "What each source adds to the variance"
            + " before clustering" * ("clustering" in summary)
            + ".",
        ),
    ]
    header = ["source", *bin_headings(summary)]
    for key, name in {"mean_z": "mean z", "sigma68": "σ68"}.items():
        rows = {source_name(source): e for source, e in content["budget"][key].items() if any(e)}
        final = rows["total"] = [entry[f"{key}_err"] for entry in bins]
        if "clustering" in summary:
            rows["total"] = summary["clustering"]["photometric"][f"{key}_err"]
            rows["after clustering"] = final
        caption = f"The error on {name}. Sources add in squares; a negative cross-term subtracts."
        blocks.append(Table(caption, header, error_rows(rows)))
        if key == "mean_z":
            needed = {"this run": final} | content["requirements"]
            blocks.append(
                Table(
                    "The error on mean z that surveys allow.", ["", *header[1:]], error_rows(needed)
                )
            )
    return Section("Errors", blocks)
