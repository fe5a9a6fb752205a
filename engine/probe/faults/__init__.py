"""The faults that only a real model can have, which the judge of series does not see."""
