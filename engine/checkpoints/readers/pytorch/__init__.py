"""What PyTorch writes: the file of `torch.save`, and a distributed checkpoint's folder."""
