"""Random draws that depend only on a key and the draw's number. `reference` defines the answers."""

from phenoz.simd.random import normals

__all__ = ["normals"]
