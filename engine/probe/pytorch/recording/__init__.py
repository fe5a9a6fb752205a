"""Watches a forward pass, one call of a PyTorch function at a time."""
