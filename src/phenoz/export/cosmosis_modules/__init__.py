"""Small CosmoSIS modules that are copied into each export. They need only NumPy and CosmoSIS."""
