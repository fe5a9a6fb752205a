"""Finds a fix as data, and tries the code that an adapter writes for it."""
