"""PyTorch models to try `check` on: public architectures, faults to plant, and mistakes."""
