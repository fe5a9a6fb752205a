"""Each pane shows one side of the session, and changes it when a key says so."""
