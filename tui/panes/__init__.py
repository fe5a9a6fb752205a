"""Each pane takes a value to show, and posts a message when the user changes something."""
