"""WebP files against Pillow, at any crop and with damage."""

import random
import struct

import pytest
from crops import assert_crops_equal_pillow, verdicts
from PIL import Image
from support import encoded, opened, pixels, run

import forebay as fb

ALPHA_FLAG, ANIMATION_FLAG = 0x10, 0x02


def webp(height, width, channels=3, **options):
    levels = pixels(height, width, channels=channels)
    # Few levels of alpha are stored with a palette, which libwebp crops in a way of its own.
    levels[..., 3:] &= options.pop("alpha_mask", 0xFF)
    return encoded(Image.fromarray(levels), "WEBP", **options)


def chunk(kind, data):
    return kind + struct.pack("<I", len(data)) + data + bytes(len(data) % 2)


def three_bytes(*numbers):
    return b"".join(number.to_bytes(3, "little") for number in numbers)


def animation(still, corner, canvas, flags):
    """An animation with a background color, whose frames are `still` at `corner`. Pairs are x, then y."""
    width, height = opened(still).size
    place = three_bytes(corner[0] // 2, corner[1] // 2, width - 1, height - 1, 40) + b"\0"
    frame = chunk(b"ANMF", place + still[30 if still[12:16] == b"VP8X" else 12 :])
    header = chunk(
        b"VP8X", struct.pack("<I", ANIMATION_FLAG | flags) + three_bytes(canvas[0] - 1, canvas[1] - 1)
    )
    return chunk(b"RIFF", b"WEBP" + header + chunk(b"ANIM", b"\x10\x80\xf0\xff\0\0") + frame + frame)


KINDS = {
    "lossy": {"quality": 85},
    "coarse": {"quality": 5},
    "lossless": {"lossless": True},
    "lossy with alpha": {"channels": 4},
    "lossy with few alphas": {"channels": 4, "alpha_mask": 0xC0},
    "lossless with alpha": {"channels": 4, "lossless": True},
}


@pytest.mark.parametrize("kind", KINDS)
def test_any_crop(kind):
    for size in (1, 1), (2, 3), (16, 32), (67, 101):
        assert_crops_equal_pillow(webp(*size, **KINDS[kind]))


@pytest.mark.parametrize("filter", range(4))
def test_any_crop_with_each_filter_of_alpha(filter):
    file = bytearray(webp(50, 41, **KINDS["lossy with few alphas"]))
    at = file.index(b"ALPH") + 8
    file[at] = file[at] & ~0b1100 | filter << 2
    assert_crops_equal_pillow(bytes(file))


@pytest.mark.parametrize("flags", [0, ALPHA_FLAG])
@pytest.mark.parametrize("kind", ["lossy", "lossy with alpha", "lossless with alpha"])
def test_the_first_frame_lies_on_its_canvas(kind, flags):
    still = webp(13, 19, **KINDS[kind])
    for corner, canvas in ((0, 0), (19, 13)), ((0, 0), (20, 15)), ((6, 4), (25, 17)), ((2, 8), (40, 30)):
        assert_crops_equal_pillow(animation(still, corner, canvas, flags))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("kind", [*KINDS, "animated"])
def test_damage_gives_pillows_verdict_at_any_crop(kind):
    file = webp(45, 37, **KINDS[kind]) if kind in KINDS else animation(webp(20, 9), (2, 4), (37, 45), 0)
    draw, files = random.Random(0), []
    for _ in range(150):
        at = draw.randrange(draw.choice([60, len(file)]))
        damage = draw.choice([bytes([file[at] ^ 1 << draw.randrange(8)]), draw.randbytes(9), bytes(200)])
        files.append((file[:at] + damage + file[at + len(damage) :])[: len(file)])
    outcomes = verdicts(files)
    assert set(outcomes) == {"equal", "refused by both"}


def test_errors_name_their_cause():
    file = webp(45, 37)
    short = chunk(b"RIFF", b"WEBP" + chunk(b"VP8 ", file[20:-300]))
    for bad, cause in [
        (file[:-10], f"it has {len(file) - 10} of its {len(file)} bytes"),
        (short, "its data ends before the image does"),
        (file[:23] + b"???" + file[26:], "its header is invalid"),
        (animation(file, (2, 2), (37, 45), 0), "its chunks do not fit together"),
        (animation(file, (0, 0), (60000, 60000), 0), r"60000 x 60000 pixels.*raise max_pixels"),
    ]:
        with pytest.raises(fb.SampleError, match=cause):
            run(lambda x: fb.crop(fb.decode_image(x), 0, 0, 1, 1), [bad], "cpu")
