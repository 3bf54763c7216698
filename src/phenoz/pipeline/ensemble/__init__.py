"""The errors of a run: what is perturbed, the draws, and the budget."""
