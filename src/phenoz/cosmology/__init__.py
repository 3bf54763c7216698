"""Two-point functions: theory, measurement, covariance and inference."""
