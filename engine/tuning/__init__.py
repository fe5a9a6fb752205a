"""Finds settings that hold: theory proposes, and simulation or a race confirms."""
