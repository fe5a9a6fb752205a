"""One tensor: its summary, its audit, and the schemes that it fits."""
