"""Tests of a calibration that need no truth."""
