"""Image operators. Generated from crates/ops/src/operators by `cargo xtask operators`; do not edit.

Every number may also be a traced value, one for each sample. In place of an image, each function takes a nest
of an image with its boxes, masks, keypoints and labels, and applies one draw to all.
"""

# ruff: noqa: E501
from typing import Any

from ._arguments import Fill, Key, Points, choice, default, filter_name, flag, flat_points
from ._jointly import X, transformed
from ._value import Number, Numbers


def adjust_brightness(x: X, brightness_factor: Number, *, p: Number = 1.0, key: Key = None) -> X:
    """Blends with black: 0 is black, and 1 changes nothing.

    Args:
        p: The probability that a sample is changed.
    """
    return transformed("adjust_brightness", x, {"brightness_factor": brightness_factor, "p": p}, key)


def adjust_contrast(x: X, contrast_factor: Number, *, p: Number = 1.0, key: Key = None) -> X:
    """Blends with the mean gray: 0 is that gray, and 1 changes nothing.

    Args:
        p: The probability that a sample is changed.
    """
    return transformed("adjust_contrast", x, {"contrast_factor": contrast_factor, "p": p}, key)


def adjust_hue(x: X, hue_factor: Number, *, p: Number = 1.0, key: Key = None) -> X:
    """Turns the hue by a share of the circle, from -0.5 to 0.5.

    Args:
        p: The probability that a sample is changed.
    """
    return transformed("adjust_hue", x, {"hue_factor": hue_factor, "p": p}, key)


def adjust_saturation(x: X, saturation_factor: Number, *, p: Number = 1.0, key: Key = None) -> X:
    """Blends with the image in gray: 0 is that image, and 1 changes nothing.

    Args:
        p: The probability that a sample is changed.
    """
    return transformed("adjust_saturation", x, {"saturation_factor": saturation_factor, "p": p}, key)


def adjust_sharpness(x: X, sharpness_factor: Number, *, p: Number = 1.0, key: Key = None) -> X:
    """Blends with a smoothed image: 0 is that image, 1 changes nothing, and 2 sharpens.

    Args:
        p: The probability that a sample is changed.
    """
    return transformed("adjust_sharpness", x, {"sharpness_factor": sharpness_factor, "p": p}, key)


def affine(
    x: X,
    angle: Number,
    translate: Numbers,
    scale: Number,
    shear: Numbers,
    interpolation: Any = "nearest",
    fill: Fill = None,
    center: "Numbers | None" = None,
) -> X:
    """Turns the image clockwise, moves it by `(x, y)` pixels, scales it, and shears it by one or two angles.

    Args:
        interpolation: The filter.
        fill: The level, or that of each channel, outside the image.
        center: The `(x, y)` that stays in place. Without it, that is the middle.
    """
    return transformed(
        "affine",
        x,
        {
            "angle": angle,
            "translate": translate,
            "scale": scale,
            "shear": shear,
            "fill": default(fill, 0),
            "center": default(center),
        },
        interpolation=filter_name(interpolation),
    )


def auto_augment(
    x: X,
    policy: Any = "imagenet",
    interpolation: Any = "nearest",
    fill: "Numbers | None" = None,
    *,
    key: Key = None,
) -> X:
    """AutoAugment: applies a random pair of operations from a learned policy.

    Args:
        policy: The dataset that the policy was learned on: ImageNet, CIFAR-10 or SVHN.
        interpolation: The filter.
        fill: The level, or that of each channel, outside the image.
    """
    return transformed(
        "auto_augment",
        x,
        {"fill": default(fill, 0)},
        key,
        policy=choice("policy", policy, ["imagenet", "cifar10", "svhn"]),
        interpolation=filter_name(interpolation),
    )


def autocontrast(x: X, *, p: Number = 1.0, key: Key = None) -> X:
    """Stretches each channel to the full range.

    Args:
        p: The probability that a sample is changed.
    """
    return transformed("autocontrast", x, {"p": p}, key)


def color_jitter(
    x: X,
    brightness: "Numbers | None" = None,
    contrast: "Numbers | None" = None,
    saturation: "Numbers | None" = None,
    hue: "Numbers | None" = None,
    *,
    key: Key = None,
) -> X:
    """Changes brightness, contrast, saturation and hue at random, in a random order.

    Each takes `(low, high)`, or one number for how far it may stray either way.

    Args:
        brightness: The factor of brightness.
        contrast: The factor of contrast.
        saturation: The factor of saturation.
        hue: The turn of the hue, at most 0.5.
    """
    return transformed(
        "color_jitter",
        x,
        {
            "brightness": default(brightness, 0),
            "contrast": default(contrast, 0),
            "saturation": default(saturation, 0),
            "hue": default(hue, 0),
        },
        key,
    )


def crop(x: X, top: Number, left: Number, height: Number, width: Number) -> X:
    """Cuts out a rectangle, which is black outside the image."""
    return transformed("crop", x, {"top": top, "left": left, "height": height, "width": width})


def equalize(x: X, *, p: Number = 1.0, key: Key = None) -> X:
    """Flattens each channel's histogram.

    Args:
        p: The probability that a sample is changed.
    """
    return transformed("equalize", x, {"p": p}, key)


def gaussian_blur(x: X, kernel_size: Numbers, sigma: "Numbers | None" = None) -> X:
    """Blurs with a Gaussian. Its `kernel_size` is odd, and is one number or `(x, y)`.

    Args:
        sigma: The standard deviation, one number or `(x, y)`. Without it, it follows from the size.
    """
    return transformed("gaussian_blur", x, {"kernel_size": kernel_size, "sigma": default(sigma)})


def gaussian_noise(x: X, mean: Number = 0.0, sigma: Number = 0.1, clip: bool = True, *, key: Key = None) -> X:
    """Adds normal noise to each level.

    Args:
        mean: The mean, as a share of the full range, from -2 to 2.
        sigma: The standard deviation, as a share of the full range, at most 2.
        clip: Whether levels are clipped. Otherwise they wrap around.
    """
    return transformed("gaussian_noise", x, {"mean": mean, "sigma": sigma}, key, clip=flag("clip", clip))


def grayscale(x: X, num_output_channels: Number = 1) -> X:
    """Makes the image gray.

    Args:
        num_output_channels: The channels of the result, 1 or 3.
    """
    return transformed("grayscale", x, {"num_output_channels": num_output_channels})


def horizontal_flip(x: X) -> X:
    """Mirrors left to right."""
    return transformed("horizontal_flip", x, {})


def invert(x: X, *, p: Number = 1.0, key: Key = None) -> X:
    """Inverts all levels.

    Args:
        p: The probability that a sample is changed.
    """
    return transformed("invert", x, {"p": p}, key)


def pad(x: X, padding: Numbers, fill: Fill = 0, padding_mode: Any = "constant") -> X:
    """Pads by one number, by `(across, down)`, or by `(left, top, right, bottom)`.

    Args:
        fill: The level, or that of each channel, of constant padding.
        padding_mode: What the padding is made of: the fill, the edge, or the image reflected or symmetric.
    """
    return transformed(
        "pad",
        x,
        {"padding": padding, "fill": default(fill, 0)},
        padding_mode=choice("padding_mode", padding_mode, ["constant", "edge", "reflect", "symmetric"]),
    )


def perspective(
    x: X,
    startpoints: Points,
    endpoints: Points,
    interpolation: Any = "bilinear",
    fill: Fill = None,
    coefficients: "Numbers | None" = None,
) -> X:
    """Moves four points `(x, y)` from `startpoints` to `endpoints`. Without those, `coefficients` say how.

    Args:
        interpolation: The filter.
        fill: The level, or that of each channel, outside the image.
        coefficients: Pillow's eight coefficients, which lead from the result to the image.
    """
    return transformed(
        "perspective",
        x,
        {
            "startpoints": flat_points(startpoints),
            "endpoints": flat_points(endpoints),
            "fill": default(fill, 0),
            "coefficients": default(coefficients),
        },
        interpolation=filter_name(interpolation),
    )


def posterize(x: X, bits: Number, *, p: Number = 1.0, key: Key = None) -> X:
    """Keeps this many of each level's high bits.

    Args:
        p: The probability that a sample is changed.
    """
    return transformed("posterize", x, {"bits": bits, "p": p}, key)


def rand_augment(
    x: X,
    num_ops: Number = 2,
    magnitude: Number = 9,
    num_magnitude_bins: Number = 31,
    interpolation: Any = "nearest",
    fill: "Numbers | None" = None,
    *,
    key: Key = None,
) -> X:
    """RandAugment: applies a few random operations of one magnitude.

    Args:
        num_ops: How many operations are applied.
        magnitude: The magnitude, below the number of bins.
        num_magnitude_bins: How many magnitudes there are.
        interpolation: The filter.
        fill: The level, or that of each channel, outside the image.
    """
    return transformed(
        "rand_augment",
        x,
        {
            "num_ops": num_ops,
            "magnitude": magnitude,
            "num_magnitude_bins": num_magnitude_bins,
            "fill": default(fill, 0),
        },
        key,
        interpolation=filter_name(interpolation),
    )


def random_affine(
    x: X,
    degrees: Numbers,
    translate: "Numbers | None" = None,
    scale: "Numbers | None" = None,
    shear: "Numbers | None" = None,
    interpolation: Any = "nearest",
    fill: Fill = 0,
    center: "Numbers | None" = None,
    *,
    key: Key = None,
) -> X:
    """A random affine map, with an angle from `(low, high)` degrees or of at most one number either way.

    Args:
        translate: The most that the image moves, as shares of its width and its height.
        scale: The bounds of the scale.
        shear: The bounds of the shear along x, given as for the angle. Four numbers also shear along y.
        interpolation: The filter.
        fill: The level, or that of each channel, outside the image.
        center: The `(x, y)` that stays in place. Without it, that is the middle.
    """
    return transformed(
        "random_affine",
        x,
        {
            "degrees": degrees,
            "translate": default(translate, (0, 0)),
            "scale": default(scale, (1, 1)),
            "shear": default(shear, 0),
            "fill": default(fill, 0),
            "center": default(center),
        },
        key,
        interpolation=filter_name(interpolation),
    )


def random_crop(
    x: X,
    size: Numbers,
    padding: "Numbers | None" = None,
    pad_if_needed: bool = False,
    fill: Fill = 0,
    padding_mode: Any = "constant",
    *,
    key: Key = None,
) -> X:
    """Cuts out `(height, width)`, or a square, at a random place.

    Args:
        padding: Pads first, as `pad` does.
        pad_if_needed: Whether an image that is too small is padded on both sides. Otherwise it is a bad sample.
        fill: The level, or that of each channel, of constant padding.
        padding_mode: What the padding is made of: the fill, the edge, or the image reflected or symmetric.
    """
    return transformed(
        "random_crop",
        x,
        {"size": size, "padding": default(padding), "fill": default(fill, 0)},
        key,
        pad_if_needed=flag("pad_if_needed", pad_if_needed),
        padding_mode=choice("padding_mode", padding_mode, ["constant", "edge", "reflect", "symmetric"]),
    )


def random_gaussian_blur(x: X, kernel_size: Numbers, sigma: Numbers = (0.1, 2.0), *, key: Key = None) -> X:
    """Blurs with a Gaussian of a random standard deviation, as torchvision's class `GaussianBlur` does.

    Args:
        sigma: The bounds of the standard deviation.
    """
    return transformed("random_gaussian_blur", x, {"kernel_size": kernel_size, "sigma": sigma}, key)


def random_grayscale(x: X, p: Number = 0.1, *, key: Key = None) -> X:
    """Makes the image gray at random. It keeps its channels.

    Args:
        p: The probability that a sample is made gray.
    """
    return transformed("random_grayscale", x, {"p": p}, key)


def random_horizontal_flip(x: X, p: Number = 0.5, *, key: Key = None) -> X:
    """Mirrors left to right, or leaves the image as it is, at random.

    Args:
        p: The probability that a sample is mirrored.
    """
    return transformed("random_horizontal_flip", x, {"p": p}, key)


def random_perspective(
    x: X,
    distortion_scale: Number = 0.5,
    p: Number = 0.5,
    interpolation: Any = "bilinear",
    fill: Fill = 0,
    *,
    key: Key = None,
) -> X:
    """Moves each corner of the image inwards at random.

    Args:
        distortion_scale: How far a corner may move, as a share of half the image.
        p: The probability that a sample is changed.
        interpolation: The filter.
        fill: The level, or that of each channel, outside the image.
    """
    return transformed(
        "random_perspective",
        x,
        {"distortion_scale": distortion_scale, "p": p, "fill": default(fill, 0)},
        key,
        interpolation=filter_name(interpolation),
    )


def random_resized_crop(
    x: X,
    size: Numbers,
    scale: Numbers = (0.08, 1.0),
    ratio: Numbers = (3 / 4, 4 / 3),
    interpolation: Any = "bilinear",
    antialias: bool | None = True,
    *,
    like: Any = "pillow",
    key: Key = None,
) -> X:
    """Cuts out a rectangle of random area and aspect ratio, and resizes it to `(height, width)` or a square.

    Args:
        scale: The bounds of the crop's share of the area.
        ratio: The bounds of the crop's width over its height.
        interpolation: The filter.
        like: The library whose rounding is reproduced: Pillow 13, an earlier Pillow, or PyTorch on `uint8` tensors.
    """
    return transformed(
        "random_resized_crop",
        x,
        {"size": size, "scale": scale, "ratio": ratio},
        key,
        interpolation=filter_name(interpolation, antialias),
        like=choice("like", like, ["pillow", "pillow12", "torch"]),
    )


def random_rotation(
    x: X,
    degrees: Numbers,
    interpolation: Any = "nearest",
    expand: bool = False,
    center: "Numbers | None" = None,
    fill: Fill = 0,
    *,
    key: Key = None,
) -> X:
    """Turns the image by an angle from `(low, high)` degrees, or by at most one number either way.

    Args:
        interpolation: The filter.
        expand: Whether the result is enlarged to hold the whole image.
        center: The `(x, y)` that stays in place. Without it, that is the middle.
        fill: The level, or that of each channel, outside the image.
    """
    return transformed(
        "random_rotation",
        x,
        {"degrees": degrees, "center": default(center), "fill": default(fill, 0)},
        key,
        interpolation=filter_name(interpolation),
        expand=flag("expand", expand),
    )


def random_vertical_flip(x: X, p: Number = 0.5, *, key: Key = None) -> X:
    """Mirrors top to bottom, or leaves the image as it is, at random.

    Args:
        p: The probability that a sample is mirrored.
    """
    return transformed("random_vertical_flip", x, {"p": p}, key)


def resize(
    x: X,
    size: "Numbers | None",
    interpolation: Any = "bilinear",
    max_size: "Number | None" = None,
    antialias: bool | None = True,
    *,
    like: Any = "pillow",
) -> X:
    """Resizes to `(height, width)`, or the short side to one number, keeping the aspect ratio.

    Args:
        interpolation: The filter.
        max_size: The most that the long side may be. The image is shrunk further to fit.
        like: The library whose rounding is reproduced: Pillow 13, an earlier Pillow, or PyTorch on `uint8` tensors.
    """
    return transformed(
        "resize",
        x,
        {"size": default(size), "max_size": default(max_size)},
        interpolation=filter_name(interpolation, antialias),
        like=choice("like", like, ["pillow", "pillow12", "torch"]),
    )


def resized_crop(
    x: X,
    top: Number,
    left: Number,
    height: Number,
    width: Number,
    size: Numbers,
    interpolation: Any = "bilinear",
    antialias: bool | None = True,
    *,
    like: Any = "pillow",
) -> X:
    """Cuts out a rectangle, which is black outside the image, and resizes it as `resize` does.

    Args:
        interpolation: The filter.
        like: The library whose rounding is reproduced: Pillow 13, an earlier Pillow, or PyTorch on `uint8` tensors.
    """
    return transformed(
        "resized_crop",
        x,
        {"top": top, "left": left, "height": height, "width": width, "size": size},
        interpolation=filter_name(interpolation, antialias),
        like=choice("like", like, ["pillow", "pillow12", "torch"]),
    )


def rotate(
    x: X,
    angle: Number,
    interpolation: Any = "nearest",
    expand: bool = False,
    center: "Numbers | None" = None,
    fill: Fill = None,
) -> X:
    """Turns the image counter-clockwise by `angle` degrees.

    Args:
        interpolation: The filter.
        expand: Whether the result is enlarged to hold the whole image.
        center: The `(x, y)` that stays in place. Without it, that is the middle.
        fill: The level, or that of each channel, outside the image.
    """
    return transformed(
        "rotate",
        x,
        {"angle": angle, "center": default(center), "fill": default(fill, 0)},
        interpolation=filter_name(interpolation),
        expand=flag("expand", expand),
    )


def solarize(x: X, threshold: Number, *, p: Number = 1.0, key: Key = None) -> X:
    """Inverts the levels from `threshold` up.

    Args:
        p: The probability that a sample is changed.
    """
    return transformed("solarize", x, {"threshold": threshold, "p": p}, key)


def trivial_augment_wide(
    x: X,
    num_magnitude_bins: Number = 31,
    interpolation: Any = "nearest",
    fill: "Numbers | None" = None,
    *,
    key: Key = None,
) -> X:
    """TrivialAugment: applies one random operation, of a random magnitude from a wide range.

    Args:
        num_magnitude_bins: How many magnitudes there are.
        interpolation: The filter.
        fill: The level, or that of each channel, outside the image.
    """
    return transformed(
        "trivial_augment_wide",
        x,
        {"num_magnitude_bins": num_magnitude_bins, "fill": default(fill, 0)},
        key,
        interpolation=filter_name(interpolation),
    )


def vertical_flip(x: X) -> X:
    """Mirrors top to bottom."""
    return transformed("vertical_flip", x, {})
