"""What the kernels are built from: vectors, random numbers, compilation and devices."""
