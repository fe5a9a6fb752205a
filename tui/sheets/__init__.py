"""Sheets slide over the foot of the screen and take the keys until they are closed."""
