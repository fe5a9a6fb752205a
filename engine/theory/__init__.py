"""Mean-field theory: what an infinitely wide network would do."""
