"""`inspect`, and the readers of every format of checkpoint."""
