"""Sheets are modal screens that cover the foot of the screen until they are closed."""
