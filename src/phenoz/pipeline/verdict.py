"""A run's verdict: whether its n(z) can be used, and what that rests on which no input can show."""

from collections.abc import Iterator, Sequence
from math import isinf

from phenoz.calibration.failed_redshifts import DESERT
from phenoz.config.samples import DeepConfig, InjectionConfig
from phenoz.config.schema import Config
from phenoz.results.summary import CheckSummary, VerdictSummary
from phenoz.results.verdict import failed_nz_checks


def judge(config: Config, checks: Sequence[CheckSummary]) -> VerdictSummary:
    """Return the verdict on a run: usable unless one of its `checks` of the n(z) itself failed."""
    return {"usable": not failed_nz_checks(checks), "assumes": list(_assumptions(config))}


def _assumptions(config: Config) -> Iterator[str]:
    """Yield a sentence for each assumption that this run makes."""
    yield from _redshifts(config)
    if any(catalog.kind == "photometric" for catalog in config.calibrators.catalogs):
        yield "Photometric redshifts are as good for galaxies without spectra as for those with."
    if config.uncertainty.realizations:
        yield from _sample_variance(config.calibrators)
    if column := config.tomography.column:
        yield (
            f"The bins' labels, in {column}, are not from a photo-z that was trained on the "
            "calibration galaxies."
        )
        if not isinstance(config.injections, InjectionConfig):
            yield f"{column} was made in the same way, from as deep photometry, in both catalogues."
    if config.spectra:
        yield "The spectra were detected, measured and selected as the wide galaxies are."
        if (config.wide.weight or config.wide.response) and not (
            config.spectra.weight or config.spectra.response
        ):
            yield (
                "The spectra lack weights, so the wide sample's must not depend on redshift among "
                "galaxies that look alike."
            )
    elif isinstance(config.injections, InjectionConfig):
        yield "The injections are detected, measured and selected as real galaxies are."
    else:
        yield "Wide fluxes are deep fluxes plus normal noise, as the synthesized injections' are."
    if config.blending:
        yield "The image simulations are blended, measured, selected and binned as the survey is."
    else:
        yield "Blending does not mix the light of galaxies at different redshifts."
    if config.clustering:
        yield "A bin's galaxy bias varies with redshift no more than clustering.systematics allows."


def _redshifts(config: Config) -> Iterator[str]:
    deep, trusted = config.calibrators, config.calibration.recipe.trust_redshifts
    catalogs = [*deep.catalogs, deep] if deep.redshift_pdf else deep.catalogs
    if trusted or any(each.complete for each in catalogs):
        yield "Among galaxies that look alike, near and far ones got redshifts equally often."
    if not (trusted or all(each.complete for each in catalogs)):
        yield (
            "Galaxies whose redshifts failed are like those that succeeded. The run corrects this "
            "only for failures that you mark with the key 'targeted'. Otherwise it can only widen "
            f"the errors, if visibly too few redshifts lie past z = {DESERT}."
        )
    if not trusted and any(each.wrong_fraction is not None for each in catalogs):
        yield "The share of wrong redshifts is as wrong_fraction states."


def _sample_variance(deep: DeepConfig) -> Iterator[str]:
    unbounded = [name for name, area in deep.areas.items() if isinf(area)]
    galaxies = "spectra" if deep.key == "spectra" else "deep galaxies"
    if unbounded:
        whose = f" of {', '.join(unbounded)}" if deep.field else ""
        yield (
            f"The {galaxies}{whose} have no sample variance (area_deg2: .inf): they are spread "
            "over the wide sample's own sky."
        )
    if len(unbounded) < len(deep.areas):
        yield f"The {galaxies} cluster with a linear bias of {deep.galaxy_bias:g}."
