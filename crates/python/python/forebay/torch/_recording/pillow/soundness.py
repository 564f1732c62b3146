"""Telling, without decoding, that a JPEG file is of a common kind and looks whole.

Any other file goes to Pillow at once, so that an error is raised where the dataset expects it.
"""

from __future__ import annotations

from .... import _native


def jpeg_size(file: bytes) -> tuple[int, int] | None:
    """The width and height, if the file has only the usual markers, and libjpeg takes all its tables."""
    size = _native.regular_jpeg_size(file)
    return size and (size[1], size[0])
