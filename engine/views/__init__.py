"""How each result is shown. One description serves the terminal, HTML and figures."""
