"""Forebay keeps a GPU fed with training data.

It reads samples, decodes and augments them on the GPU, and hands batches to PyTorch, JAX or NumPy
without a copy. Importing it starts no thread, touches no GPU and imports no framework.
"""

from . import random
from ._annotations import (
    as_boxes,
    as_keypoints,
    as_labels,
    as_masks,
    random_iou_crop,
    sanitize_bounding_boxes,
)
from ._array import cat, clamp, cond, max, mean, min, one_hot, ragged, shape, stack, sum, where
from ._arrays import arrays
from ._coco import Coco, coco
from ._datasets import Dataset, concat, mix
from ._devices import Device, devices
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
    StorageError,
)
from ._files import ImageFolder, files, image_folder, parquet, video_folder, webdataset
from ._image import center_crop, decode_image, normalize, peek_image_shape
from ._loader import BadSample, Loader
from ._manifest import file_list
from ._moving import pin_memory, to_device
from ._native import VERSION as _VERSION
from ._native import Tensor, TensorList
from ._operators import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    adjust_sharpness,
    affine,
    auto_augment,
    autocontrast,
    color_jitter,
    crop,
    equalize,
    gaussian_blur,
    gaussian_noise,
    grayscale,
    horizontal_flip,
    invert,
    pad,
    perspective,
    posterize,
    rand_augment,
    random_affine,
    random_crop,
    random_gaussian_blur,
    random_grayscale,
    random_horizontal_flip,
    random_perspective,
    random_resized_crop,
    random_rotation,
    random_vertical_flip,
    resize,
    resized_crop,
    rotate,
    solarize,
    trivial_augment_wide,
    vertical_flip,
)
from ._pipeline import Pipeline
from ._policies import cutmix, mixup, random_apply, random_choice, random_erasing
from ._prefetch import Prefetcher, prefetch
from ._python import python
from ._sources import from_python
from ._spec import Spec
from ._table import table
from ._timeline import timeline
from ._trace import Sample
from ._value import Value
from ._video import decode_video, peek_video

__version__: str = _VERSION

__all__ = [
    "ArgumentError",
    "BadSample",
    "Coco",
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
    "StorageError",
    "Tensor",
    "TensorList",
    "Value",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "affine",
    "arrays",
    "as_boxes",
    "as_keypoints",
    "as_labels",
    "as_masks",
    "auto_augment",
    "autocontrast",
    "cat",
    "center_crop",
    "clamp",
    "coco",
    "color_jitter",
    "concat",
    "cond",
    "crop",
    "cutmix",
    "decode_image",
    "decode_video",
    "devices",
    "equalize",
    "file_list",
    "files",
    "from_python",
    "gaussian_blur",
    "gaussian_noise",
    "grayscale",
    "horizontal_flip",
    "image_folder",
    "invert",
    "max",
    "mean",
    "min",
    "mix",
    "mixup",
    "normalize",
    "one_hot",
    "pad",
    "parquet",
    "peek_image_shape",
    "peek_video",
    "perspective",
    "pin_memory",
    "posterize",
    "prefetch",
    "python",
    "ragged",
    "rand_augment",
    "random",
    "random_affine",
    "random_apply",
    "random_choice",
    "random_crop",
    "random_erasing",
    "random_gaussian_blur",
    "random_grayscale",
    "random_horizontal_flip",
    "random_iou_crop",
    "random_perspective",
    "random_resized_crop",
    "random_rotation",
    "random_vertical_flip",
    "resize",
    "resized_crop",
    "rotate",
    "sanitize_bounding_boxes",
    "shape",
    "solarize",
    "stack",
    "sum",
    "table",
    "timeline",
    "to_device",
    "trivial_augment_wide",
    "vertical_flip",
    "video_folder",
    "webdataset",
    "where",
]
