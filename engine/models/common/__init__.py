"""The work that every adapter shares, done on NumPy arrays and on names."""
