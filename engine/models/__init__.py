"""A user's model: how it is found, measured and changed, through its framework's adapter."""
