"""What `scale` asks of PyTorch."""

from .steps import learner

__all__ = ["learner"]
