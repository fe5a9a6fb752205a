"""Each pane draws the session as lines, and changes it when a key says so."""
