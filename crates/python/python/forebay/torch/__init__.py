"""Forebay for programs that are written for PyTorch's DataLoader and torchvision."""

from ._loader import DataLoader
from ._obstacles import SlowPathWarning
from ._transforms import translate

__all__ = ["DataLoader", "SlowPathWarning", "translate"]
