"""The report's section on the errors."""

from collections.abc import Mapping, Sequence
from typing import Any

from phenoz.report.error_figures import bias_figure, budget_figure, source_name
from phenoz.report.page import Block, Picture, Section, Table
from phenoz.uncertainty.redshift_bias import BiasMap

METHODS = {"response": "the estimate's response to each galaxy", "3sdir": "3sDir as published"}


def error_section(
    summary: Mapping[str, Any], bias_maps: Sequence[tuple[str, BiasMap]], magnitude_name: str
) -> Section | None:
    """Show the budget beside the surveys' requirements, and the photo-z catalogues' bias maps."""
    if "uncertainty" not in summary:
        return None
    content, bins = summary["uncertainty"], summary["bins"]
    points = f" at {content['points']} points of zero points and biases" * (content["points"] > 1)
    blocks: list[Block] = [
        f"From {content['realizations']:,} draws{points}. Shot noise and sample variance come from "
        f"{METHODS[content['method']]}.",
        Picture.of(budget_figure(content["budget"]), "What each source adds to the variance."),
    ]
    header = ["source", *(f"bin {number + 1}" for number in range(len(bins)))]
    for key, name in {"mean_z": "mean z", "sigma68": "σ68"}.items():
        rows = {source_name(source): e for source, e in content["budget"][key].items() if any(e)}
        final = rows["total"] = [entry[f"{key}_err"] for entry in bins]
        if "clustering" in summary:
            rows["total"] = summary["clustering"]["photometric"][f"{key}_err"]
            rows["after clustering"] = final
        caption = f"The error on {name}. Sources add in squares; a negative cross-term subtracts."
        blocks.append(Table(caption, header, _lines(rows)))
        if key == "mean_z":
            needed = {"this run": final} | content["requirements"]
            blocks.append(
                Table("The error on mean z that surveys allow.", ["", *header[1:]], _lines(needed))
            )
    if bias_maps:
        caption = "Photo-z less spectroscopic z. Cells with under 10 spectra copy the nearest."
        blocks.append(Picture.of(bias_figure(bias_maps, magnitude_name), caption))
    return Section("Errors", blocks)


def _lines(rows: Mapping[str, Sequence[float]]) -> list[list[str]]:
    return [[label, *(f"{value:.4f}" for value in values)] for label, values in rows.items()]
