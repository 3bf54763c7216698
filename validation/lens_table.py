"""Table 1 of Giannini et al. (2025), on the DES Y6 lens mock."""

import numpy as np
from harness import LENS, bin_names, table, written

from phenoz.mock import PRESETS, Effects, Universe

#: Values and errors, from SOMPZ and then from SOMPZ + WZ.
PAPER = {
    "Mean z": [
        [(0.3079, 0.4343, 0.6270, 0.7771, 0.8992, 0.9970), (78, 106, 93, 76, 81, 152)],
        [(0.3059, 0.4352, 0.6235, 0.7777, 0.9027, 1.0112), (63, 77, 73, 65, 62, 131)],
    ],
    "σ68": [
        [(0.0769, 0.0947, 0.0637, 0.0756, 0.0653, 0.0970), (49, 59, 49, 39, 50, 99)],
        [(0.0793, 0.0916, 0.0605, 0.0692, 0.0604, 0.0889), (27, 40, 21, 21, 28, 88)],
    ],
}
PAPER_UNIT = 1e-4


def with_errors(values, errors):
    return [f"{value:.4f} ± {error:.4f}" for value, error in zip(values, errors, strict=True)]


def main():
    with written(Universe(PRESETS[LENS], 1, Effects())) as survey:
        estimate, final = survey.estimate(), survey.run()
        truth = survey.truth(estimate)
    values = np.array([[nz.mean, nz.sigma68] for nz in (estimate.nz, final.nz, truth)])
    errors = np.array([final.photometric_ensemble.summary_err, final.ensemble.summary_err])
    rows = []
    for summary, (name, paper) in enumerate(PAPER.items()):
        for stage, label in enumerate(("SOMPZ", "SOMPZ + WZ")):
            published = with_errors(paper[stage][0], np.multiply(paper[stage][1], PAPER_UNIT))
            own = with_errors(values[stage, summary], errors[stage, summary])
            rows += [[name, f"{label}, paper", *published], ["", f"{label}, mock", *own]]
        ratios = np.divide(paper[1][1], paper[0][1]), errors[1, summary] / errors[0, summary]
        rows.append(["", "truth of the mock", *(f"{value:.4f}" for value in values[2, summary])])
        shrunk = (f"{ours:.2f} ({theirs:.2f})" for theirs, ours in zip(*ratios, strict=True))
        rows.append(["", "error after / before (paper)", *shrunk])
    passed = np.all(errors[1] < errors[0]) and np.all(abs(values[1] - values[2]) < 3 * errors[1])
    return bool(passed), [table(["", "", *bin_names(6)], rows)]
