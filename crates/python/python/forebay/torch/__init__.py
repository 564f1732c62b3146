"""Forebay for programs that are written for PyTorch's DataLoader and torchvision."""

import os

from ._install import Installation, install
from ._loader import DataLoader
from ._obstacles import SlowPathWarning
from ._transforms import translate

__all__ = ["DataLoader", "Installation", "SlowPathWarning", "install", "translate"]

# `python -m forebay.torch` sets the variable for the program and all processes that the program starts.
if "FOREBAY_TORCH_INSTALL" in os.environ:
    install(os.environ["FOREBAY_TORCH_INSTALL"])
