"""From a data vector and a theory to a posterior."""
