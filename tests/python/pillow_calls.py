"""Images from every kind of origin, and calls on them with drawn arguments, some of which are wrong.

Each function takes a `random.Random`, and draws the same whether or not the image records.
"""

import copy
import io
import pickle

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter, ImageOps, ImageStat, PngImagePlugin
from support import encoded, pixels


def _files():
    def picture(mode, height=29, width=41):
        rgba = Image.fromarray(pixels(height, width, channels=4))
        return rgba.convert("RGB").quantize(13) if mode == "P" else rgba.convert(mode)

    def turned(orientation):
        exif = Image.Exif()
        exif[0x0112] = orientation
        return exif.tobytes()

    text = PngImagePlugin.PngInfo()
    text.add_text("Title", "A picture")
    recordable = [
        encoded(picture("RGB"), "JPEG"),
        encoded(picture("RGB", 64, 23), "JPEG", subsampling=0, comment=b"tall"),
        encoded(picture("RGB", 33, 50), "JPEG", progressive=True, exif=turned(6)),
        encoded(picture("RGB", 40, 40), "JPEG", subsampling=1, exif=turned(7)) + b"a trailer \xff\xc0",
        encoded(picture("L"), "JPEG"),
        encoded(picture("RGB"), "PNG", pnginfo=text, exif=turned(3)),
        encoded(picture("RGB"), "PNG", transparency=(1, 2, 3)),
        encoded(picture("RGBA"), "PNG"),
        encoded(picture("RGBA", 37, 20), "PNG"),
        encoded(picture("L"), "PNG"),
        encoded(picture("P"), "PNG"),
        encoded(picture("P"), "PNG", bits=8, transparency=2),
    ]
    others = [
        encoded(picture("CMYK"), "JPEG"),
        encoded(picture("LA"), "PNG"),
        encoded(picture("1"), "PNG"),
        encoded(picture("RGB"), "BMP"),
        encoded(picture("P"), "GIF"),
        encoded(picture("RGB"), "PNG", save_all=True, append_images=[picture("RGB").rotate(9)]),
        recordable[0][:-150],
        recordable[7][:-150],
    ]
    return recordable, others


RECORDABLE_FILES, OTHER_FILES = _files()


def new_image(rng):
    kind = rng.random()
    if kind < 0.8:
        return Image.open(io.BytesIO(rng.choice(RECORDABLE_FILES if kind < 0.73 else OTHER_FILES)))
    array = pixels(rng.randint(1, 30), rng.randint(1, 30), channels=rng.choice([1, 3, 4]))
    array = array[..., 0].copy() if array.shape[2] == 1 else array
    return Image.fromarray(array[::-1] if rng.random() < 0.3 else array)


def seldom(rng, usual, *odd):
    return rng.choice(odd) if rng.random() < 0.08 else usual


def size(rng):
    width, height = rng.randint(1, 60), rng.randint(1, 60)
    odd = [(0, height), (-1, 3), (width + 0.5, height), [width, height], np.array([width, height]), (width,)]
    return seldom(rng, (width, height), *odd, (np.int64(width), np.int32(height)), ("3", "4"))


def box(rng, image, margin=0, draw=None):
    draw = draw or rng.randint
    left, right = sorted(draw(-margin, image.width + margin) for _ in range(2))
    top, bottom = sorted(draw(-margin, image.height + margin) for _ in range(2))
    usual = (left, top, right, bottom)
    return seldom(rng, usual, list(usual), usual[::-1], usual[:3], (0, 0, *image.size), (900, 900, 909, 905))


def color(rng, image):
    levels = tuple(rng.randrange(256) for _ in image.getbands())
    usual = rng.choice([levels, levels, levels[0], "#8040c0"])
    return seldom(rng, usual, None, 0x11223344, (300, -5, 7), (1, 2), 0.5, list(levels), "no color")


def resampling(rng):
    return seldom(rng, rng.choice(list(Image.Resampling)), 3, 99)


def warping(rng):
    return seldom(rng, rng.choice([Image.NEAREST, Image.BILINEAR, Image.BICUBIC]), Image.LANCZOS)


def affine(rng):
    exact = [rng.choice([1, 1, 0.5]), 0, rng.randint(-9, 9), 0, 1, rng.choice([0, 2.5])]
    drawn = [
        rng.gauss(mean, spread) for mean, spread in zip([1, 0, 0, 0, 1, 0], [0.3, 0.3, 6] * 2, strict=True)
    ]
    return seldom(rng, rng.choice([exact, drawn, drawn]), drawn[:5], np.array(drawn), [1, 0.1, 4e4, 0, 1, 0])


def radius(rng):
    return seldom(rng, rng.choice([rng.uniform(0, 4), rng.randint(0, 3)]), (1.5, 0), (0.3, 2), 70, -1, "1")


def mode(rng):
    return seldom(
        rng, rng.choice(["L", "RGB", "RGB", "RGBA"]), "RGBa", "P", "1", "LA", "HSV", "F", "XYZ", None
    )


def table(rng, image):
    levels = [rng.randrange(256) for _ in range(256 * len(image.getbands()))]
    odd = [levels[:-1], [level * 1.7 - 90 for level in levels], np.array(levels), lambda level: 300 - level]
    return seldom(rng, rng.choice([levels, lambda level: level // 2]), *odd)


def kernel(rng):
    side = seldom(rng, rng.choice([3, 5]), 7)
    weights = [rng.choice([rng.randint(-2, 5), rng.random()]) for _ in range(side * side)]
    return ImageFilter.Kernel((side, side), weights, seldom(rng, 11, None, -3.5), rng.choice([0, 0, 17.5]))


def enhance(rng, image):
    enhancer = getattr(ImageEnhance, rng.choice(["Brightness", "Color", "Contrast", "Sharpness"]))(image)
    if rng.random() < 0.1:
        image.paste(color(rng, image), box(rng, image))
    factor = seldom(rng, rng.uniform(0, 2), 0, 1, -0.7, "1", np.float32(0.3))
    return seldom(rng, enhancer.enhance(factor), enhancer.degenerate)


def onto_canvas(rng, image):
    canvas = Image.new(seldom(rng, image.mode, "RGB", "L"), size(rng), color(rng, image))
    canvas.paste(image, (rng.randint(-20, 40), rng.randint(-20, 40)))
    return canvas


def flatten(rng, image):
    image = image.convert("RGBA")
    canvas = Image.new("RGB", rng.choice([image.size, (35, 35)]), rng.choice(["white", (9, 99, 199)]))
    alpha = rng.choice([image, image.split()[3], image.getchannel("A")])
    mask = seldom(rng, alpha, image.split()[0], ImageOps.flip(image))
    canvas.paste(image, rng.choice([None, (3, -2)]), mask)
    return canvas


def autocontrast(rng, image):
    cutoff = seldom(rng, rng.choice([0, 0, 2, 7.5, (1, 20)]), 60, 100, -1, [1, 2])
    ignore = seldom(rng, None, 0, [255, 3], -1, 256)
    return ImageOps.autocontrast(image, cutoff, ignore=ignore, preserve_tone=rng.random() < 0.3)


BUILT_IN_FILTERS = [ImageFilter.BLUR, ImageFilter.CONTOUR, ImageFilter.EMBOSS(), ImageFilter.SHARPEN]

# Calls that are recorded, given the usual arguments.
KNOWN = {
    "load": lambda rng, image: image.load() is None,
    "copy": lambda rng, image: rng.choice([copy.copy, Image.Image.copy])(image),
    "convert": lambda rng, image: image.convert(mode(rng)),
    "crop": lambda rng, image: image.crop(box(rng, image, 9, rng.choice([rng.randint, rng.uniform]))),
    "transpose": lambda rng, image: image.transpose(seldom(rng, rng.choice(list(Image.Transpose)), 7, 1.0)),
    "resize": lambda rng, image: image.resize(size(rng), resampling(rng)),
    "resize a region": lambda rng, image: image.resize(
        size(rng), resampling(rng), box(rng, image, 0, rng.choice([rng.randint, rng.uniform]))
    ),
    "resize in two steps": lambda rng, image: image.resize(
        (7, 5), resampling(rng), None, rng.uniform(0.9, 3)
    ),
    "reduce": lambda rng, image: image.reduce(
        seldom(rng, rng.choice([2, 3, (1, 4), (5, 2)]), 1, 0, 90), rng.choice([None, box(rng, image)])
    ),
    "thumbnail": lambda rng, image: image.thumbnail((rng.randint(9, 40),) * 2, resampling(rng)),
    "rotate": lambda rng, image: image.rotate(
        rng.choice([rng.uniform(-180, 180), 90, 45]),
        warping(rng),
        rng.random() < 0.5,
        fillcolor=color(rng, image),
    ),
    "affine": lambda rng, image: image.transform(
        size(rng), Image.AFFINE, affine(rng), warping(rng), fillcolor=rng.choice([None, color(rng, image)])
    ),
    "perspective": lambda rng, image: image.transform(
        image.size, Image.PERSPECTIVE, [*affine(rng), rng.gauss(0, 0.01), rng.gauss(0, 0.01)], warping(rng)
    ),
    "extent": lambda rng, image: image.transform(size(rng), Image.EXTENT, box(rng, image, 5), warping(rng)),
    "point": lambda rng, image: image.point(table(rng, image)),
    "kernel": lambda rng, image: image.filter(rng.choice([kernel(rng), rng.choice(BUILT_IN_FILTERS)])),
    "gaussian blur": lambda rng, image: image.filter(ImageFilter.GaussianBlur(radius(rng))),
    "box blur": lambda rng, image: image.filter(ImageFilter.BoxBlur(radius(rng))),
    "erase": lambda rng, image: image.paste(color(rng, image), box(rng, image, 9)),
    "onto a canvas": onto_canvas,
    "flatten": flatten,
    "enhance": enhance,
    "autocontrast": autocontrast,
    "equalize": lambda rng, image: ImageOps.equalize(image),
    "invert": lambda rng, image: ImageOps.invert(image),
    "posterize": lambda rng, image: ImageOps.posterize(image, rng.randint(1, 8)),
    "solarize": lambda rng, image: ImageOps.solarize(image, rng.randint(0, 256)),
    "colorize": lambda rng, image: ImageOps.colorize(image.convert("L"), "navy", "yellow"),
    "expand": lambda rng, image: ImageOps.expand(image, rng.choice([3, (1, 0, 7, 2), -2]), color(rng, image)),
    "pad": lambda rng, image: ImageOps.pad(image, size(rng), color=rng.choice([None, color(rng, image)])),
    "fit": lambda rng, image: ImageOps.fit(image, size(rng), resampling(rng), rng.choice([0, 0.1])),
    "upright": lambda rng, image: ImageOps.exif_transpose(image, in_place=rng.random() < 0.5),
    "exif": lambda rng, image: dict(image.getexif()),
}


class CoreFilter(ImageFilter.MultibandFilter):
    """Hands the core to C, which takes only a real one."""

    def filter(self, image):
        return image.chop_add(image)


def draw(rng, image):
    ImageDraw.Draw(image).ellipse((2, 2, 17, 11), color(rng, image))


def through_pixel_access(rng, image):
    access = image.load()
    view = image.copy()
    access[0, 0] = access[image.width - 1, image.height - 1]
    return view


def leave_block(rng, image):
    with image:
        return image.copy() if rng.random() < 0.7 else None


# Calls that need the pixels, or that change an image in a way that is not recorded.
UNKNOWN = {
    "array": lambda rng, image: np.array(image).tobytes(),
    "array and back": lambda rng, image: Image.fromarray(np.asarray(image)),
    "getpixel": lambda rng, image: image.getpixel((0, 0)),
    "putpixel": lambda rng, image: image.putpixel((0, 0), color(rng, image)),
    "pixel access": through_pixel_access,
    "draw": draw,
    "statistics": lambda rng, image: ImageStat.Stat(image).sum,
    "bounds": lambda rng, image: (image.getbbox(), image.getextrema()),
    "save": lambda rng, image: encoded(image, rng.choice(["PNG", "JPEG"])),
    "pickle": lambda rng, image: pickle.loads(pickle.dumps(image)).copy(),
    "deepcopy": lambda rng, image: copy.deepcopy(image).copy(),
    "split": lambda rng, image: rng.choice(image.split()),
    "merge": lambda rng, image: Image.merge(image.mode, image.split()[::-1]),
    "putalpha": lambda rng, image: image.putalpha(rng.choice([77, image.convert("L")])),
    "putpalette": lambda rng, image: image.putpalette([rng.randrange(256) for _ in range(768)]),
    "getpalette": lambda rng, image: image.getpalette(),
    "quantize": lambda rng, image: image.quantize(7),
    "median": lambda rng, image: image.filter(ImageFilter.MedianFilter),
    "unsharp": lambda rng, image: image.filter(ImageFilter.UnsharpMask()),
    "own filter": lambda rng, image: image.filter(CoreFilter()),
    "quad": lambda rng, image: image.transform(
        (9, 9), Image.QUAD, (0, 0, 1, 20, 22, 19, 18, 2), warping(rng)
    ),
    "matrix": lambda rng, image: image.convert("L", (0.2, 0.3, 0.5, 0)),
    "core": lambda rng, image: (image.load(), type(image.im))[1],
    "draft": lambda rng, image: image.draft(rng.choice([None, "L", "RGB"]), (rng.randint(5, 40),) * 2),
    "seek": lambda rng, image: image.seek(rng.randint(0, 1)),
    "verify": lambda rng, image: image.verify(),
    "with": leave_block,
    "close": lambda rng, image: image.close(),
}

# Calls on two images, which may be one and the same.
PAIRED = {
    "paste": lambda rng, image, other: image.paste(other, (rng.randint(-5, 9), 2)),
    "paste through a mask": lambda rng, image, other: image.paste(color(rng, image), mask=other.convert("L")),
    "blend": lambda rng, image, other: Image.blend(image, other.resize(image.size), 0.3),
    "blend with itself": lambda rng, image, other: Image.blend(image, image.copy(), 1.3),
    "composite": lambda rng, image, other: Image.composite(image, image.rotate(9), image.convert("L")),
    "alpha composite": lambda rng, image, other: image.alpha_composite(other.convert("RGBA")),
    "difference": lambda rng, image, other: ImageChops.difference(image, other),
    "equal": lambda rng, image, other: image == other,
}
