"""Where text becomes a value: numbers, choices, shapes, calls and data files."""
