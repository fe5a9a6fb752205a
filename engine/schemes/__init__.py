"""Initializers: their distributions, their names in each framework, and their code."""
