"""The audit of stored values: a checkpoint's tensors or a model's parameters. numpy only."""
