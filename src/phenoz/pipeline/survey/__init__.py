"""The passes over the wide sample, the only catalogue that is streamed."""
