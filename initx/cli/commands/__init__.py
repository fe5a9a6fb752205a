"""A module for each command, whose `command` returns the exit status."""
