"""phenoz's own formats, each with its reader beside its writer."""
