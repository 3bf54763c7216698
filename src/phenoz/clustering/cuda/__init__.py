"""Making draws of n(z) on an NVIDIA GPU and weighing them there, with one thread for each draw.

Only sums and the numbers of the resampled draws come back. It needs NumPy and Numba alone.
"""
