"""Which files are recorded, and what becomes of a recording image in the hands of a dataset."""

import gc
import inspect
import io
import pickle
import random
import struct
import threading
import weakref
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageEnhance, ImageFile, ImageOps, JpegImagePlugin
from PIL.Image import open as open_image
from PIL.ImageOps import equalize
from recorded_images import EFFORT, check_replay
from support import encoded, jpeg, opened, pixels

from forebay.torch._recording import hooks
from forebay.torch._recording.pillow import arrays, installed, recipe_of
from forebay.torch._recording.state import recording

PHOTO = jpeg(45, 61)
PROGRESSIVE = jpeg(45, 61, progressive=True)
PICTURE = Image.fromarray(pixels(45, 61))
PNG = encoded(PICTURE, "PNG")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(PHOTO)
    return tmp_path / "photo.jpg"


def test_paths_files_and_bytes_are_recorded(path):
    with recording() as notes, path.open("rb") as file:
        images = [open_image(place) for place in (path, str(path), file, io.BytesIO(PHOTO))]
        handle = images[0].fp
        assert [recipe_of(image).source.file for image in images] == [PHOTO] * 4
        assert handle.closed and not file.closed
    assert notes == [] and {type(image) for image in images} == {JpegImagePlugin.JpegImageFile}


def test_views_share_one_source_and_a_gray_file_needs_no_op():
    with recording():
        image = opened(jpeg(20, 30, mode="L"))
        assert recipe_of(image).ops == ()
        assert recipe_of(image.rotate(9)).source is recipe_of(image.resize((5, 5))).source


def test_nothing_is_recorded_outside_a_fetch_or_on_another_thread():
    images = []
    with recording():
        thread = threading.Thread(target=lambda: images.append(opened(PHOTO)))
        thread.start(), thread.join()
    images.append(opened(PHOTO))
    with recording():
        assert list(map(recipe_of, images)) == [None, None]


def test_a_file_may_be_deleted_or_rewritten_once_it_is_loaded(path):
    with recording():
        with Image.open(path) as image:
            view = image.convert("RGB")
        path.write_bytes(b"gone")
        path.unlink()
        assert recipe_of(view).source.file == PHOTO
    assert view == opened(PHOTO)


@pytest.mark.parametrize(
    "file",
    [
        jpeg(9, 9, mode="CMYK"),
        PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xc4")] + b"\xff\xd9",
        PHOTO[:2] + b"\xff\xff" + PHOTO[2:],
        *(encoded(PICTURE, format) for format in ("WEBP", "TIFF", "BMP", "GIF")),
        *(encoded(PICTURE.convert(mode), "PNG") for mode in ("1", "P", "LA")),
        encoded(Image.fromarray(np.ones((3, 3), np.uint16)), "PNG"),
    ],
    ids=lambda file: "",
)
def test_other_files_record_from_pillows_pixels(file):
    with recording() as notes:
        recipe = recipe_of(opened(file).rotate(9))
    assert notes == [] and recipe.source.was_decoded
    check_replay([(recipe, opened(file).rotate(9))], "cpu")


@pytest.mark.parametrize("options", [{}, {"mode": "L"}, {"restart_marker_blocks": 2}], ids=str)
def test_a_progressive_file_stays_encoded(options, device):
    file = jpeg(45, 61, progressive=True, **options)
    with recording(can_be_repeated=False):
        recipe = recipe_of(opened(file).rotate(9))
    assert recipe.source.file == file
    check_replay([(recipe, opened(file).rotate(9))], device)


@pytest.mark.parametrize("mode", ["L", "P", "RGBA"])
def test_a_png_records_from_its_pixels_where_the_fetch_cannot_be_repeated(mode):
    file = encoded(PICTURE.convert(mode), "PNG")
    with recording(can_be_repeated=False):
        image = Image.open(io.BytesIO(file)).rotate(9)
        recipe = recipe_of(image)
    plain = Image.open(io.BytesIO(file)).rotate(9)
    assert recipe.source.was_decoded and image == plain
    check_replay([(recipe, plain)], "cpu")


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "TIFF", "MPO"])
def test_later_frames_are_pillows(format):
    file = encoded(PICTURE, format, save_all=True, append_images=[PICTURE.rotate(9)])

    def frames():
        image = Image.open(io.BytesIO(file))
        return [image.seek(at) or image.copy() for at in (0, 1, 0, 1)]

    with recording():
        ours = frames()
    assert ours == frames()


def test_decoded_pixels_are_bounded_for_an_image_and_for_a_batch(monkeypatch):
    monkeypatch.setattr(arrays, "_MOST_DECODED_BYTES", 2 * 45 * 61 * 3)
    with recording() as notes:
        assert recipe_of(opened(encoded(Image.new("L", (2048, 1025)), "BMP"))) is None
        assert [recipe_of(opened(encoded(PICTURE, "BMP"))) is None for _ in range(3)] == [False, False, True]
    assert "2 megapixels" in notes[0].reason and "256 MiB" in notes[-1].reason


def test_a_note_says_why_a_conversion_is_not_recorded():
    with recording() as notes:
        opened(PHOTO).convert("HSV")
        image = opened(PHOTO)
        for _ in range(60):
            image = image.convert("L").rotate(9).convert("RGB")
    assert "from RGB to HSV" in notes[0].reason and "after 100 steps" in notes[1].reason


def test_a_note_names_the_users_line_once_for_each_file():
    with recording() as notes:
        image = opened(PHOTO)
        views = image.rotate(9), image.rotate(18)
        np.array(views[0]), (line := inspect.currentframe().f_lineno)
        views[1].getpixel((0, 0))
        ImageDraw.Draw(opened(PHOTO))
        Image.new("RGB", (9, 9)).getpixel((0, 0))
    assert notes == [
        ("conversion to a NumPy array cannot be recorded", __file__, line),
        ("PIL.ImageDraw.Draw cannot be recorded", __file__, line + 2),
    ]


@pytest.mark.parametrize("file", [PHOTO[:-200], PNG[:-200]], ids=["JPEG", "PNG"])
def test_a_truncated_file_raises_where_it_is_loaded(file, monkeypatch):
    with recording():
        image = Image.open(io.BytesIO(file))
        with pytest.raises(OSError, match="truncated"):
            image.convert("RGB")
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with recording():
        image = opened(file)
    assert image == opened(file)


def loads(file):
    try:
        return opened(file).size is not None
    except Exception:
        return False


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("file", [PHOTO, PROGRESSIVE, PNG], ids=["JPEG", "progressive", "PNG"])
def test_a_damaged_file_raises_at_once_or_never(file, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10_000)
    rng, refused = random.Random(0), 0
    for _ in range(400 * EFFORT):
        damaged = bytearray(file)
        damaged[rng.randrange(len(file))] = rng.choice([rng.randrange(256), 255])
        is_sound = loads(damaged)
        refused += not is_sound
        with recording():
            assert loads(damaged) == is_sound
    assert refused > 10


def test_the_limit_on_pixels_holds_where_pillow_checks_it(monkeypatch):
    with recording():
        image = opened(PHOTO)
        monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
        with pytest.raises(Image.DecompressionBombError):
            opened(PHOTO)
        with pytest.raises(Image.DecompressionBombError):
            image.crop((0, 0, 30, 30))
    monkeypatch.undo()
    plain = np.array(opened(PHOTO))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert_array_equal(image, plain)


def test_metadata_behind_a_pngs_pixels_is_read():
    text = b"tEXt" + b"Title\0Late"
    file = (
        PNG[:-12] + struct.pack(">I", len(text) - 4) + text + struct.pack(">I", zlib.crc32(text)) + PNG[-12:]
    )
    with recording():
        image = Image.open(io.BytesIO(file))
        assert image.info == {}
        assert recipe_of(image) and image.info == image.text == {"Title": "Late"}


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_an_image_shows_later_changes_to_its_array_as_pillows_does(channels):
    def views():
        array = pixels(9, 11, channels=channels).squeeze()
        image = Image.fromarray(array)
        before = image.rotate(9)
        array[2:5] = 7
        return [image, before, image.rotate(9)]

    with recording():
        images = views()
        recipes = list(map(recipe_of, images))
    assert images == views()
    check_replay(list(zip(recipes, views(), strict=True)), "cpu")


def test_a_cached_image_records_again_in_later_fetches():
    with recording():
        cached = opened(PHOTO)
    plain = opened(PHOTO)
    for epoch in range(150):
        with recording():
            for image in cached, plain:
                image.paste((epoch, 0, 0), (epoch % 50, epoch // 5, 60, 45))
            recipe = recipe_of(cached)
        # The program does not grow without end.
        assert (recipe is None) == (epoch >= 100)
    assert cached == plain


def test_a_small_cached_image_lets_go_of_its_large_file():
    file = jpeg(200, 200)
    with recording():
        cached = opened(file).resize((8, 8))
        source = weakref.ref(recipe_of(cached).source)
    for _ in range(2):
        with recording():
            pass
    gc.collect()
    assert source() is None
    assert cached == opened(file).resize((8, 8))


def test_a_function_that_was_imported_earlier_records_and_pickles():
    with recording():
        assert recipe_of(equalize(opened(PHOTO))).ops == ("equalize",)
    assert pickle.loads(pickle.dumps(equalize)) is ImageOps.equalize
    assert list(inspect.signature(equalize).parameters) == ["image", "mask"]


def test_images_outlive_the_hooks():
    with recording():
        image = ImageEnhance.Color(equalize(opened(PHOTO))).enhance(0.3)
    hooks.remove()
    assert "PIL" in ImageFile.ImageFile.load.__code__.co_filename and "PIL" in equalize.__code__.co_filename
    canvas = Image.new("RGB", image.size)
    canvas.paste(image)
    assert_array_equal(canvas, ImageEnhance.Color(equalize(opened(PHOTO))).enhance(0.3))


def test_an_unknown_pillow_decodes_for_itself(monkeypatch):
    hooks.remove()
    monkeypatch.setattr(installed, "IS_KNOWN", False)
    with recording() as notes:
        assert recipe_of(opened(PHOTO)) is None and recipe_of(Image.fromarray(pixels(3, 3))) is None
    hooks.remove()
    assert "Pillow 10 to 13" in notes[0].reason


def test_a_step_that_pillow_rounds_otherwise_is_left_to_pillow(monkeypatch):
    monkeypatch.setattr(installed, "rounds_as_forebay", lambda step: step != "blend")
    with recording():
        assert recipe_of(opened(PHOTO).rotate(9))
        assert recipe_of(ImageEnhance.Contrast(opened(PHOTO)).enhance(0.3)) is None


@pytest.mark.filterwarnings("ignore")
def test_what_is_recorded_of_the_format_suites_is_exact(corpus):
    pairs = []
    for path in sorted(corpus.glob("formats/**/*")):
        if path.suffix in (".jpg", ".jpeg", ".png") and loads(path.read_bytes()):
            with recording():
                recipe = recipe_of(Image.open(path))
            if recipe:
                pairs.append((recipe, Image.open(io.BytesIO(path.read_bytes()))))
    assert len(pairs) > 200
    check_replay(pairs, "cpu")
