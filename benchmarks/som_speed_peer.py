"""Time the other codes on the jobs that som_speed.py wrote. Runs in their own environment.

Usage: som_speed_peer.py JOB.npz RESULT.npz
"""

import os
import sys
import time
from multiprocessing import Pool

import numpy as np
from minisom import MiniSom
from rail.estimation.algos.som import AsinhMetric, NoiseSOM, hFunc

WARM_UP_ROWS = 3


def rail_assign(job, shape):
    som = NoiseSOM(AsinhMetric(0.4, 0.03), None, None, None, shape=shape, initialize=job["weights"])
    flux, flux_err = (job[name][: job["peer_rows"]] for name in ("flux", "flux_err"))
    som.classify(flux[:WARM_UP_ROWS], flux_err[:WARM_UP_ROWS])
    start = time.process_time()
    cells = som.classify(flux, flux_err)[0]
    return (time.process_time() - start) / len(flux), cells


def rail_train(job, shape):
    """Train with a pool of one, without which this code is slower, and count the child's time."""
    flux, flux_err = (job[name][: job["peer_rows"]] for name in ("flux", "flux_err"))
    schedule = hFunc(len(flux), sigma=(30, 1))
    rail_assign({**job, "peer_rows": WARM_UP_ROWS}, shape)
    with Pool(1) as pool:
        start = sum(os.times()[:4])
        metric = AsinhMetric(0.4, 0.03)
        NoiseSOM(metric, flux, flux_err, schedule, shape=shape, minError=0.02, pool=(pool, 1))
        pool.close()
        pool.join()
    return (sum(os.times()[:4]) - start) / len(flux), np.zeros(0)


def minisom(job, shape):
    """Euclidean distance in asinh flux, with no errors and no scale."""
    features = np.arcsinh(job["flux"][: job["peer_rows"]])
    som = MiniSom(*shape, features.shape[1], sigma=8, random_seed=0)
    start = time.process_time()
    if job["trains"]:
        som.train(features, len(features))
    else:
        for galaxy in features:
            som.winner(galaxy)
    return (time.process_time() - start) / len(features)


def main():
    job = dict(np.load(sys.argv[1]))
    shape = tuple(job["shape"].tolist())
    seconds, cells = (rail_train if job["trains"] else rail_assign)(job, shape)
    np.savez(sys.argv[2], rail=seconds, cells=cells, minisom=minisom(job, shape))


if __name__ == "__main__":
    main()
