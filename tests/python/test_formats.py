"""Every image format and mode against Pillow."""

import io
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from support import encoded, jpeg, opened, pixels, png_chunk, run

import forebay as fb

pytestmark = pytest.mark.filterwarnings("ignore:Palette images with Transparency")

RGBA = Image.fromarray(pixels(23, 37, channels=4))


def picture(mode):
    return RGBA.convert("RGB").quantize(13) if mode == "P" else RGBA.convert(mode)


FILES = {
    f"{format}-{mode}{options or ''}": (format, mode, options)
    for format, modes, options in [
        ("PNG", "1 L LA P RGB RGBA", {}),
        ("PNG", "P", {"transparency": bytes([0, 99, 200])}),
        ("PNG", "L", {"transparency": 100}),
        ("WEBP", "RGB RGBA", {"lossless": True}),
        ("WEBP", "RGB RGBA", {"quality": 70}),
        ("GIF", "L P", {}),
        ("GIF", "P", {"transparency": 2, "interlace": False}),
        ("BMP", "1 L P RGB", {}),
        ("TIFF", "1 L LA P RGB RGBA CMYK", {}),
        ("TIFF", "P RGB", {"compression": "tiff_lzw"}),
        ("TIFF", "L RGB", {"compression": "tiff_adobe_deflate"}),
        ("TIFF", "RGB", {"compression": "packbits"}),
        ("TIFF", "1", {"compression": "group4"}),
        ("TIFF", "RGB YCbCr", {"compression": "jpeg"}),
        ("TIFF", "P", {"big_tiff": True}),
        ("PPM", "1 L RGB", {}),
        ("JPEG", "L RGB", {}),
    ]
    for mode in modes.split()
}


def decoded(file, mode="RGB", device="cpu", **options):
    return run(lambda x: fb.decode_image(x, mode, **options), [file], device)[0]


def as_pillow(file, mode):
    return np.atleast_3d(opened(file, mode))


@pytest.mark.parametrize("name", FILES)
def test_equals_pillow(name):
    format, stored, options = FILES[name]
    file = encoded(picture(stored), format, **options)
    for mode in "RGB", "RGBA", "L":
        assert_array_equal(decoded(file, mode), as_pillow(file, mode), mode)
    if stored == "P" or (stored == "L" and format != "GIF"):
        assert_array_equal(decoded(file, "P"), np.atleast_3d(Image.open(io.BytesIO(file))))
    elif stored.startswith("RGB"):
        with pytest.raises(fb.SampleError, match="palette or a grey image"):
            decoded(file, "P")


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_a_mixed_batch_is_right_and_in_order(device, mode):
    files = [encoded(picture(stored), format, **options) for format, stored, options in FILES.values()]
    files[3:3] = [jpeg(1, 1), jpeg(33, 31, progressive=True), jpeg(40, 9, restart_marker_blocks=1)]
    for file, image in zip(files, run(lambda x: fb.decode_image(x, mode), files, device), strict=True):
        assert_array_equal(image, opened(file, mode))


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_a_palette_with_transparency_at_any_depth(bits):
    image = RGBA.convert("RGB").quantize(2**bits)
    file = encoded(image, "PNG", bits=bits, transparency=bytes([7, 0]))
    assert_array_equal(decoded(file, "P")[..., 0], image)
    for mode in "RGB", "RGBA":
        assert_array_equal(decoded(file, mode), opened(file, mode))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_rescaled(format):
    levels = np.linspace(0, 65535, 23 * 37).astype(np.uint16).reshape(23, 37)
    image = decoded(encoded(Image.fromarray(levels), format), "L")[..., 0]
    assert np.abs(image - levels / 257).max() <= 1


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG", "TIFF"])
def test_an_animation_gives_its_first_frame(format):
    frames = [picture("RGB"), picture("RGB").rotate(90)]
    file = encoded(frames[0], format, save_all=True, append_images=frames[1:], lossless=True)
    assert_array_equal(decoded(file), opened(file))


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_orientation(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encoded(picture("RGB"), format, exif=exif, lossless=True)
    upright = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    assert_array_equal(decoded(file), upright)
    assert_array_equal(decoded(file, exif_transpose=False), picture("RGB"))
    cropped = run(lambda x: fb.resized_crop(fb.decode_image(x), 3, 7, 11, 9, (11, 9)), [file], "cpu")
    assert_array_equal(cropped[0], upright[3:14, 7:16])


@pytest.mark.parametrize("name", [name for name in FILES if "JPEG" not in name])
def test_a_file_cut_anywhere_is_refused_or_whole(name):
    format, stored, options = FILES[name]
    file = encoded(picture(stored), format, **options)
    with fb.Pipeline(
        lambda s: fb.decode_image(s["image"], "RGBA"), device="cpu", framework="numpy"
    ) as pipeline:
        whole = pipeline.run({"image": [file]})
        for length in range(0, len(file), 1 + len(file) // 150):
            try:
                image = pipeline.run({"image": [file[:length]]})
            except fb.SampleError:
                continue
            assert_array_equal(image, whole, f"{length} of {len(file)} bytes")


def test_a_header_that_claims_too_much_is_refused():
    header = b"IHDR" + struct.pack(">IIBBBBB", 60000, 60000, 8, 2, 0, 0, 0)
    png = encoded(picture("RGB"), "PNG")
    gif = encoded(picture("P"), "GIF")
    bmp = encoded(picture("RGB"), "BMP")
    for file in [
        png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:],
        gif[:6] + struct.pack("<HH", 60000, 60000) + gif[10:],
        bmp[:18] + struct.pack("<II", 60000, 60000) + bmp[26:],
        b"P6 60000 60000 255\n",
    ]:
        with pytest.raises(fb.SampleError, match=r"60000 x 60000 pixels.*raise max_pixels"):
            decoded(file)


def test_what_cannot_be_decoded_is_named():
    floats = encoded(Image.fromarray(np.ones((3, 3), np.float32)), "TIFF")
    for file, what in [(floats, "TIFF of IEEEFP"), (encoded(picture("RGB"), "JPEG2000"), "JPEG 2000")]:
        with pytest.raises(fb.SampleError, match=what):
            decoded(file)


def test_the_jpeg_suites(device, corpus):
    paths = sorted(corpus.glob("formats/jpegsuite/*/*.jpg")) + sorted(corpus.glob("formats/jpeg-sub*/*.jp*g"))
    pipeline = fb.Pipeline(lambda s: fb.decode_image(s["image"]), device=device, framework="numpy")
    wrong, compared = [], 0
    for path in paths:
        try:
            expected = None if path.parent.name.startswith("l") else opened(path.read_bytes())
        except OSError:
            expected = None
        if expected is None:
            with pytest.raises(fb.SampleError, match=r"lossless|JPEG-LS|12-bit|DNL"):
                pipeline.run({"image": [path.read_bytes()]})
            continue
        compared += 1
        try:
            difference = np.abs(pipeline.run({"image": [path.read_bytes()]})[0].astype(int) - expected).max()
        except fb.SampleError as error:
            difference = error.reason
        if difference not in (0, int("cmyk" in path.name and "arithmetic" in path.parent.name)):
            wrong.append(f"{path.parent.name}/{path.name}: {difference}")
    assert not wrong, "\n".join(wrong)
    assert compared > 200


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
def test_the_png_suite(corpus, mode):
    paths, wrong = sorted(corpus.glob("formats/pngsuite/*.png")), []
    for path in paths:
        file, image = path.read_bytes(), Image.open(path)
        expected = as_pillow(file, mode)
        if image.mode == "I;16":  # Pillow clips these.
            levels = np.array(image)
            alpha = np.where(levels == image.info.get("transparency", -1), 0, 255)
            expected = np.dstack([levels / 257] * 3 + [alpha])[..., : len(mode)]
        if np.abs(decoded(file, mode) - expected.astype(float)).max() > (file[24] == 16):
            wrong.append(path.name)
    assert len(paths) > 150 and wrong == []


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_a_mask_of_16_bits_keeps_its_ids(format):
    ids = np.arange(12, dtype=np.uint16).reshape(3, 4, 1)
    files = [encoded(Image.fromarray(ids[..., 0] * factor), format) for factor in (1, 100)]
    np.testing.assert_array_equal(run(lambda x: fb.decode_image(x, "P"), files[:1], "cpu")[0], ids)
    with pytest.raises(fb.SampleError, match="above 255"):
        run(lambda x: fb.decode_image(x, "P"), files[1:], "cpu")


def test_a_tiff_with_the_lowest_bit_first():
    file = encoded(Image.fromarray(pixels(9, 11)), "TIFF", tiffinfo={266: 2})
    np.testing.assert_array_equal(run(fb.decode_image, [file], "cpu")[0], Image.open(io.BytesIO(file)))


def test_parts_of_a_tiff_that_dwarf_it_are_refused():
    image = Image.fromarray(pixels(16, 16))
    tiled = encoded(image, "TIFF", tiffinfo={400: 2**32 - 16}).replace(
        b"\x90\x01\x04\x00", b"\x42\x01\x04\x00"
    )
    framed = encoded(image, "TIFF", compression="jpeg").replace(
        b"\x08\x00\x10\x00\x10", b"\x08\x3e\x80\x3e\x80"
    )
    for file in tiled, framed:
        with pytest.raises(fb.SampleError, match="but a part of"):
            run(fb.decode_image, [file], "cpu")


def png_of(samples, bits, colour_type=0, extra=()):
    """A PNG from rows of packed samples, for the depths that Pillow does not write."""
    header = struct.pack(">IIBBBBB", samples.shape[1], len(samples), bits, colour_type, 0, 0, 0)
    rows = b"".join(b"\0" + row.tobytes() for row in packed(samples, bits))
    chunks = [(b"IHDR", header), *extra, (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*each) for each in chunks)


def tiff_of(values, bits):
    strip = packed(values, bits).tobytes()
    tags = {
        256: values.shape[1],
        257: len(values),
        258: bits,
        262: 1,
        273: 8,
        278: len(values),
        279: len(strip),
    }
    entries = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return (
        struct.pack("<2sHI", b"II", 42, 8 + len(strip))
        + strip
        + struct.pack("<H", len(tags))
        + entries
        + bytes(4)
    )


def packed(samples, bits):
    if bits == 16:
        return samples.astype(">u2")
    each = np.unpackbits(samples.astype(np.uint8)[..., None], axis=-1)[..., -bits:]
    return np.packbits(each.reshape(len(samples), -1), axis=1)


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("PNG", {}),
        ("PNG", {"transparency": 0}),
        ("BMP", {}),
        ("PPM", {}),
        ("TIFF", {}),
        ("TIFF", {"compression": "group4"}),
        ("TIFF", {"tiffinfo": {262: 0}}),
    ],
    ids=str,
)
def test_a_mask_of_one_bit_has_the_ids_0_and_1(format, options):
    is_set = pixels(9, 21)[..., 0] > 128
    assert_array_equal(decoded(encoded(Image.fromarray(is_set), format, **options), "P")[..., 0], is_set * 1)


@pytest.mark.parametrize("bits", [2, 4])
def test_a_mask_of_few_bits_keeps_its_ids(bits):
    ids = pixels(6, 13)[..., 0] % 2**bits
    pgm = b"P5 13 6 %d\n" % (2**bits - 1) + ids.tobytes()
    for file in png_of(ids, bits), png_of(ids, bits, extra=[(b"tRNS", b"\0\0")]), tiff_of(ids, bits), pgm:
        assert_array_equal(decoded(file, "P")[..., 0], ids)
        assert_array_equal(decoded(file, "RGBA"), opened(file, "RGBA"))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
@pytest.mark.parametrize("bits", [8, 10, 12])
def test_16_bits_that_use_fewer_need_their_range(format, bits):
    levels = np.linspace(0, 2**bits - 1, 23 * 37).astype(np.uint16).reshape(23, 37)
    file = encoded(Image.fromarray(levels), format)
    with pytest.raises(fb.SampleError, match=f"only {2**bits - 1}.*bits="):
        decoded(file)
    assert_array_equal(decoded(file, "L", bits=bits)[..., 0], levels >> bits - 8)
    assert_array_equal(decoded(file, "L", bits=16)[..., 0], levels >> 8)


def test_the_whole_file_decides_its_range(device):
    def corner(brightest, **options):
        levels = np.zeros((20, 20), np.uint16)
        levels[0, 0], levels[-1, -1] = min(brightest, 300), brightest
        file = encoded(Image.fromarray(levels), "PNG")
        return run(lambda x: fb.crop(fb.decode_image(x, "L", **options), 0, 0, 1, 1), [file], device)[
            0
        ].item()

    assert (corner(0), corner(4096), corner(4095, bits=12)) == (0, 1, 18)
    for brightest in 1, 4095:
        with pytest.raises(fb.SampleError, match="nearly black"):
            corner(brightest)
    with pytest.raises(fb.SampleError, match="takes 13 bits, but decode_image has bits=12"):
        corner(4096, bits=12)


@pytest.mark.parametrize(("colour_type", "channels"), [(4, 2), (2, 3), (6, 4)])
def test_the_range_holds_for_colours_but_not_for_alpha(colour_type, channels):
    expected = pixels(5, 7, channels=channels)
    samples = expected.astype(np.uint16) << 4
    if channels != 3:
        samples[..., -1] <<= 4
    file = png_of(samples, 16, colour_type)
    assert_array_equal(decoded(file, "RGBA", bits=12), Image.fromarray(expected).convert("RGBA"))
    with pytest.raises(fb.SampleError, match="nearly black"):
        decoded(file)


def test_bits_leave_alone_a_file_that_states_its_own_range():
    values = np.arange(200, dtype=">u2").reshape(10, 20)
    pgm = b"P5 20 10 4095\n" + values.tobytes()
    for options in {}, {"bits": 12}:
        assert_array_equal(decoded(pgm, "L", **options)[..., 0], values >> 4)
    assert_array_equal(decoded(pgm, "P")[..., 0], values)
    assert_array_equal(decoded(encoded(RGBA, "PNG"), "RGBA", bits=12), RGBA)
    with pytest.raises(fb.GraphError, match="bits"):
        decoded(pgm, bits=17)
