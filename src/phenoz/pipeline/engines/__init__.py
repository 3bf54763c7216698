"""Workers in other processes, and on other machines: Dask, MPI, or the caller's executor."""
