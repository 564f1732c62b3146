"""Forebay for programs that are written for PyTorch's DataLoader and torchvision."""

from ._loader import DataLoader, SlowPathWarning
from ._transforms import translate

__all__ = ["DataLoader", "SlowPathWarning", "translate"]
