from phenoz.cli import main

# The workers of `python -m mpi4py.futures` may import this module under another name.
if __name__ == "__main__":
    main()
