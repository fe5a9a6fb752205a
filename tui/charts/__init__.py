"""Charts as lines of styled text, for the explorer and for `--plot` alike."""
