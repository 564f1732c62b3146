"""Forebay keeps a GPU fed with training data.

It reads samples, decodes and augments them on the GPU, and hands batches to PyTorch, JAX or NumPy
without a copy. Importing it starts no thread, touches no GPU and imports no framework.
"""

from . import random
from ._array import cat, cond, max, mean, min, one_hot, ragged, shape, stack, sum, where
from ._datasets import Dataset, concat, mix
from ._errors import (
    ArgumentError,
    DatasetError,
    DeviceError,
    Error,
    GraphError,
    InternalError,
    OutOfMemoryError,
    SampleError,
    StateError,
)
from ._files import ImageFolder, file_list, image_folder, webdataset
from ._image import (
    center_crop,
    decode_image,
    horizontal_flip,
    normalize,
    peek_image_shape,
    random_horizontal_flip,
    random_resized_crop,
    resize,
    resized_crop,
)
from ._loader import BadSample, Loader
from ._moving import pin_memory, to_device
from ._native import VERSION as _VERSION
from ._native import Tensor, TensorList
from ._pipeline import Pipeline
from ._prefetch import Prefetcher, prefetch
from ._python import python
from ._runner import Device, devices
from ._sources import arrays, from_python
from ._spec import Spec
from ._timeline import timeline
from ._trace import Sample
from ._value import Value

__version__: str = _VERSION

__all__ = [
    "ArgumentError",
    "BadSample",
    "Dataset",
    "DatasetError",
    "Device",
    "DeviceError",
    "Error",
    "GraphError",
    "ImageFolder",
    "InternalError",
    "Loader",
    "OutOfMemoryError",
    "Pipeline",
    "Prefetcher",
    "Sample",
    "SampleError",
    "Spec",
    "StateError",
    "Tensor",
    "TensorList",
    "Value",
    "arrays",
    "cat",
    "center_crop",
    "concat",
    "cond",
    "decode_image",
    "devices",
    "file_list",
    "from_python",
    "horizontal_flip",
    "image_folder",
    "max",
    "mean",
    "min",
    "mix",
    "normalize",
    "one_hot",
    "peek_image_shape",
    "pin_memory",
    "prefetch",
    "python",
    "ragged",
    "random",
    "random_horizontal_flip",
    "random_resized_crop",
    "resize",
    "resized_crop",
    "shape",
    "stack",
    "sum",
    "timeline",
    "to_device",
    "webdataset",
    "where",
]
