"""``phenoz check``: every fault that shows without running, and what a run would cost."""
