"""`scale`: the coordinate check, which tells whether a start still works in a wider model."""
