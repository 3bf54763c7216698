"""The schema of every configuration, and reading one."""
