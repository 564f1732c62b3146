"""Forebay keeps a GPU fed with training data.

It reads samples, decodes and augments them on the GPU, and hands batches to PyTorch, JAX or NumPy
without a copy. Importing it starts no thread, touches no GPU and imports no framework.
"""

from ._datasets import Dataset, ImageFolder, image_folder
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
from ._image import (
    center_crop,
    decode_image,
    horizontal_flip,
    normalize,
    random_horizontal_flip,
    random_resized_crop,
    resize,
    resized_crop,
)
from ._loader import Loader
from ._native import VERSION as _VERSION
from ._native import Tensor, TensorList
from ._pipeline import Pipeline
from ._runner import Device, devices
from ._spec import Spec
from ._trace import Sample
from ._value import Value, ragged

__version__: str = _VERSION

__all__ = [
    "ArgumentError",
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
    "Sample",
    "SampleError",
    "Spec",
    "StateError",
    "Tensor",
    "TensorList",
    "Value",
    "center_crop",
    "decode_image",
    "devices",
    "horizontal_flip",
    "image_folder",
    "normalize",
    "ragged",
    "random_horizontal_flip",
    "random_resized_crop",
    "resize",
    "resized_crop",
]
