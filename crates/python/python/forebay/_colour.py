"""Changes of colour and small filters on uint8 images, with the results of torchvision on Pillow.

Every number may also be a traced value. `p` is the probability that a sample is changed. In a nest, what
is not an image passes unchanged.
"""

from ._together import Key, X, default, flag, transformed
from ._value import Number, Numbers


def adjust_brightness(x: X, brightness_factor: Number, *, p: Number = 1.0, key: Key = None) -> X:
    """Blends with black: 0 is black, and 1 changes nothing."""
    return transformed("adjust_brightness", x, {"brightness_factor": brightness_factor, "p": p}, key)


def adjust_contrast(x: X, contrast_factor: Number, *, p: Number = 1.0, key: Key = None) -> X:
    """Blends with the mean grey: 0 is that grey, and 1 changes nothing."""
    return transformed("adjust_contrast", x, {"contrast_factor": contrast_factor, "p": p}, key)


def adjust_saturation(x: X, saturation_factor: Number, *, p: Number = 1.0, key: Key = None) -> X:
    """Blends with the image in grey: 0 is that image, and 1 changes nothing."""
    return transformed("adjust_saturation", x, {"saturation_factor": saturation_factor, "p": p}, key)


def adjust_sharpness(x: X, sharpness_factor: Number, *, p: Number = 1.0, key: Key = None) -> X:
    """Blends with a smoothed image: 0 is that image, 1 changes nothing, and 2 sharpens."""
    return transformed("adjust_sharpness", x, {"sharpness_factor": sharpness_factor, "p": p}, key)


def adjust_hue(x: X, hue_factor: Number, *, p: Number = 1.0, key: Key = None) -> X:
    """Turns the hue by a share of the circle, from -0.5 to 0.5."""
    return transformed("adjust_hue", x, {"hue_factor": hue_factor, "p": p}, key)


def posterize(x: X, bits: Number, *, p: Number = 1.0, key: Key = None) -> X:
    """Keeps this many of each level's high bits."""
    return transformed("posterize", x, {"bits": bits, "p": p}, key)


def solarize(x: X, threshold: Number, *, p: Number = 1.0, key: Key = None) -> X:
    """Inverts the levels from `threshold` up."""
    return transformed("solarize", x, {"threshold": threshold, "p": p}, key)


def invert(x: X, *, p: Number = 1.0, key: Key = None) -> X:
    """Inverts all levels."""
    return transformed("invert", x, {"p": p}, key)


def autocontrast(x: X, *, p: Number = 1.0, key: Key = None) -> X:
    """Stretches each channel to the full range."""
    return transformed("autocontrast", x, {"p": p}, key)


def equalize(x: X, *, p: Number = 1.0, key: Key = None) -> X:
    """Flattens each channel's histogram."""
    return transformed("equalize", x, {"p": p}, key)


def grayscale(x: X, num_output_channels: int = 1) -> X:
    """Makes the image grey, in 1 or 3 channels."""
    return transformed("grayscale", x, {"num_output_channels": num_output_channels})


def random_grayscale(x: X, p: Number = 0.1, *, key: Key = None) -> X:
    """Makes the image grey with probability `p`. It keeps its channels."""
    return transformed("random_grayscale", x, {"p": p}, key)


def color_jitter(
    x: X,
    brightness: "Numbers | None" = None,
    contrast: "Numbers | None" = None,
    saturation: "Numbers | None" = None,
    hue: "Numbers | None" = None,
    *,
    key: Key = None,
) -> X:
    """Changes all four in a random order. Each takes `(low, high)`, or how far it may stray either way."""
    given = {"brightness": brightness, "contrast": contrast, "saturation": saturation, "hue": hue}
    return transformed("color_jitter", x, {name: default(bounds, 0) for name, bounds in given.items()}, key)


def gaussian_blur(x: X, kernel_size: Numbers, sigma: "Numbers | None" = None) -> X:
    """Blurs with a Gaussian. Its odd size and its `sigma` are one number, or `(x, y)`."""
    return transformed("gaussian_blur", x, {"kernel_size": kernel_size, "sigma": default(sigma)})


def random_gaussian_blur(x: X, kernel_size: Numbers, sigma: Numbers = (0.1, 2.0), *, key: Key = None) -> X:
    """Blurs with a `sigma` from `(low, high)`, as torchvision's class GaussianBlur does."""
    return transformed("random_gaussian_blur", x, {"kernel_size": kernel_size, "sigma": sigma}, key)


def gaussian_noise(x: X, mean: Number = 0.0, sigma: Number = 0.1, clip: bool = True, *, key: Key = None) -> X:
    """Adds normal noise, as shares of the full range. Without `clip`, levels wrap around."""
    return transformed("gaussian_noise", x, {"mean": mean, "sigma": sigma}, key, clip=flag("clip", clip))
