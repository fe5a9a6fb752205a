"""Which parameter of one model is which of another, however each framework stores it."""
