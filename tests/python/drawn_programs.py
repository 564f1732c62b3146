"""Draws image operations. Each function gives the ops of a program, and what Pillow makes of the image."""

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torchvision.transforms import functional as v1

FILTERS = {resampling.name.lower(): resampling for resampling in Image.Resampling}
TRANSPOSES = {
    "FLIP_LEFT_RIGHT": [{"flip": "horizontal"}],
    "FLIP_TOP_BOTTOM": [{"flip": "vertical"}],
    "ROTATE_90": ["transpose", {"flip": "vertical"}],
    "ROTATE_180": [{"flip": "horizontal"}, {"flip": "vertical"}],
    "ROTATE_270": ["transpose", {"flip": "horizontal"}],
    "TRANSPOSE": ["transpose"],
    "TRANSVERSE": ["transpose", {"flip": "horizontal"}, {"flip": "vertical"}],
}
BUILT_IN = "BLUR CONTOUR DETAIL EDGE_ENHANCE EDGE_ENHANCE_MORE EMBOSS FIND_EDGES SHARPEN SMOOTH SMOOTH_MORE"


def any_size(rng):
    return [rng.choice([1, 2, 3]) if rng.random() < 0.1 else rng.randint(4, 70) for _ in range(2)]


def any_color(rng, image):
    """Four levels for a program, and as many as the image has channels for Pillow."""
    color = [rng.randrange(256) for _ in range(4)]
    return color, tuple(color[: len(image.mode)])


def crop(rng, image):
    (top, left), (height, width) = [rng.randint(-5, side - 1) for side in image.size[::-1]], any_size(rng)
    ops = [{"crop": {"corner": [top, left], "size": [height, width]}}]
    return ops, image.crop((left, top, left + width, top + height))


def paste_onto_a_color(rng, image):
    (top, left), size = [rng.randint(-5, 20) for _ in range(2)], any_size(rng)
    color, theirs = any_color(rng, image)
    result = Image.new(image.mode, size[::-1], theirs)
    result.paste(image, (left, top))
    return [{"crop": {"corner": [-top, -left], "size": size, "border": {"constant": color}}}], result


def flatten(rng, image):
    image = image.convert("RGBA")
    color, _ = any_color(rng, image)
    result = Image.new("RGB", image.size, tuple(color[:3]))
    result.paste(image, mask=image.getchannel("A"))
    return [{"convert": "RGBA"}, {"flatten": color}], result


def erase(rng, image):
    (top, left), (height, width) = [rng.randint(-9, side) for side in image.size[::-1]], any_size(rng)
    (color, theirs), result = any_color(rng, image), image.copy()
    result.paste(theirs, (left, top, left + width, top + height))
    return [{"erase": {"corner": [top, left], "size": [height, width], "color": color}}], result


def transpose(rng, image):
    name = rng.choice(list(TRANSPOSES))
    return TRANSPOSES[name], image.transpose(Image.Transpose[name])


def resize(rng, image):
    name, size, region, gap = rng.choice(list(FILTERS)), any_size(rng), None, None
    if rng.random() < 0.6:
        draw = rng.choice([rng.uniform, rng.randint])
        (left, right), (top, bottom) = (sorted(draw(0, side) for _ in range(2)) for side in image.size)
        if right > left and bottom > top:
            region = [left, top, right, bottom]
            if rng.random() < 0.3:
                size = [max(int(bottom - top), 1), max(int(right - left), 1)]
    if rng.random() < 0.4:
        size, gap = [max(side // 6, 1) for side in size], rng.choice([1.0, 1.5, 2.0, 3.0])
    ops = [{"resize": {"size": size, "filter": name, "region": region, "reducing_gap": gap}}]
    return ops, image.resize(size[::-1], FILTERS[name], region and tuple(region), gap)


def reduce(rng, image):
    rows, columns = rng.randint(1, 7), rng.randint(1, 7)
    return [{"reduce": [rows, columns]}], image.reduce((columns, rows))


def transform(rng, image):
    name, size = rng.choice(["nearest", "bilinear", "bicubic"]), any_size(rng)
    color, theirs = any_color(rng, image)
    # Round numbers put many results on a whole level, or within rounding of one.
    digits = rng.choice([0, 1, 1, 2, 17])
    spreads = zip([1, 0, 0, 0, 1, 0], [0.4, 0.4, 9, 0.4, 0.4, 9], strict=True)
    coefficients = [round(rng.gauss(middle, spread), digits) for middle, spread in spreads]
    method = rng.choice([Image.Transform.AFFINE] * 2 + [Image.Transform.PERSPECTIVE])
    if method == Image.Transform.PERSPECTIVE:
        coefficients += [rng.gauss(0, 0.01) for _ in range(2)]
    ops = [{"warp": {"coefficients": coefficients, "size": size, "filter": name, "fill": color}}]
    return ops, image.transform(size[::-1], method, coefficients, FILTERS[name], fillcolor=theirs)


def convert(rng, image):
    mode = rng.choice(["L", "RGB", "RGBA"])
    return [{"convert": mode}], image.convert(mode)


def point(rng, image):
    table = rng.randbytes(256 * len(image.mode))
    return [{"lookup": table.hex()}], image.point(list(table))


def enhance(rng, image):
    what = rng.choice(["brightness", "color", "contrast", "sharpness"])
    factor = rng.choice([0, 1, round(rng.uniform(0, 2), 1), rng.uniform(-1, 3)])
    enhancer = getattr(ImageEnhance, what.title())(image)
    return [{"enhance": {"what": what, "factor": factor}}], enhancer.enhance(factor)


def image_ops(rng, image):
    """These take no RGBA."""
    ops = [{"convert": "RGB"}] if image.mode == "RGBA" else []
    image = image.convert("RGB") if ops else image
    options = {
        "cutoff": rng.choice([(0, 0), (2, 2), (rng.uniform(0, 60), rng.uniform(0, 60))]),
        "ignore": rng.choice([[], [0], [0, 128, 255]]),
        "preserve_tone": rng.random() < 0.3,
    }
    ramp = Image.frombytes("L", (256, 1), bytes(range(256)))
    colorized = np.array(ImageOps.colorize(ramp, "navy", "gold"))[0].T.tobytes()
    turn = rng.uniform(-0.5, 0.5)
    more, apply = rng.choice(
        [
            ([{"autocontrast": options}], lambda: ImageOps.autocontrast(image, **options)),
            (["equalize"], lambda: ImageOps.equalize(image)),
            (["gray"], lambda: ImageOps.grayscale(image).convert(image.mode)),
            ([{"hue": int(turn * 255) % 256}], lambda: v1.adjust_hue(image, turn)),
            (
                [{"convert": "L"}, {"convert": "RGB"}, {"lookup": colorized.hex()}],
                lambda: ImageOps.colorize(image.convert("L"), "navy", "gold"),
            ),
        ]
    )
    return ops + more, apply()


def blur(rng, image):
    name, blur = rng.choice([("box_blur", ImageFilter.BoxBlur), ("gaussian_blur", ImageFilter.GaussianBlur)])
    y, x = (rng.choice([0, 1, 2, rng.uniform(0.1, 2), rng.uniform(0, 30)]) for _ in range(2))
    return [{name: [y, x]}], image.filter(blur((x, y)))


def kernel(rng, image):
    own = ImageFilter.Kernel((3, 3), [rng.gauss(0.1, 0.3) for _ in range(9)], 1.1, rng.uniform(-9, 9))
    chosen = rng.choice([own, getattr(ImageFilter, rng.choice(BUILT_IN.split()))])
    _, scale, offset, weights = chosen.filterargs
    return [{"kernel": {"weights": list(weights), "scale": scale, "offset": offset}}], image.filter(chosen)


OPERATIONS = [
    crop,
    paste_onto_a_color,
    flatten,
    erase,
    transpose,
    resize,
    reduce,
    transform,
    convert,
    point,
    enhance,
    image_ops,
    blur,
    kernel,
]
