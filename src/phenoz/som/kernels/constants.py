"""What the searches on the CPU and on the GPU have in common.

Under SOMF, y is the logarithm of a scaled cell's S/N, f(y) a band's residual, and s the scale.
"""

ROOTED_SNR = 0.3
"""Below this S/N the zero of f is too far left to be useful, and its tangent at y = 0 is used."""

ROOT_STEPS = 3
"""Newton steps that take the logarithm of the galaxy's S/N to the zero of f, within rounding."""

ASYMPTOTE = 20.0
"""Beyond this size of y, asinh(exp(y)) is y + ln 2, or zero, within rounding."""

SHORTEST_SECANT = 0.01

SCALE_TOLERANCE, MAX_STEPS = 1e-13, 100
"""Where the float64 search for s stops."""

FREE_OFFSET = 1e6
"""Under Chi2, more than any two luptitudes differ."""
