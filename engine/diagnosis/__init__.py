"""The judge: from a network's anatomy and its figures to what happened, why, and what to change."""
