"""A toy survey whose colours follow redshift, with its truth, for whole runs."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import phenoz

DEEP_BANDS, WIDE_BANDS = "ugrizJ", "griz"
WAVELENGTH = dict(zip(DEEP_BANDS, [0.36, 0.48, 0.62, 0.76, 0.9, 1.25], strict=True))


def galaxies(rng, count):
    """Return redshifts, and true fluxes of a power law with a break at 0.4 micron."""
    z = rng.gamma(5, 0.14, count)
    level = rng.lognormal(6, 0.7, count) / (0.3 + z)
    slope = rng.normal(1, 0.2, count)
    flux = {
        band: level * wavelength**slope * (0.25 + 0.75 / (1 + ((1 + z) * 0.4 / wavelength) ** 12))
        for band, wavelength in WAVELENGTH.items()
    }
    return z, flux


def observe(rng, flux, bands, noise, rows=slice(None)):
    columns = {}
    for band in bands:
        true = flux[band][rows]
        columns[f"flux_{band}"] = true + noise * rng.standard_normal(len(true))
        columns[f"flux_err_{band}"] = np.full(len(true), float(noise))
    return columns


class Survey:
    """Columns of the three catalogues, to change before they are written."""

    def __init__(self, *, n_wide=6000, n_deep=3000, repeats=3, seed=0):
        rng = np.random.default_rng(seed)
        z, flux = galaxies(rng, n_wide)
        self.wide = {"z_true": z, "zp": z + rng.normal(0, 0.08, n_wide)}
        self.wide |= observe(rng, flux, WIDE_BANDS, 8)
        z, flux = galaxies(rng, n_deep)
        self.deep = {"id": 7 * np.arange(n_deep), "z": z, **observe(rng, flux, DEEP_BANDS, 1)}
        rows = np.repeat(np.arange(n_deep), repeats(z) if callable(repeats) else repeats)
        self.injections = {"deep_id": 7 * rows, "zp": z[rows] + rng.normal(0, 0.08, len(rows))}
        self.injections |= observe(rng, flux, WIDE_BANDS, 8, rows)

    def write(self, folder, **changes):
        """Write the files, and return their configuration with `changes` merged in."""
        for name in ("wide", "deep", "injections"):
            pq.write_table(pa.table(getattr(self, name)), folder / f"{name}.parquet")
        return configuration(folder, **changes)


def configuration(folder, **changes):
    fluxes = {"flux": "flux_{band}", "flux_err": "flux_err_{band}"}
    config = {
        "output": str(folder / "out"),
        "report": False,
        "wide": {"path": str(folder / "wide.parquet"), "bands": list(WIDE_BANDS), **fluxes},
        "deep": {"path": str(folder / "deep.parquet"), "bands": list(DEEP_BANDS), **fluxes}
        | {"id": "id", "redshift": "z", "area_deg2": np.inf},
        "injections": {"path": str(folder / "injections.parquet"), "deep_id": "deep_id"},
        "som": {"deep": {"shape": [10, 10]}, "wide": {"shape": [9, 11]}},
        "uncertainty": {"realizations": 300, "points": 10, "retrained_maps": 1},
        "modes": False,
    }
    for key, value in changes.items():
        merge = isinstance(value, dict) and isinstance(config.get(key), dict)
        config[key] = config[key] | value if merge else value
    return config


def rows_of(columns, which):
    return {name: values[which] for name, values in columns.items()}


def means(results):
    return np.array([entry["mean_z"] for entry in results.summary["bins"]])


def exit_status(folder):
    """Return the status that `phenoz run` owes the finished run in `folder`."""
    return 0 if phenoz.Results.open(folder).summary["verdict"]["usable"] else 3


def assignments(folder):
    table = pq.read_table(folder / "assignments")
    return {name: table[name].to_numpy() for name in table.column_names}
