"""Runs a user's dataset with the pixels left out, so that Forebay can make the same pixels later.

During a fetch, images and tensors write down what is done to them. Whatever cannot be written down exactly
makes them real, and the user's code goes on.
"""

from . import draws as draws
from . import pillow as pillow
