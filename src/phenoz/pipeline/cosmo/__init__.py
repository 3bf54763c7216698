"""The work of ``phenoz cosmo``."""
