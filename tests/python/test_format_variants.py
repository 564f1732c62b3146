"""The rarer ways in which files store their pixels and their orientation, against Pillow."""

import io
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps, PngImagePlugin
from support import encoded, jpeg, opened, pixels, run

import forebay as fb

PHOTO = Image.fromarray(pixels(23, 37))
NOISE = np.random.default_rng(0).integers(0, 65536, (45, 67, 3), np.uint16)


def assert_equals_pillow(file, modes=("RGB", "RGBA", "L")):
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    for mode in modes:
        image = run(lambda x, mode=mode: fb.decode_image(x, mode), [file], "cpu")[0]
        assert_array_equal(image, np.atleast_3d(upright.convert(mode)), mode)


def exif(*orientations):
    """An EXIF block from the type and the packed value of each tag. A value of 8 bytes must come alone."""
    entries = b"".join(
        struct.pack("<HHI4s", 0x0112, kind, 1, value if len(value) <= 4 else struct.pack("<I", 26))
        for kind, value in orientations
    )
    return (
        b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(orientations)) + entries + bytes(4) + orientations[0][1]
    )


@pytest.mark.parametrize(
    ("kind", "value"),
    [(1, "B"), (3, "H"), (4, "I"), (6, "b"), (7, "B"), (8, "h"), (9, "i"), (11, "f"), (12, "d"), (5, "II")],
)
def test_an_orientation_of_any_type(kind, value):
    packed = struct.pack(f"<{value}", *[6, 1][: len(value)])
    assert_equals_pillow(jpeg(20, 30, exif=exif((kind, packed)), xmp=b'<x tiff:Orientation="3"/>'), ["RGB"])


def test_the_first_of_two_orientations_counts():
    file = jpeg(20, 30, exif=exif((3, b"\3"), (3, b"\6")))
    assert_array_equal(run(fb.decode_image, [file], "cpu")[0], np.array(opened(file))[::-1, ::-1])


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("add", [PngImagePlugin.PngInfo.add_text, PngImagePlugin.PngInfo.add_itxt])
def test_an_orientation_in_the_text_of_a_png(add, compressed):
    block = exif((3, b"\6"))
    for keyword, text in [
        ("Raw profile type exif", f"\nexif\n{len(block)}\n{block[:9].hex()}\n{block[9:].hex()}\n"),
        ("XML:com.adobe.xmp", "<tiff:Orientation>6</tiff:Orientation>"),
    ]:
        info = PngImagePlugin.PngInfo()
        add(info, keyword, text, zip=compressed)
        file = encoded(PHOTO, "PNG", pnginfo=info)
        assert run(fb.peek_image_shape, [file], "cpu")[0].tolist() == [37, 23, 3]
        assert_equals_pillow(file)


def test_a_png_without_its_last_chunk():
    for missing in range(1, 13):
        assert_equals_pillow(encoded(PHOTO, "PNG")[:-missing], ["RGB"])


@pytest.mark.parametrize("masks", [(), (0xF800, 0x7E0, 0x1F), (0x7C00, 0x3E0, 0x1F)], ids=str)
def test_a_bmp_of_16_bits(masks):
    start = 54 + 4 * len(masks)
    header = struct.pack("<2sIIIIiiHHI20x", b"BM", start + 2**17, 0, start, 40, 256, 256, 1, 16, len(masks))
    every_pixel = np.arange(2**16, dtype="<u2").tobytes()
    assert_equals_pillow(header + struct.pack(f"<{len(masks)}I", *masks) + every_pixel)


@pytest.mark.parametrize("white", [2, 6, 100, 254, 256, 510, 4095, 65535])
def test_a_pnm_of_any_range(white):
    levels = (NOISE % np.uint32(white + 1)).astype("u1" if white < 256 else ">u2")
    assert_equals_pillow(b"P6 67 45 %d\n" % white + levels.tobytes())
    if white < 256:
        assert_equals_pillow(b"P5 201 45 %d\n" % white + levels.tobytes())


def test_a_ppm_of_16_bits_that_uses_12():
    file = b"P6 67 45 65535\n" + (NOISE >> 4).astype(">u2").tobytes()
    with pytest.raises(fb.SampleError, match="nearly black"):
        run(fb.decode_image, [file], "cpu")
    assert_array_equal(run(lambda x: fb.decode_image(x, bits=12), [file], "cpu")[0], NOISE >> 8)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_a_tiff_in_ycbcr(compression):
    levels = np.random.default_rng(0).integers(0, 256, (2**16, 3), np.uint8)
    levels[:, 1:] = np.arange(2**16, dtype=np.uint16).view(np.uint8).reshape(-1, 2)
    file = encoded(Image.frombytes("YCbCr", (256, 256), levels.tobytes()), "TIFF", compression=compression)
    assert_equals_pillow(file)


@pytest.mark.parametrize("tags", [{}, {262: 0}, {266: 2}, {292: 4}, {278: 5}], ids=str)
def test_a_tiff_in_group_3(tags):
    assert_equals_pillow(encoded(PHOTO.convert("1"), "TIFF", compression="group3", tiffinfo=tags))


def test_a_tiff_in_two_dimensional_group_3_is_named():
    file = encoded(PHOTO.convert("1"), "TIFF", compression="group3", tiffinfo={292: 1})
    with pytest.raises(fb.SampleError, match=r"unsupported.*Group 3"):
        run(fb.decode_image, [file], "cpu")


def test_a_tiff_in_tiles_and_planes(capfd):
    # 3 planes of 2 x 3 tiles, each of 16 x 16 samples.
    tiles = (
        np.pad(PHOTO, [(0, 9), (0, 11), (0, 0)]).reshape(2, 16, 3, 16, 3).transpose(4, 0, 2, 1, 3).tobytes()
    )
    lists = struct.pack("<36H", *range(8, 8 + len(tiles), 256), *[256] * 18)
    tags = {256: 37, 257: 23, 258: 8, 262: 2, 277: 3, 284: 2, 322: 16, 323: 16}
    entries = [struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items()]
    entries += [struct.pack("<HHII", 324 + at, 3, 18, 8 + len(tiles) + 36 * at) for at in (0, 1)]
    directory = struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)
    file = struct.pack("<2sHI", b"II", 42, 8 + len(tiles) + len(lists)) + tiles + lists + directory
    assert_array_equal(opened(file), PHOTO)
    assert_equals_pillow(file)
    assert capfd.readouterr().err == ""
