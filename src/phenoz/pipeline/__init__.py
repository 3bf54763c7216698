"""A run's stages, which connect its configuration to the science. `stages` has their order."""
