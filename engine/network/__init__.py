"""The small operations that networks are made of, and how they are composed."""
