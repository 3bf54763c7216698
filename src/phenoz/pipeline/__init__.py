"""Configuration, stages, the store and executors."""
