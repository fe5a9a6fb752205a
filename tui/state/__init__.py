"""What the screens show, and how it changes. Nothing here imports Textual."""
