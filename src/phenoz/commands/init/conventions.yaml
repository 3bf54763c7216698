# How catalogues name their columns: all that `phenoz init` knows of any survey.

# Each of these is a regular expression for a whole name, in lower case and without separators.
# A table's name before a dot is passed over. Earlier entries are preferred.
names:
  spectroscopic:
    - (z|redshift)s?pec(tro)?(best)?|spec(tro|tra|z)?(z|redshift)|zsp?
  plain_redshift:  # A spectrum's, unless the file gives a reason to doubt it.
    - z|redshift(hp)?|z(helio|cmb|obs)
  true_redshift:
    - (z|redshift)tru(e|th)|tru(e|th)(z|redshift)
  photo_z:
    - (z|redshift)phot[oz]?(mean|median|best)?|(photo?z?|pz)(z|redshift)(best|mean|mode|median|mc)?
    - z(p|b|best|mean|mode|median|peak|mc)|bestz
    - (dnf|bpz|eazy|ez|lp|lephare)z(mean|best|phot|pdf|mc)?(sof|mof)?
  id:
    - (coadd)?(obj|objects?|gal|galaxy|source|target)?id|number
    - id.+|.+(?<!gr)(?<!centro)id
  deep_id:
    - (deep|true|truth|input)(object|gal|galaxy)?id|id(deep|true|truth|input)
  ra: ["(coord)?(ra|alpha)(j?2000|deg)?|rightascension"]
  dec: ["(coord)?(dec|decl|de|delta)(j?2000|deg)?|declination"]
  field: ["(deep)?field(name|id)?"]
  survey: ["(z|spec|specz)?(survey|catalog(ue)?|source|origin)(name|id)?"]
  targeted: ["(is|was)?targett?ed"]
  detected: ["(is|was)?(detected|found|recovered)"]
  times_injected: ["timesinjected|(n|num)inj(ect(ed|ions)?)?|injectioncounts?"]
  weight: [weight|w]
  any_weight: [".*(weight|wgt).*"]
  response: ["(shear)?response"]
  shapes: [e1, e2]
  ebv: ['e\(?b-?v\)?(sfd(98)?|mw)?']
  bin: ["(tomo|z)(bin)?(?<!z)|bin"]

# Cuts that are often wanted, by the name of the column that they need. They are only suggested.
cuts:
  classstar: "{} < 0.9"
  (ref)?extendedness|iextendednessvalue: "{} > 0.5"
  (is)?star(flag)?: "{} == 0"
  (detect)?isprimary: "{} == 1"
  flags?(gold|foreground|badregions?|combined)?|(flag)?mask.*|spuriousflag|lptype: "{} == 0"

# The same, for the quality of redshifts.
grades:
  z(spec)?warn(ing)?: "{} == 0"
  cc|n?q(op|z|f)?|z(spec)?(flag|q|quality|conf)|(flag|quality)z?: "{} >= 3"

# Flags that are written as words, in lower case, and their values in those cuts.
truth: {t: 1, "true": 1, "y": 1, "yes": 1, f: 0, "false": 0, "n": 0, "no": 0}

# Each of these is a regular expression for a part of a name as it is written, in any letter case.
words:
  # What marks a column of errors, by the key that it goes under.
  flux_ivar: ivar|invvar
  flux_var: variance|var|cov
  flux_err: errors?|errs?|uncertainty|unc|sigma|sig|^e|^d|e$
  photometric: flux|mag|lup|^f[_\d]
  glued_band: ^(?:mag|flux)(.+)|(.+?)(?:mag|flux)$
  not_a_band: flux|mag|lup|true|aper|psf|model|auto|kron|^[fm][_.](?!roman)|\d[pm]$
  # What a band's name leaves out: a filter file's folder and suffix, and Euclid's EXT.
  needless: .*/|\.(lowres|pb|res)$|_ext(?=_)
  derived: colou?r|minus|abs
  aperture: aper|(auto|iso|isocor|kron|petro|psf|best|win)$
  unsuited: true|truth|psf|lim|(1p|1m|2p|2m)$
  # In the names of files, by their role.
  wide: wide|source|lens|shear|target
  deep: deep|spec|train|calib
  injections: inject|balrog

# Each of these, in turn, decides between guessed sets of photometry with as many bands.
preferred: [dered, cmodel|bdf|pgauss|gaap, model, flux]

# Where a file holds several tables, these are the galaxies of DES Y3, DES Y6 and RAIL.
groups: [catalog/metacal/unsheared, mdet/noshear, photometry]
index: index/select

# Wavelengths in nanometres. They only put bands in order, so one value serves every telescope.
# Names such as F814W and IB527 give their own, and are here only where that would mislead.
filters: {
  fuv: 153, nuv: 227, u: 360, b: 440, g: 475, v: 545, r: 630, vis: 715, i: 770, z: 890, y: 1000,
  j: 1250, h: 1650, F: 1840, ks: 2150, k: 2200, w1: 3400, w2: 4600, w3: 12000, w4: 22000,
  ch1: 3550, ch2: 4500, ch3: 5800, ch4: 8000, irac1: 3550, irac2: 4500, irac3: 5800, irac4: 8000,
  f250m: 2500, f277w: 2770, f300m: 3000, f322w2: 3220, f335m: 3350, f356w: 3560, f360m: 3600,
  f410m: 4100, f430m: 4300, f444w: 4440, f460m: 4600, f480m: 4800,
}

# Words that may stand beside a filter within a band, as in UVISTA_J and G_EXT_DECAM.
instruments: [
  2mass, acs, cfh12k, cfht, cosmos, decam, des, euclid, ext, galex, hsc, hst, irac, irim, jpcam,
  jwst, kids, lowres, lsst, megacam, nircam, nisp, panstarrs, pb, ps1, res, roman, sc, sdss,
  spitzer, subaru, suprime, ukidss, uvista, viking, vircam, vista, wfc3, wfcam, wfi, wircam, wise,
]

# A file follows each survey for which one of its columns matches `known_by`.
#   names       are preferred to those above.
#   secure      gives the cut that keeps reliable redshifts, by its column's name. It is applied.
#   photometry  is listed best first, and preferred to any that is found by guessing. Columns match
#               in any letter case. `zero_point` serves where the file declares no unit.
surveys:
  DES:
    known_by: coaddobjectid|(sof|mof)?(bdf|cm)(flux|mag).+|pgaussbandflux.+|magauto.dered
    names: {id: [coaddobjectid, uid]}
    photometry:
      - {value: "BDF_FLUX_DERED_CALIB_{band}", error: "BDF_FLUX_ERR_DERED_CALIB_{band}", zero_point: 30}
      - {value: "pgauss_band_flux_{band}", error: "pgauss_band_flux_err_{band}", zero_point: 30}
      - {value: "flux_{band}", error: "flux_err_{band}", zero_point: 30}
      - {value: "BDF_MAG_{band}_CORRECTED", error: "BDF_MAG_ERR_{band}"}
      - {value: "SOF_BDF_MAG_{band}_CORRECTED", error: "SOF_BDF_MAG_ERR_{band}"}
      - {value: "SOF_CM_MAG_CORRECTED_{band}", error: "SOF_CM_MAG_ERR_{band}"}
      - {value: "MAG_AUTO_{band}_DERED", error: "MAGERR_AUTO_{band}"}

  KiDS:
    known_by: (mag|flux)gaap.+|maglim[ugri]
    names: {photo_z: [zml]}
    photometry:
      - {value: "MAG_GAAP_{band}", error: "MAGERR_GAAP_{band}", limit: "MAG_LIM_{band}"}
      - {value: "MAG_{band}", error: "MAGERR_{band}", limit: "MAG_LIM_{band}"}
      - value: FLUX_GAAP_{band}
        error: FLUXERR_GAAP_{band}
        note: The optical and infrared bands may have different zero points. MAG_GAAP has one.

  HSC:
    known_by: "[grizy]cmodel(flux|mag)|speczredshift"
    secure: {speczflaghomogeneous: "{} == 1"}
    photometry:
      - &hsc
        value: "{band}_cmodel_flux"
        error: "{band}_cmodel_fluxerr"
        zero_point: 31.4
        note: They are not dereddened.
      - {<<: *hsc, error: "{band}_cmodel_fluxsigma"}
      - {<<: *hsc, value: "{band}_cmodel_mag", error: "{band}_cmodel_magerr"}
      - {<<: *hsc, value: "{band}_cmodel_mag", error: "{band}_cmodel_magsigma"}
      # The first data release, whose fluxes are in other units.
      - {<<: *hsc, value: "{band}cmodel_mag", error: "{band}cmodel_mag_err"}

  Rubin:
    known_by: objectid|[ugrizy]gaap1p0flux
    photometry:
      - &rubin
        value: "{band}_gaap1p0Flux"
        error: "{band}_gaap1p0FluxErr"
        zero_point: 31.4
        note: They are not dereddened.
      - {<<: *rubin, value: "{band}_gaapOptimalFlux", error: "{band}_gaapOptimalFluxErr"}
      - {<<: *rubin, value: "{band}_cModelFlux", error: "{band}_cModelFluxErr"}
      - {<<: *rubin, value: "{band}_sersicFlux", error: "{band}_sersicFluxErr"}
      - {<<: *rubin, value: "{band}_kronFlux", error: "{band}_kronFluxErr"}
      - {<<: *rubin, value: "{band}_psfFlux", error: "{band}_psfFluxErr"}

  Euclid:
    known_by: flux.+(fwhmaper|templfit|unif)|phzmedian|spez
    names:
      spectroscopic: [spez]
      photo_z: ["phz(median|mode1)"]
    secure: {spezprob: "{} > 0.99"}
    photometry:
      - {value: "FLUX_{band}_UNIF", error: "FLUXERR_{band}_UNIF"}
      - {value: "FLUX_{band}_2FWHM_APER", error: "FLUXERR_{band}_2FWHM_APER", zero_point: 23.9}
      - {value: "FLUX_{band}_TEMPLFIT", error: "FLUXERR_{band}_TEMPLFIT", zero_point: 23.9}

  Roman:  # Its files declare their unit.
    known_by: (kron|segment|aper\d\d)f\d{3}m?flux
    names: {id: [label], ra: [ra, racentroid], dec: [dec, deccentroid]}
    photometry:
      - &roman
        value: kron_{band}_flux
        error: kron_{band}_flux_err
        band: f\d{3}
        note: Columns such as kron_f158m_flux, if there are any, are matched in PSF.
      - {<<: *roman, value: "segment_{band}_flux", error: "segment_{band}_flux_err"}

  SDSS:
    known_by: (dered|modelmag|modelflux)[ugriz]
    photometry:
      - &sdss
        value: dered_{band}
        error: modelMagErr_{band}
        note: They are luptitudes, so set softening if many are near the survey's limit.
      - {<<: *sdss, error: "err_{band}"}
      - {value: "modelFlux_{band}", error: "modelFluxIvar_{band}", error_key: flux_ivar, zero_point: 22.5}
      - {<<: *sdss, value: "modelMag_{band}"}
      - {<<: *sdss, value: "modelMag_{band}", error: "err_{band}"}

  SDSS spectra:
    known_by: zwarning
    names: {spectroscopic: [z], ra: [ra, plugra], dec: [dec, plugdec]}
    secure: {zwarning: "{} == 0"}

  DESI:
    known_by: zwarn|targetid|brickid|lsid|mwtransmission[grz]
    names: {id: [targetid, lsid], ra: [ra, targetra], dec: [dec, targetdec]}
    photometry:
      - value: FLUX_{band}
        error: FLUX_IVAR_{band}
        error_key: flux_ivar
        zero_point: 22.5
        note: They are not dereddened.

  DESI spectra:
    known_by: zwarn
    names: {spectroscopic: [z]}
    secure: {zwarn: "{} == 0"}

  COSMOS2020:
    known_by: uvista(y|j|h|ks)(flux|mag).*|lpz(best|pdf)
    photometry:
      - &classic
        value: "{band}_FLUX_APER2"
        error: "{band}_FLUXERR_APER2"
        zero_point: 23.9
        note: They are not dereddened.
      - {<<: *classic, value: "{band}_FLUX", error: "{band}_FLUXERR"}

  LePhare:
    known_by: (chi|mod)best
    names: {id: [ident], photo_z: ["z(ml|med|mode)"]}
    photometry:
      - {value: "MAG_OBS_{band}", error: "ERR_MAG_OBS_{band}"}

  Photo-z tables:  # These columns come with a z that was fitted to the photometry.
    known_by: "(z|redshift)?(l|u|low|high)(68|95|99)|photoerrorclass|nncount\
      |(z|chi)a|zm[12]|odds|peakprob|z(phot|raw)chi2|z(160|840)"
    names: {photo_z: [z|redshift, z(a|m1|m2)]}
