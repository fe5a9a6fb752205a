"""`diff`: how two models of any framework start, and how to make one start as the other does."""
