"""What is to be simulated: the options, their limits, and the memory that they need."""
