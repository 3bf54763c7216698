"""How uncertain an estimate of n(z) is."""
