"""Compressing a run's ensemble to modes."""
