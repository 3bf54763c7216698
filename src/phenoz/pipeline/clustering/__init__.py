"""Clustering redshifts in a run: the measurements, and their use on the ensemble."""
