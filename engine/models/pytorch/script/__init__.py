"""Follows an unmodified training script, and makes a Subject of what it has seen."""
