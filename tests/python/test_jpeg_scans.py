"""JPEG files with unusual scans and with damage, against Pillow."""

import itertools
import random
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from crops import assert_crops_equal_pillow
from numpy.testing import assert_array_equal
from PIL import Image
from support import encoded, jpeg, opened, pixels, run

import forebay as fb

SOI, EOI = b"\xff\xd8", b"\xff\xd9"
DHT, SOS, DQT = 0xC4, 0xDA, 0xDB


def segments(file):
    """The marker segments between the start and the end marker. A scan includes its data."""
    found, at = [], 2
    while file[at : at + 2] != EOI:
        end = at + 2 + int.from_bytes(file[at + 2 : at + 4], "big")
        if file[at + 1] == SOS:
            end = re.compile(b"\xff[^\x00\xd0-\xd7]").search(file, end).start()
        found.append(file[at:end])
        at = end
    return found


def joined(parts):
    return SOI + b"".join(parts) + EOI


def with_sampling(height, width, sampling, **options):
    """A file whose components have these (across, down) blocks in an MCU, which Pillow cannot write.

    Each component is the scans and the tables of a gray file of its size.
    """
    most = np.max(sampling, axis=0)
    frame = struct.pack(">BHHB", 8, height, width, len(sampling))
    parts = []
    for number, (across, down) in enumerate(sampling):
        frame += bytes([number + 1, across << 4 | down, 0])
        size = -(-height * down // most[1]), -(-width * across // most[0])
        for part in segments(jpeg(*size, seed=number, mode="L", quality=90 - 20 * number, **options)):
            if part[1] == SOS:
                parts.append(part[:5] + bytes([number + 1]) + part[6:])
            elif part[1] in (DHT, DQT, 0xDD):
                parts.append(part)
    marker = b"\xff\xc2" if options.get("progressive") else b"\xff\xc0"
    return joined([marker + struct.pack(">H", len(frame) + 2) + frame, *parts])


def assert_equals_pillow_at_any_crop(file):
    expected, draw = np.array(opened(file)), random.Random(len(file))
    assert_array_equal(run(fb.decode_image, [file], "cpu")[0], expected)
    top, left = (draw.randrange(side) for side in expected.shape[:2])
    height, width = draw.randint(1, len(expected) - top), draw.randint(1, expected.shape[1] - left)
    cropped = run(lambda x: fb.crop(fb.decode_image(x), top, left, height, width), [file], "cpu")[0]
    assert_array_equal(cropped, expected[top : top + height, left : left + width])


@pytest.mark.parametrize("options", [{}, {"progressive": True, "restart_marker_blocks": 2}], ids=str)
@pytest.mark.parametrize(
    "sampling",
    [
        [(3, 1), (1, 1), (1, 1)],
        [(1, 3), (1, 1), (1, 3)],
        [(4, 2), (2, 1), (1, 2)],
        [(2, 2), (2, 1), (1, 2)],
        [(1, 1), (2, 2), (2, 2)],
        [(4, 4), (1, 1), (2, 4)],
        [(2, 2), (1, 1), (1, 1), (2, 2)],
        [(2, 3)],
    ],
    ids=str,
)
def test_any_sampling_with_tables_that_change_between_scans(sampling, options):
    for size in (1, 1), (5, 4), (17, 33), (70, 61):
        assert_equals_pillow_at_any_crop(with_sampling(*size, sampling, **options))


@pytest.mark.parametrize("size", [(1, 1), (9, 20), (17, 8), (33, 47), (56, 70)])
@pytest.mark.parametrize(
    "options", [{"subsampling": "4:2:0"}, {"subsampling": "4:4:4"}, {"mode": "L"}], ids=str
)
def test_a_script_that_leaves_out_bands_or_refinements(size, options):
    parts = segments(jpeg(*size, progressive=True, **options))
    for end in (at + 1 for at, part in enumerate(parts) if part[1] == SOS):
        assert_equals_pillow_at_any_crop(joined(parts[:end]))
    is_chroma_ac = lambda part: part[1] == SOS and part[4] == 1 and part[5] > 1  # noqa: E731
    assert_equals_pillow_at_any_crop(joined(itertools.filterfalse(is_chroma_ac, parts)))


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("scans").glob("*.jpg")), ids=lambda p: p.stem
)
def test_kernels_take_any_script(device, path):
    assert assert_crops_equal_pillow(path.read_bytes(), device, ["RGB"]) == (device != "cpu")


@pytest.mark.parametrize("options", [{}, {"progressive": True, "restart_marker_blocks": 2}], ids=str)
def test_kernels_take_tables_that_change_between_scans(device, options):
    for luma, size in itertools.product([(1, 1), (1, 2), (2, 2)], [(5, 4), (33, 41)]):
        file = with_sampling(*size, [luma, (1, 1), (1, 1)], **options)
        assert assert_crops_equal_pillow(file, device, ["RGB"]) == (device != "cpu")


def test_a_frame_of_motion_jpeg_has_the_usual_codes(device):
    file = joined(part for part in segments(jpeg(40, 56)) if part[1] != DHT)
    assert_array_equal(run(fb.decode_image, [file], device)[0], opened(file))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"optimize": True}], ids=str)
def test_a_tail_of_zeros_is_refused(options):
    file = jpeg(40, 56, **options)
    with fb.Pipeline(lambda s: fb.decode_image(s["image"]), device="cpu", framework="numpy") as pipeline:
        for length in range(file.rindex(bytes([0xFF, SOS])) + 14, len(file) - 1, 3):
            with pytest.raises(fb.SampleError, match="unfinished"):
                pipeline.run({"image": [file[:length].ljust(len(file), b"\0")]})


@pytest.mark.parametrize(
    "options",
    [{}, {"progressive": True}, {"progressive": True, "restart_marker_rows": 1}, {"mode": "CMYK"}],
    ids=str,
)
def test_damage_gives_pillows_pixels_or_an_error(options):
    file, draw, accepted = jpeg(45, 67, **options), random.Random(0), 0
    with fb.Pipeline(lambda s: fb.decode_image(s["image"]), device="cpu", framework="numpy") as pipeline:
        for _ in range(600):
            at, length = draw.randrange(file.index(bytes([0xFF, SOS])), len(file)), draw.randint(1, 40)
            damaged = file[:at] + draw.choice(
                [
                    bytes([file[at] ^ 1 << draw.randrange(8)]) + file[at + 1 :],
                    bytes(length) + file[at + length :],
                    file[at + length :],
                    EOI,
                ]
            )
            try:
                image = pipeline.run({"image": [damaged]})[0]
                expected = opened(damaged)
            except (fb.SampleError, OSError):
                continue
            accepted += 1
            assert_array_equal(image, expected, f"damage at byte {at}")
    assert accepted > 20


@pytest.mark.parametrize("progressive", [False, True])
def test_values_that_overflow_equal_pillow(device, progressive):
    # Blocks of stripes have only a first row of coefficients, which libjpeg treats apart.
    noise = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
    files = []
    for levels in pixels(24, 40), noise, np.repeat(noise[:1], 24, axis=0):
        parts = segments(encoded(Image.fromarray(levels), "JPEG", progressive=progressive, quality=100))
        for step in 40, 130, 255:
            files.append(joined(part[:5] + bytes([step] * 64) if part[1] == DQT else part for part in parts))
    for file, image in zip(files, run(fb.decode_image, files, device), strict=True):
        assert_array_equal(image, opened(file))


def test_what_a_file_cannot_hold_is_refused():
    file = jpeg(16, 16, progressive=True)
    parts = segments(file)
    scans = [at for at, part in enumerate(parts) if part[1] == SOS]
    for bad, cause in [
        (file.replace(b"\x08\x00\x10\x00\x10", b"\x08\x40\x00\x40\x00"), "cannot hold 16384 x 16384 pixels"),
        (joined([*parts, parts[-1]]), "a scan is repeated"),
        (joined(parts[: scans[1]] + parts[scans[1] + 1 :]), "one before it is missing"),
        (with_sampling(20, 20, [(3, 1), (2, 1), (1, 1)]), "fractional subsampling"),
    ]:
        with pytest.raises(fb.SampleError, match=cause):
            run(fb.decode_image, [bad], "cpu")


def test_markers_and_tables_that_pillow_refuses_are_refused():
    plain, progressive = segments(jpeg(16, 16)), segments(jpeg(16, 16, progressive=True))
    dc_code = next(at for at, part in enumerate(plain) if part[1] == DHT)
    unused_code = b"\xff\xc4\x01\x3f\x13" + bytes(14) + bytes([150, 150]) + bytes(300)
    for parts, cause in [
        ([*plain, b"\xff\x40"], "a marker that does not belong"),
        ([part for part in progressive if part[1] != DHT], "Huffman table is missing"),
        ([*plain[:-1], plain[dc_code][:-1] + b"\x10", plain[-1]], "Huffman table is missing or invalid"),
        ([unused_code, *plain], "tables is malformed"),
    ]:
        with pytest.raises(OSError):
            opened(joined(parts))
        with pytest.raises(fb.SampleError, match=cause):
            run(fb.decode_image, [joined(parts)], "cpu")
