"""Refusing a run that asks for a GPU and has none, before any work is done."""

from functools import partial

from phenoz.pipeline.workers import Workers
from phenoz.som.kernels.devices import Device, uses_gpu


def check_device(device: Device, workers: Workers) -> None:
    """Ask the workers, since the process that leads a cluster needs no GPU of its own."""
    if device == "gpu":
        workers.run("Looking for a GPU", [partial(uses_gpu, device)] * workers.count)
