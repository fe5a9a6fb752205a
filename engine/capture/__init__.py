"""`run`: a script, followed to its first steps in a process of its own."""
