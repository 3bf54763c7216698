"""Chains on the real DES Y3 shear vector, beside Campos et al. (2024), Section 6.1."""

import tempfile

from harness import DATA, in_parallel, table

import phenoz

CHAINS = {
    "DES Y3 n(z)": {},
    "The same, sampling all 19 parameters": {"sampler": {"marginalise": False}},
    "SOMF n(z)": {"sources": DATA / "des_y3_nz/somf_riz_pileup3.fits"},
}
PAPER = [
    ["Campos et al., Y3 map", "0.761 +0.037 −0.027", "0.298 +0.046 −0.061"],
    ["Campos et al., SOMF", "0.756 +0.035 −0.030", "0.301 +0.041 −0.066"],
]


def chain(changes):
    data = {"data": DATA / "cosmology/des_y3_shear_fiducial.fits", "model": "des-y3-shear"}
    with tempfile.TemporaryDirectory() as folder:
        return phenoz.cosmo(data | {"output": folder, "task": "chain", "report": False} | changes)


def main():
    summaries = in_parallel(chain, CHAINS.values())
    rows = [
        [
            name,
            *("{mean:.3f} ± {std:.3f}".format(**s["parameters"][key]) for key in ("s8", "omega_m")),
        ]
        + [
            f"{s['chi2']:.1f}",
            f"{s['log_evidence']:.2f}",
            f"{s['emulator']['error']:.3f}",
            f"{s['calls']:,}",
        ]
        for name, s in zip(CHAINS, summaries, strict=True)
    ]
    first, sampled, somf = (summary["parameters"]["s8"] for summary in summaries)
    passed = abs(first["mean"] - 0.761) < 0.02 and 0.025 < first["std"] < 0.04
    passed &= abs(sampled["mean"] - first["mean"]) < first["std"] / 5
    header = ["", "S8", "Ωm", "Best χ²", "ln evidence", "Emulator's D", "Calls"]
    shift = f"The SOMF n(z) moves S8 by {somf['mean'] - first['mean']:+.4f}; the paper has −0.005."
    return passed, [table(header, rows + PAPER), shift]
