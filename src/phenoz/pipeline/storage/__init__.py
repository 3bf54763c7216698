"""Safe writing, and the store of stage results."""
