"""The deep galaxies, their redshifts and their injections."""
