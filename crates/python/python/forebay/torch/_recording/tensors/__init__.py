"""Tensors that write down what is done to them, and the steps that make them on the device.

A `RecordingTensor` is a `View` of a `Storage`, which holds one `Expression` for each image. The modules
`indexing`, `arithmetic`, `geometry` and `collation` are the list of the calls that are recorded. Any other
call makes the tensor real.
"""

from . import arithmetic, conversion, decoding, geometry, indexing  # noqa: F401 (They register themselves.)
from .collation import collating
from .escapes import make_hidden_tensors_real

__all__ = ["collating", "make_hidden_tensors_real"]
