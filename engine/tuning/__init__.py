"""Finds settings that keep a network stable: theory proposes, and simulation confirms."""
