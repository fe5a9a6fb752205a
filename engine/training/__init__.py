"""A short training run of the simulated network, as the judge of its initializer."""
