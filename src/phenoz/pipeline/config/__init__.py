"""The schema of a configuration, and reading one."""
