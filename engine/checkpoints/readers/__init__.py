"""A reader for each checkpoint format. Each lists the tensors, and reads values only on demand."""
