"""The numerical engine: numpy only, with no knowledge of terminals."""
