"""Surveys made from real zCOSMOS galaxies."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

#: Noise added to griz, at zero point 30: ten-sigma limits near 23.7, 23.5, 23 and 22.3.
ADDED_NOISE = {"g": 33, "r": 40, "i": 63, "z": 120}
ZCOSMOS_SETTINGS = {"deep": {"bands": list("ugrizjk")}}


@dataclass
class SplitSurvey:
    """The columns of the three catalogues, to change before they are written."""

    wide: dict
    deep: dict
    injections: dict

    def write(self, folder, **changes):
        """Write the files, and return their configuration with `changes` merged in."""
        fluxes = {"flux": "flux_{band}", "flux_err": "flux_err_{band}"}
        config = {
            "output": folder / "out",
            "report": False,
            "wide": {"bands": list(ADDED_NOISE), **fluxes},
            "deep": {"id": "id", "redshift": "z", "area_deg2": np.inf, **fluxes},
            "injections": {"deep_id": "deep_id"},
            "uncertainty": {"realizations": 300, "points": 10, "retrained_maps": 1},
            "modes": False,
        }
        for name, columns in vars(self).items():
            config[name]["path"] = folder / f"{name}.parquet"
            pq.write_table(pa.table(columns), config[name]["path"])
        for key, value in changes.items():
            config[key] = config.get(key, {}) | value if isinstance(value, dict) else value
        return config


def zcosmos(data_dir, seed, repeats=5):
    """Half of the galaxies as the deep field in ugrizjk, and half as a noisier griz survey."""
    table = pyarrow.csv.read_csv(data_dir / "zcosmos/zcosmost_bright20k.csv")
    z = table["zpec"].to_numpy()
    mag, err = (
        np.column_stack([table[f"{prefix}{band}_photzi25"].to_numpy() for band in "ugrizjk"])
        for prefix in ("", "e")
    )
    good = np.all((mag > 0) & (mag < 40) & (err > 0), axis=1) & (z > 0.002) & (z < 9)
    z, flux = z[good], 10 ** (0.4 * (30 - mag[good]))
    flux_err = flux * err[good] * 0.4 * np.log(10)
    rng = np.random.default_rng(seed)
    deep, wide = np.array_split(rng.permutation(len(z)), 2)

    def observe(rows, added):
        columns = {}
        for band, noise in added.items():
            index = "ugrizjk".index(band)
            columns[f"flux_{band}"] = rng.normal(flux[rows, index], noise)
            columns[f"flux_err_{band}"] = np.hypot(flux_err[rows, index], noise)
        return columns

    injected = np.repeat(deep, repeats)
    return SplitSurvey(
        wide={"z_true": z[wide], **observe(wide, ADDED_NOISE)},
        deep={"id": deep, "z": z[deep], **observe(deep, dict.fromkeys("ugrizjk", 0))},
        injections={"deep_id": injected, **observe(injected, ADDED_NOISE)},
    )
