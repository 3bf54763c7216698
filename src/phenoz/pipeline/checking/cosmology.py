"""The faults of a `phenoz cosmo` configuration that show before any long work."""

from pathlib import Path

from phenoz.catalog.problems import Problems
from phenoz.errors import InputError, did_you_mean, require_extra
from phenoz.pipeline.checking.destination import check_output
from phenoz.pipeline.config.salvage import Salvage
from phenoz.pipeline.cosmo.config import CosmoConfig
from phenoz.pipeline.cosmo.measure import open_samples
from phenoz.pipeline.cosmo.run import EXTRA


def inspect_cosmology(found: Salvage[CosmoConfig], problems: Problems) -> None:
    """Add the faults of the sound part of a configuration."""
    files = _files(found.content)
    for key, path in files.items():
        with problems.collecting():
            _require(path, key)
    with problems.collecting():
        require_extra("cosmo", *EXTRA)
        from phenoz.pipeline.cosmo import tasks  # These need the extra.
        from phenoz.pipeline.cosmo.outputs import OUTPUTS

        if (config := found.config) is None:
            return
        with problems.collecting():
            if found.trusts("output"):
                check_output(Path(config.output), OUTPUTS, files.values(), needs="task")
        if config.measure is not None:
            open_samples(config.measure)
        if not found.problems and all(path.exists() for path in files.values()):
            tasks.plan(config)


def _files(content: dict[str, object]) -> dict[str, Path]:
    named = {
        key: content.get(key) for key in ("data", "sources", "lenses", "covariance", "joint_prior")
    }
    for key in ("source_nz", "lens_nz"):
        if isinstance(section := content.get(key), dict):
            named[f"{key}.truth"] = section.get("truth")
    return {key: Path(path) for key, path in named.items() if isinstance(path, str)}


def _require(path: Path, key: str) -> None:
    if not path.exists():
        hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
        raise InputError(f"{key}: {path} does not exist.{hint}")
