"""PNG files with every filter, against Pillow, at any crop and with damage."""

import random
import struct
import zlib

import numpy as np
import pytest
from crops import assert_crops_equal_pillow, verdicts
from PIL import Image
from support import png_chunk, run

import forebay as fb

COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


def filtered_rows(height, width, channels, filters):
    """Any bytes are valid after a row's filter. Small differences make ties in Paeth's filter."""
    rng = np.random.default_rng([height, width])
    spread = rng.choice([2, 5, 128], (height, 1))
    rows = rng.integers(-spread, spread, (height, 1 + width * channels)).astype(np.uint8)
    rows[:, 0] = rng.choice(filters, height)
    return rows


def png(size, channels, deflated):
    header = struct.pack(">IIBBBBB", size[1], size[0], 8, COLOR_TYPES[channels], 0, 0, 0)
    parts = [(b"IDAT", deflated[at : at + 500]) for at in range(0, len(deflated), 500)]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        png_chunk(*each) for each in [(b"IHDR", header), *parts, (b"IEND", b"")]
    )


@pytest.mark.parametrize("filters", [range(5), [2, 3, 4], [4]], ids=str)
@pytest.mark.parametrize("channels", COLOR_TYPES)
def test_any_crop(device, channels, filters):
    for size in (1, 1), (1, 20), (20, 1), (8, 7), (67, 101):
        file = png(size, channels, zlib.compress(filtered_rows(*size, channels, filters)))
        assert assert_crops_equal_pillow(file, device) == (device != "cpu")


@pytest.mark.parametrize("strategy", [zlib.Z_FILTERED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE, zlib.Z_FIXED])
def test_each_of_zlibs_strategies(device, strategy):
    deflater = zlib.compressobj(memLevel=5, strategy=strategy)
    file = png((40, 50), 3, deflater.compress(filtered_rows(40, 50, 3, range(5))) + deflater.flush())
    assert assert_crops_equal_pillow(file, device) == (device != "cpu")


SIZE = 30, 21
ROWS = filtered_rows(*SIZE, 3, range(5))


def test_data_past_the_last_row_is_ignored():
    assert_crops_equal_pillow(png(SIZE, 3, zlib.compress(ROWS.tobytes() + bytes(100))))


def test_transparency_after_the_pixels_counts(device):
    file = png(SIZE, 1, zlib.compress(filtered_rows(*SIZE, 1, [0])))
    late = png_chunk(b"tRNS", b"\0\1") + file[-12:]
    for early in b"", png_chunk(b"tRNS", b"\0\0"):
        assert_crops_equal_pillow(file[:33] + early + file[33:-12] + late, device)


def test_a_file_that_ends_within_its_orientation_is_refused():
    exif = Image.Exif()
    exif[0x112] = 6
    file = png(SIZE, 3, zlib.compress(ROWS))[:-12] + png_chunk(b"eXIf", exif.tobytes()[6:])
    assert run(fb.decode_image, [file], "cpu")[0].shape[:2] == SIZE[::-1]
    for missing in 1, 4, 5:
        with pytest.raises(fb.SampleError, match=r"truncated.*orientation"):
            run(fb.decode_image, [file[:-missing]], "cpu")


def test_damage_below_the_crop_is_noticed():
    unknown_filter = ROWS.copy()
    unknown_filter[-1, 0] = 5
    sound = png(SIZE, 3, zlib.compress(ROWS))
    for bad, cause in [
        (png(SIZE, 3, zlib.compress(unknown_filter)), "filter"),
        (png(SIZE, 3, zlib.compress(ROWS[:-1])), "enough data"),
        (png(SIZE, 3, zlib.compress(ROWS)[:-4] + bytes(4)), "(?i:checksum)"),
        (sound[:-13] + bytes([sound[-13] ^ 1]) + sound[-12:], "CRC"),
    ]:
        with pytest.raises(fb.SampleError, match=f"truncated or damaged.*{cause}"):
            run(lambda x: fb.crop(fb.decode_image(x), 0, 0, 1, 1), [bad], "cpu")


def test_damage_behind_good_checksums_gives_pillows_pixels_or_an_error():
    deflated, draw, files = zlib.compress(ROWS), random.Random(0), []
    for _ in range(200):
        damaged = bytearray(deflated)
        damaged[draw.randrange(len(damaged))] ^= 1 << draw.randrange(8)
        files.append(png(SIZE, 3, bytes(damaged)))
    found = verdicts(files)
    assert "refused by both" in found and "refused by Pillow" not in found
