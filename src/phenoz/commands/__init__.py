"""A module or package for each of the public functions, such as `phenoz.run`."""
