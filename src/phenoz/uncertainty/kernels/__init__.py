"""Random draws that depend only on a key and the draw's number. `reference` defines the answers."""

from phenoz.uncertainty.kernels.normal import normals

__all__ = ["normals"]
