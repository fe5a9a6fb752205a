"""The race of starts: copies of a model train from each, and held-out loss ranks them."""
