"""The few widgets that Textual lacks, or that the explorer needs a variant of."""
