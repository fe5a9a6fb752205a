"""Watches a model's build and its two passes, one call of a PyTorch function at a time."""
