"""The analytic covariance of a two-point data vector, and its inverse square root."""

from phenoz.cosmology.covariance.analytic import analytic_covariance
from phenoz.cosmology.covariance.gaussian import gaussian_covariance
from phenoz.cosmology.covariance.inverse import whitening
from phenoz.cosmology.covariance.non_gaussian import non_gaussian_covariance

__all__ = ["analytic_covariance", "gaussian_covariance", "non_gaussian_covariance", "whitening"]
