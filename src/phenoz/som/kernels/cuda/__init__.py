"""Assignment on an NVIDIA GPU, with one thread for each galaxy.

`screening`, `somf` and `chi2` are one thread's search, in code that Numba can compile for the CPU
too. `assignment` and `kernel` load Numba's CUDA target, and importing this package does not.

The map is held in shared memory if it fits in 48 kB. The search relies on fast float64, which
data-centre GPUs have and most desktop cards lack.
"""
