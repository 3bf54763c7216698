"""The rough wavelengths of bands, from their names."""

import re

#: In nanometres. They only put bands in order, so one value serves every telescope.
_WAVELENGTHS = {
    **{"fuv": 153, "nuv": 227, "u": 360, "b": 440, "g": 475, "v": 545, "r": 630, "vis": 715},
    **{"i": 770, "z": 890, "y": 1000, "j": 1250, "h": 1650, "k": 2200, "ks": 2150},
    **{"w1": 3400, "w2": 4600, "w3": 12_000, "w4": 22_000},
    **{"ch1": 3550, "ch2": 4500, "ch3": 5800, "ch4": 8000},
    **{"irac1": 3550, "irac2": 4500, "irac3": 5800, "irac4": 8000},
}
_ROMAN_F = 1840
_INSTRUMENT = (
    "(?:cfh12k|cfht|decam|des|euclid|galex|hsc|irim|lsst|megacam|ps1|roman|sdss|subaru|uvista"
    "|vista|wfcam|wircam)"
)
_VARIANT = re.compile(rf"{_INSTRUMENT}?([ubgvrizyjhk])(?:\d|[+*'cp]|star|prime|{_INSTRUMENT})?")
#: Space telescopes number their filters in nanometres or, in the infrared, in tens of them.
_NUMBERED = re.compile(r"f(\d{3})(?:w2?|m|n|lp)?")
_BLUEST_IN_NANOMETRES = 218
_WEBB = ("f250m", "f277w", "f300m", "f322w2", "f335m", "f356w", "f360m", "f410m", "f430m")
_WEBB_LONG = (*_WEBB, "f444w", "f460m", "f480m")
_NARROW = re.compile(r"(?:ia|ib|nb)(\d{3,4})")


def wavelength(band: str) -> float | None:
    """Return a band's wavelength in nanometres, or None if its name is not a filter's."""
    name = band.lower()
    if band == "F":
        return _ROMAN_F
    if name in _WAVELENGTHS:
        return _WAVELENGTHS[name]
    if match := _VARIANT.fullmatch(name):
        return _WAVELENGTHS[match[1]] + 1  # Just after the plain band.
    if match := _NUMBERED.fullmatch(name):
        number = int(match[1])
        return number * (10 if number < _BLUEST_IN_NANOMETRES or name in _WEBB_LONG else 1)
    if match := _NARROW.fullmatch(name):
        return int(match[1])
    words = re.split(r"[_.\s/]", band)
    known = [found for word in words if len(words) == 2 and (found := wavelength(word))]
    return known[0] if len(known) == 1 else None
