"""Sends a batch through a simulated network and back, for each scheme and seed."""
