"""Files that other cosmology codes read."""
