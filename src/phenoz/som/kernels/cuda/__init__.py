"""Assignment on an NVIDIA GPU, with one thread for each galaxy.

`screening`, `somf` and `chi2` are one thread's search, in code that Numba can compile for the CPU
too. `runtime` alone imports Numba's CUDA target, and importing this package does not load it.
"""
