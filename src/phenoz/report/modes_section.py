"""The report's section on the modes, and on shifts and stretches."""

from collections.abc import Mapping
from typing import Any

from phenoz.modes import Modes
from phenoz.nz import Ensemble
from phenoz.report.modes_figures import discarded_figure, rebuilt_figure, shapes_figure
from phenoz.report.page import Block, Section, Table
from phenoz.report.picture import Picture
from phenoz.report.tables import bin_headings, error_rows


def modes_section(
    summary: Mapping[str, Any], modes: Modes | None, ensemble: Ensemble | None
) -> Section | None:
    """Show both compressed forms of the ensemble."""
    if "modes" not in summary or ensemble is None:
        return None
    content, priors = summary["modes"], _shift_stretch(summary["shift_stretch"])
    if modes is None:
        return Section("Modes", [f"There are no modes: {content['skipped']}.", priors])
    blocks: list[Block] = [
        f"The modes are for {content['analysis']}. The discarded χ² lies between a draw and the "
        f"same draw rebuilt from modes, on average over {content['held_out_draws']} draws that "
        "the modes were not learnt from.",
        _counts(content),
        _errors_kept(summary),
        Picture.of(
            discarded_figure(content),
            "modes_discarded_chi2",
            "What each number of modes leaves out.",
        ),
        Picture.of(
            rebuilt_figure(modes, ensemble.draws),
            "modes_rebuilt_nz",
            "Above: bands hold 68% and 95% of the rebuilt draws, and lines 95% of the original "
            "ones. Below: rebuilt less original, with lines at the edges of the 95% bands.",
        ),
        Picture.of(
            shapes_figure(modes),
            "modes_shapes",
            "Left: what an amplitude of 1 adds to each bin's n(z), for the leading modes. Right: "
            "the amplitudes of the draws, which are the prior, over a standard normal.",
        ),
    ]
    return Section("Modes", [*blocks, priors])


def _counts(content: Mapping[str, Any]) -> Table:
    rows = [
        [
            name,
            str(part["count"]),
            f"{part['linear_chi2']:.3g}",
            f"{part['true_chi2']:.3g} ± {part['chi2_err']:.2g}" if "true_chi2" in part else "",
        ]
        for name, part in (("kept", content), ("published recipe", content["published_recipe"]))
    ]
    return Table(
        "The published recipe takes the Fisher matrix alone, and counts by the linear χ². The "
        "true χ² needs the theory itself, and not only its Jacobian.",
        ["", "joint modes" if content["joint"] else "modes for each bin", "linear χ²", "true χ²"],
        rows,
    )


def _errors_kept(summary: Mapping[str, Any]) -> Table:
    rows = {
        "ensemble": [entry["mean_z_err"] for entry in summary["bins"]],
        "modes": summary["modes"]["mean_z_err"],
    }
    return Table(
        "The error on mean z. The modes drop what this analysis cannot see, so a more precise one "
        "needs its own.",
        ["", *bin_headings(summary)],
        error_rows(rows),
    )


def _shift_stretch(prior: Mapping[str, Any]) -> Table:
    columns = [prior[key] for key in ("shift", "shift_err", "stretch", "stretch_err")]
    rows = [
        [str(number), f"{shift:+.4f} ± {shift_err:.4f}", f"{stretch:.3f} ± {stretch_err:.3f}"]
        for number, (shift, shift_err, stretch, stretch_err) in enumerate(
            zip(*columns, strict=True), start=1
        )
    ]
    caption = "Priors on a shift and a stretch of each bin. summary.json has their covariance."
    return Table(caption, ["bin", "shift", "stretch"], rows)
