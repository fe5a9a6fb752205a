"""Reads a jaxpr as layers, and runs it again with those layers watched."""
