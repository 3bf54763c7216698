"""``phenoz init``: from the user's files to a new configuration file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from phenoz.commands.init.deep_section import (
    AREA,
    deep_redshift,
    star_cut,
    write_redshifts,
    write_sky,
    write_targeted,
    zeros_are_unknown,
)
from phenoz.commands.init.photometry_columns import BandSet, find_photometry
from phenoz.commands.init.preview import Preview
from phenoz.commands.init.roles import (
    REDSHIFTS,
    ROLES,
    SPECTRA,
    InputFile,
    Roles,
    assign_roles,
)
from phenoz.commands.init.sections import (
    fewer_bands,
    find_link,
    find_overlap,
    has_scale,
    in_bands_of,
    is_as_shallow,
    shared_bands,
    weight_columns,
    write_bands,
    write_columns,
    write_counting,
    write_cuts,
    write_lacking,
    write_missing,
    write_place,
    write_tomography,
    write_weights,
    write_zero_point,
)
from phenoz.commands.init.yaml_page import YamlPage
from phenoz.config.loading import EDIT_ME
from phenoz.errors import InputError, Problems

HEADER = (
    "Drafted by `phenoz init` from the files' columns and a sample of their rows. The comments say "
    "what was guessed: read them. Paths start from this file. NaN, empty values, -99, -99.9, "
    "magnitude 99 and the like are understood without being named."
)
DEEP_AS_WIDE = (
    "The sample whose n(z) is wanted. With one catalogue, this is the deep file again in fewer "
    "bands, so the n(z) is that of its own galaxies. For a real wide sample, run "
    "`phenoz init WIDE_FILE DEEP_FILE`, or put its path, bands and columns here: the injections "
    "must then have that survey's photometry, or be `injections: synthesize`."
)


MAX_FILES = 16


@dataclass(frozen=True)
class Draft:
    """A drafted configuration.

    Attributes
    ----------
    path
        Its file.
    guesses
        A sentence for each guess on which the result depends.
    edits
        A sentence for each key that the user must fill in before a run.
    """

    path: Path
    guesses: list[str]
    edits: list[str]


def init(
    *files: str | PathLike[str],
    output: str | PathLike[str] = "config.yaml",
    groups: Sequence[str] = (),
    columns: Sequence[str] | None = None,
) -> Draft:
    """Draft a commented configuration from the catalogues' columns, as a new file.

    Parameters
    ----------
    files
        Up to three catalogues and any lists of redshifts, in any order: files, globs or folders.
        ``wide=``, ``spectra=``, ``deep=``, ``injections=`` or ``redshifts=`` before a name states
        its role. Of two catalogues in the same bands and at a like depth, one is the spectra.
    output
        The file to write, which must not exist.
    groups
        HDF5 groups or FITS extensions. A file is read from the first of them that it has.
    columns
        The names for a text table whose header is absent or wrong.

    Returns
    -------
    Draft
        The file, what was guessed, and what is left to fill in.

    Raises
    ------
    InputError
        If `output` exists, or a file cannot be read or has neither photometry nor redshifts.

    Notes
    -----
    It reads each file's columns, and up to 20,000 rows. DES's and RAIL's usual groups are found
    without `groups`. The draft is for sources, in four bins by galaxy, and a comment offers any
    photo-z or bin column that the files share.

    **One catalogue with redshifts** is drafted as a trial. It is the deep sample and, in up to four
    bands, the wide sample.

    **Of two catalogues**, the one with redshifts is taken for spectra if it has no more bands than
    the other, and its errors are over 2/3 of the other's. The draft then uses the bands that both
    have, and switches off any weight, response, cut or E(B-V) whose column the spectra lack.
    Otherwise it is the deep sample. Its own rows are the injections if it has photometry as noisy
    as the wide sample's, to 20%, and if not they are synthesized.

    **These keys are left as** ``EDIT_ME``:

    - `area_deg2`, if there are no positions from which a run could measure it;
    - `redshift`, if the only candidates are photo-z or hold one value, or if a plain ``z``
      disagrees with the file's column of spectra;
    - `depth` or `mag_limit`, if magnitudes have no errors, or KiDS's non-detections no limits;
    - `zero_point`, if only some of the catalogues have known units;
    - `kind`, if no name says whether a list of redshifts is spectroscopic;
    - `deep_id`, if no column matches the deep IDs;
    - `times_injected`, if the injections seem to be detections only;
    - `bands`, if a vector column must be matched to another file's bands.

    **Known surveys.** Their photometry is preferred to any other in the file, in the order below.
    Their zero point is written where the file declares no unit, and their cut on secure spectra if
    any row fails it. To add a survey, edit ``conventions.yaml`` in ``phenoz/commands/init``.

    - DES: ``BDF_FLUX_DERED_CALIB_G``, ``pgauss_band_flux_g``, ``flux_g`` or Gold's corrected
      magnitudes, at zero point 30. The photo-z is ``DNF_Z``.
    - KiDS: ``MAG_GAAP_g``, with the limit ``MAG_LIM_g``. The photo-z is ``Z_B``.
    - HSC: ``g_cmodel_flux`` or ``g_cmodel_mag``, at 31.4. Spectra are ``specz_redshift`` where
      ``specz_flag_homogeneous``, and the photo-z is ``photoz_best``.
    - Rubin: ``g_gaap1p0Flux`` or ``g_cModelFlux``, at 31.4.
    - Euclid: ``FLUX_Y_UNIF``, ``FLUX_Y_2FWHM_APER`` or ``FLUX_Y_TEMPLFIT``, with ground bands such
      as ``G_EXT_DECAM``, at 23.9 for all but the first. Spectra are ``SPE_Z`` where ``SPE_Z_PROB >
      0.99``, and the photo-z is ``PHZ_MEDIAN``.
    - Roman: ``kron_f158_flux`` or ``segment_f158_flux``, in the file's unit.
    - SDSS: ``dered_g``, ``modelFlux_g`` or ``modelMag_g``, at 22.5. Spectra are ``z`` where
      ``zWarning == 0``, but a ``z`` beside ``photoErrorClass`` is a photo-z.
    - DESI: ``FLUX_G`` with ``FLUX_IVAR_G``, at 22.5. Spectra are ``Z`` where ``ZWARN == 0``, and
      the photo-z is ``Z_PHOT_MEDIAN``.
    - COSMOS2020: ``HSC_g_FLUX_APER2`` or ``HSC_g_FLUX``, in all its instruments, at 23.9. The
      photo-z is ``lp_zBEST``.
    - LePhare: ``MAG_OBS_g``, or fluxes named after filter files, with no zero point assumed.
      Spectra are ``ZSPEC``, and the photo-z is ``Z_BEST``.

    A known photo-z is never taken for a true redshift, and nor is a ``z`` beside a fit's columns,
    such as EAZY's ``chi_a``. To calibrate on one, list it with ``kind: photometric``.

    Where a file has several instruments, band names keep the instrument, as in ``HSC_g``. Such a
    band is not taken for another file's ``g``, which may be another filter. If they are the same,
    give them one name under `bands`, and list the columns.
    """
    path = Path(output)
    exists = f"{path} exists, and is left as it is. Choose another name with --output."
    if os.path.lexists(path):
        raise InputError(exists)
    opened, stated = _open([os.fspath(file) for file in files], groups, columns)
    results = "out" if path.stem == "config" else f"out-{path.stem}"
    page = Drafter(assign_roles(opened, stated), path.absolute().parent).write(results)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as stream:
            stream.write(page.text)
    except FileExistsError:
        raise InputError(exists) from None
    return Draft(path, page.guesses, page.edits)


def _open(
    given: list[str], groups: Sequence[str], columns: Sequence[str] | None
) -> tuple[list[InputFile], dict[InputFile, str]]:
    if not 0 < len(given) <= MAX_FILES:
        raise InputError(
            f"give 1 to {MAX_FILES} files, not {len(given):,}. Give a catalogue that is in many "
            "files as its folder, or as a glob in quotes."
        )
    problems, files, roles = Problems(), [], []
    for text in dict.fromkeys(given):
        role, _, rest = text.partition("=")
        has_role = rest and role in (*ROLES, REDSHIFTS, SPECTRA) and not Path(text).exists()
        path = Path(rest if has_role else text).expanduser()
        with problems.collecting():
            preview = Preview.open(str(path), groups, columns)
            files.append(InputFile(preview, find_photometry(preview)))
            roles.append(role if has_role else None)
    problems.raise_any()
    has_errors = any(file.photometries for file in files)
    for place, file in enumerate(files):
        # Beside a catalogue with errors, redshifts with bare magnitudes are a list of redshifts.
        is_list = has_errors and file.listed_redshift and not roles[place]
        if not (file.photometries or is_list):
            files[place] = InputFile(file.preview, find_photometry(file.preview, errors=False))
    return files, {file: role for file, role in zip(files, roles, strict=True) if role}


@dataclass(frozen=True)
class Drafter:
    """Writes the configuration for files whose roles are known, to be saved in `folder`."""

    roles: Roles
    folder: Path
    page: YamlPage = field(default_factory=YamlPage)

    def write(self, output: str) -> YamlPage:
        """Return the page, for a run whose results go in `output`."""
        self.page.comment(HEADER)
        self.page.set("output", output)
        self.page.set("sample", "source", "Or lens, for a galaxy clustering sample.")
        self.page.suggest("survey", "lsst-y1", "Remove the first # for a forecast for this survey.")
        self._wide()
        if self._direct:
            self._spectra(self.roles.files["deep"], self._direct[1])
        elif "deep" in self.roles.files:
            self._deep(self.roles.files["deep"])
            self._injections(self.roles.files["deep"])
        else:
            self._blank_deep()
        files = self.roles.files
        write_tomography(self.page, self._wide_file, files.get("injections") or files.get("deep"))
        return self.page

    @property
    def _wide_file(self) -> InputFile:
        return self.roles.files.get("wide") or self.roles.files["deep"]

    @cached_property
    def _direct(self) -> tuple[BandSet, BandSet] | None:
        """The photometry of the wide sample and of the spectra, if the calibration is direct."""
        files, stated = self.roles.files, self.roles.direct
        if len(files) != 2 or stated is False:
            return None
        wide, spectra = files["wide"], files["deep"]
        if self._needs_names:
            return (wide.photometry, spectra.photometry) if stated else None
        shared = shared_bands(wide.photometry, spectra)
        if stated and shared is None:
            raise InputError(
                f"{spectra.preview.name} has the bands {', '.join(spectra.photometry.bands)}, and "
                f"{wide.preview.name} has {', '.join(wide.photometry.bands)}. Spectra must have "
                "the wide sample's own photometry: match them to its catalogue first."
            )
        return shared if stated or is_as_shallow(spectra, wide) else None

    @cached_property
    def _wide_photometry(self) -> BandSet:
        if self._direct:
            return self._direct[0]
        photometry = self._wide_file.photometry
        return photometry if "wide" in self.roles.files else fewer_bands(photometry)

    @cached_property
    def _needs_scale(self) -> bool:
        return any(has_scale(f, f.photometry) for f in self.roles.files.values())

    @cached_property
    def _needs_names(self) -> bool:
        """Whether the wide bands must be found among the deep ones, which places cannot do."""
        files = self.roles.files
        shapes = {(f.photometry.is_vector, len(f.photometry.bands)) for f in files.values()}
        return len(files) == 2 and len(shapes) > 1 and any(vector for vector, _ in shapes)

    @cached_property
    def _redshift(self) -> str | None:
        return deep_redshift(self.roles.files["deep"], self.roles.redshifts)

    @cached_property
    def _star_cut(self) -> tuple[str | None, str]:
        return star_cut(self.roles.files["deep"], self._redshift)

    @cached_property
    def _link(self) -> tuple[str | None, str | None]:
        """The injections' column of deep IDs, and the deep file's."""
        files = self.roles.files
        if "injections" in files:
            return find_link(files["injections"], files["deep"])
        return None, next(iter(files["deep"].ids), None)

    def _begin(self, role: str, file: InputFile, what: str) -> None:
        reason = self.roles.reasons.get("deep" if role == SPECTRA else role)
        if role == SPECTRA and not self.roles.direct:
            reason = f"{reason}; it has no more bands than the wide sample, nor much more depth"
        self.page.section(role, f"{what} Chosen because {reason}." if reason else what)
        self.page.report(
            f"{role}: {file.preview.name}" + (f", because {reason}." if reason else f". {what}")
        )
        write_place(self.page, file, self.folder)

    def _photometry(self, file: InputFile, photometry: BandSet) -> None:
        write_columns(self.page, file, photometry)
        if photometry.is_vector and len(photometry.bands) < len(file.photometry.bands):
            self.page.set("vector_bands", list(file.photometry.bands), "All that the column holds.")
        write_zero_point(self.page, file, photometry, needed=self._needs_scale)

    def _wide(self) -> None:
        page, file, real = self.page, self._wide_file, "wide" in self.roles.files
        self._begin("wide", file, "The sample whose n(z) is wanted." if real else DEEP_AS_WIDE)
        write_bands(page, self._wide_photometry, by_name=self._needs_names)
        self._photometry(file, self._wide_photometry)
        write_missing(page, self._wide_photometry)
        if file.ids:
            page.set("id", file.ids[0], "Copied to the assignments.")
        write_cuts(page, file, *(() if real else self._star_cut))
        write_weights(page, file)

    def _deep(self, file: InputFile) -> None:
        page = self.page
        self._begin("deep", file, "Galaxies with more bands, and some with redshifts.")
        write_bands(page, file.photometry, by_name=self._needs_names)
        self._photometry(file, file.photometry)
        unknown = zeros_are_unknown(file, self._redshift)
        write_missing(page, file.photometry, zero_redshifts=unknown)
        if self._link[1] or "injections" in self.roles.files:
            page.set("id", self._link[1] or EDIT_ME, "The column that identifies each galaxy.")
        write_cuts(page, file, *self._star_cut)
        write_redshifts(page, file, self.roles.redshifts, self.folder)
        write_sky(page, file, file.first("field"))
        injected, count = self.roles.files.get("injections"), file.first("times_injected")
        if count and injected and not injected.first("times_injected"):
            page.guess("times_injected", count, "By its name.")

    def _spectra(self, file: InputFile, photometry: BandSet) -> None:
        page, wide, ours = self.page, self._wide_file, self._wide_photometry
        what = "Galaxies with redshifts, in the wide bands. Other keys are the wide sample's."
        self._begin(SPECTRA, file, what)
        alike = has_scale(file, photometry) == has_scale(wide, ours)
        if photometry.columns != ours.columns or not alike or self._needs_names:
            self._photometry(file, photometry)
        if self._needs_names and photometry.is_vector:
            why = f"The names of the bands in {photometry.description}, in order, as a list."
            page.set("vector_bands", EDIT_ME, why)
        unknown = zeros_are_unknown(file, self._redshift)
        if unknown or photometry.markers() != ours.markers():
            write_missing(page, photometry, zero_redshifts=unknown)
        if file.ids:
            page.set("id", file.ids[0], "The column that identifies each galaxy.")
        if cut := self._star_cut[0]:
            page.guess("select", cut, f"{self._star_cut[1]} Add any cut of the wide sample.")
        write_lacking(page, file, wide, has_cut=bool(cut))
        write_redshifts(page, file, self.roles.redshifts, self.folder)
        write_targeted(page, file)
        write_sky(page, file, file.first("survey", "field") if file.position else None)

    def _injections(self, deep_file: InputFile) -> None:
        what = "Deep galaxies as the wide survey sees them."
        if file := self.roles.files.get("injections"):
            self._injection_file(file, deep_file, f"{what} Other keys are the wide sample's.")
            return
        if "wide" not in self.roles.files:
            self._begin("injections", deep_file, f"{what} Here, the deep rows in the wide bands.")
            return
        photometry, ratio = find_overlap(self._wide_file, deep_file)
        noise = f" The deep file's errors are {ratio:.2g} times the wide sample's"
        if self._needs_names:
            photometry, ratio = None, np.nan
        if photometry is None:
            self._synthesized(what + (f"{noise}." if np.isfinite(ratio) else ""), deep_file)
            return
        self._begin("injections", deep_file, f"{what}{noise}, so its rows serve as they are.")
        self._unlike_wide(deep_file, photometry)
        if self._star_cut[0]:
            self.page.set(
                "select", self._star_cut[0], "As for deep. Add any cut of the wide sample."
            )

    def _injection_file(self, file: InputFile, deep_file: InputFile, what: str) -> None:
        page, link = self.page, self._link[0]
        self._begin("injections", file, what)
        why = "Its values are among the deep IDs." if link else "The column of deep IDs."
        page.guess("deep_id", link or EDIT_ME, why)
        options = [in_bands_of(self._wide_photometry, each) for each in file.photometries]
        usable = [each for each in options if each]
        alike = [each for each in usable if each.columns == self._wide_photometry.columns]
        photometry = next(iter(alike or usable), None)
        if photometry is None:
            have = ", ".join(file.photometry.bands)
            page.set("flux", EDIT_ME, f"Its columns in the wide bands. Found only {have}.")
        self._unlike_wide(
            file, photometry or self._wide_photometry, has_bands=photometry is not None
        )
        write_counting(page, file, photometry or file.photometry, deep_file, link)

    def _unlike_wide(self, file: InputFile, photometry: BandSet, *, has_bands: bool = True) -> None:
        """Write the keys that the injections cannot take from the wide sample."""
        if photometry.columns != self._wide_photometry.columns:
            self._photometry(file, photometry)
        if has_bands and photometry.markers() != self._wide_photometry.markers():
            write_missing(self.page, photometry)
        present = weight_columns(file)
        for key, name in weight_columns(self._wide_file).items():
            if present.get(key) != name:
                why = "By its name." if key in present else f"This file has no {name}."
                self.page.guess(key, present.get(key), why)

    def _synthesized(self, what: str, deep_file: InputFile) -> None:
        why = f"{what} With no file of them, the wide sample's noise is added to the deep fluxes."
        if in_bands_of(self._wide_photometry, deep_file.photometry) is None:
            why += " That needs each wide band among the deep bands, under the same name."
        if not self._needs_scale:
            why += " The two files are taken to have one flux unit."
        self.page.section("injections", why, "synthesize")
        self.page.report(f"injections: synthesize. {why}")

    def _blank_deep(self) -> None:
        page, file = self.page, self._wide_file
        passed = [f"{name} ({why})" for name, why in file.redshift_verdicts.items() if why]
        page.section(
            "deep",
            "An n(z) also needs galaxies with true redshifts, and none were found"
            + (f", only {', '.join(passed)}" if passed else "")
            + ". Run `phenoz init` again with their catalogue too, or fill this in.",
        )
        page.set("path", EDIT_ME, "A catalogue with the wide bands, and redshifts.")
        page.set("bands", list(self._wide_photometry.bands))
        for key, value in self._wide_photometry.columns.items():
            page.set(key, value)
        page.set("redshift", EDIT_ME, "Its column of true redshifts.")
        page.set("area_deg2", EDIT_ME, AREA)
        page.section("injections", "The wide sample's noise, added to deep fluxes.", "synthesize")
