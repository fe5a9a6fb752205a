"""`check`: the faults of a user's model, and their repair."""
