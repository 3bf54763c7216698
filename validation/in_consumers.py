"""The part of `consumer_exports` that runs in the other programs' Python, which has no phenoz.

``python in_consumers.py FUNCTION ARGUMENT...`` saves what the function returns as ``found.npz``.
The file is also a CosmoSIS module, whose power laws stand for a theory.
"""

import os
import sys
import types

import numpy as np
from scipy.stats import norm, qmc

#: Quasi-random points leave a mean uncertain by far less than the 0.05 errors that are allowed.
SAMPLES = 2048
SECTIONS = ("shear_xi_plus", "shear_xi_minus", "galaxy_shear_xi", "galaxy_xi", "shear_cl")
MOST_BINS = 6


def power_law(section, first, second, scale):
    """Return a value that tells sections, bins from 0 and arcminutes or multipoles apart."""
    return (1 + section + 0.1 * first + 0.013 * second) / scale


def execute(block):
    for index, section in enumerate(SECTIONS):
        scale = np.geomspace(1, 3000, 30)
        name, values = ("ell", scale) if "cl" in section else ("theta", np.radians(scale / 60))
        keys = {name: values, "sep_name": name, "save_name": "", "nbin": MOST_BINS}
        keys |= {"is_auto": section != "galaxy_shear_xi", "bin_avg": False}
        for first, second in np.ndindex(MOST_BINS, MOST_BINS):
            pair = sorted((first, second)) if keys["is_auto"] else (first, second)
            keys[f"bin_{first + 1}_{second + 1}"] = power_law(index, *pair, scale)
        for key, value in keys.items():
            block[section, key] = value
    return 0


def uniform(count):
    return qmc.Sobol(count, seed=1).random(SAMPLES) if count else np.empty((1, 0))


def cosmosis(sample):
    """Run the pipeline of run.ini over its priors."""
    from cosmosis import LikelihoodPipeline

    pipeline, section, density = LikelihoodPipeline("run.ini"), f"nz_{sample}", []
    for point in uniform(pipeline.nvaried):
        block = pipeline.run_parameters(pipeline.denormalize_vector_from_prior(point))
        density.append([block[section, f"bin_{n + 1}"] for n in range(block[section, "nbin"])])
    chi2 = block.get_double("data_vector", "2pt_chi2", 0.0)
    return {"z": block[section, "z"], "density": density, "chi2": chi2}


def firecrown(sample, path, kind):
    """Give Firecrown's systematics draws of a prior in a sacc file, as the manual's recipe does."""
    import sacc
    from firecrown.likelihood import number_counts, weak_lensing
    from firecrown.updatable import ParamsMap

    content = sacc.Sacc.load_fits(path)
    prior = content.tracer_uncertainties[f"{sample}_{kind}"]
    values = prior.mean + norm.ppf(uniform(len(prior.mean))) @ prior.linear_transformation.T
    values = values.reshape(SAMPLES, len(prior.tracer_names), -1)
    moving = weak_lensing.PhotoZShift if kind == "shift" else weak_lensing.PhotoZShiftandStretch
    galaxies = weak_lensing.WeakLensing if sample == "source" else number_counts.NumberCounts
    density = []
    for index, name in enumerate(prior.tracer_names):
        source, systematic = galaxies(sacc_tracer=name), moving(name)
        source.read(content)
        density.append([])
        for draw in values[:, index].tolist():
            keys = (f"{name}_delta_z", f"{name}_sigma_z")
            systematic.update(ParamsMap(dict(zip(keys, draw, strict=False))))
            density[-1].append(systematic.apply(None, source.tracer_args).dndz)
            systematic.reset()
    return {"z": source.tracer_args.z, "density": np.swapaxes(density, 0, 1)}


def txpipe(sample):
    """Read the stack with TXPipe's class of file. Its stages need much more, and are left out."""
    sys.modules["txpipe"] = types.ModuleType("txpipe")
    sys.modules["txpipe"].__path__ = [os.environ["TXPIPE_DIR"] + "/txpipe"]
    from txpipe.data_types import QPNOfZFile

    with QPNOfZFile("out/nz.txpipe.hdf5", "r") as file:
        curves = [file.get_bin_n_of_z(index) for index in range(file.get_nbin())]
    return {"z": curves[0][0], "density": [[density for _, density in curves]]}


if __name__ == "__main__":
    np.savez("found.npz", **globals()[sys.argv[1]](*sys.argv[2:]))
