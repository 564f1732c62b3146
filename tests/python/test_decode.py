"""decode_image against Pillow."""

import io
import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from support import encoded, jpeg, opened, run

import forebay as fb

SIZES = [
    (1, 1),
    (2, 3),
    (3, 4),
    (4, 5),
    (5, 2),
    (7, 6),
    (8, 8),
    (9, 17),
    (16, 16),
    (18, 34),
    (33, 31),
    (150, 202),
]


@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"quality": 100, "optimize": True},
        {"quality": 5},
        {"restart_marker_blocks": 3},
        {"mode": "L"},
        {"progressive": True},
        {"qtables": [[300] * 64, [2] * 64]},
    ],
    ids=str,
)
def test_equals_pillow(device, subsampling, options):
    files = [jpeg(*size, subsampling=subsampling, **options) for size in SIZES]
    for file, image in zip(files, run(fb.decode_image, files, device), strict=True):
        assert_array_equal(image, opened(file))


def test_luminance_equals_pillow(device):
    files = [jpeg(30, 41), jpeg(30, 41, mode="L"), jpeg(30, 41, progressive=True)]
    for file, image in zip(files, run(lambda x: fb.decode_image(x, "L"), files, device), strict=True):
        assert_array_equal(image, np.array(opened(file, "L"))[..., None])


def test_cmyk_and_rgb_coded_files_equal_pillow(device):
    files = [jpeg(30, 41, mode="CMYK"), jpeg(30, 41, keep_rgb=True)]
    for file, image in zip(files, run(fb.decode_image, files, device), strict=True):
        assert_array_equal(image, opened(file))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(device, orientation, progressive):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = jpeg(45, 70, exif=exif, progressive=progressive)
    upright = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    assert_array_equal(run(fb.decode_image, [file], device)[0], upright)
    assert_array_equal(
        run(lambda x: fb.decode_image(x, exif_transpose=False), [file], device)[0], opened(file)
    )
    cropped = run(lambda x: fb.resized_crop(fb.decode_image(x), 3, 17, 20, 11, (20, 11)), [file], device)
    assert_array_equal(cropped[0], upright[3:23, 17:28])


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_blocks": 2}, {"mode": "CMYK"}], ids=str
)
def test_a_file_cut_anywhere_is_refused_or_whole(options):
    file = jpeg(40, 48, **options)
    pipeline = fb.Pipeline(lambda sample: fb.decode_image(sample["image"]), device="cpu", framework="numpy")
    whole = pipeline.run({"image": [file]})
    assert_array_equal(pipeline.run({"image": [file[:-2]]}), whole)
    assert_array_equal(pipeline.run({"image": [file[:-1]]}), whole)
    accepted = []
    for length in range(len(file) - 2):
        try:
            pipeline.run({"image": [file[:length]]})
        except fb.SampleError:
            continue
        accepted.append(len(file) - length)
    assert accepted == []


def test_a_cut_progressive_file_with_an_end_marker_is_refused():
    file = jpeg(120, 160, progressive=True)
    for percent in range(2, 100):
        length = len(file) * percent // 100
        cut = file[:length] + b"\xff\xd9"
        if b"\xff\xc4" in file[length - 1 : length + 2]:  # A cut between two scans leaves a valid file.
            assert_array_equal(run(fb.decode_image, [cut], "cpu")[0], opened(cut))
            continue
        with pytest.raises(fb.SampleError, match=r"truncated|damaged"):
            run(fb.decode_image, [cut], "cpu")


def test_an_orientation_that_only_xmp_gives():
    file = jpeg(20, 30, xmp=b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>')
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    assert upright.size == (20, 30)
    assert_array_equal(run(fb.decode_image, [file], "cpu")[0], upright)


def test_the_photos_equal_pillow(device, corpus):
    files = [path.read_bytes() for path in sorted((corpus / "photos").iterdir())]
    pipeline = fb.Pipeline(lambda s: fb.ragged(fb.decode_image(s["image"])), device=device, framework="numpy")
    for file, image in zip(files, pipeline.run({"image": files}), strict=True):
        assert np.array_equal(image, opened(file))
    assert pipeline.stats()["decoded"] == (
        {"gpu": 0, "cpu": 200} if device == "cpu" else {"gpu": 200, "cpu": 0}
    )


def annotated(folder, stored, orientation, stated):
    """COCO with one image. Gives the dataset, and the stored and the upright pixels."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = jpeg(*stored, exif=exif)
    (folder / "a.jpg").write_bytes(file)
    image = {"id": 1, "file_name": "a.jpg", "height": stated[0], "width": stated[1]}
    (folder / "a.json").write_text(json.dumps({"images": [image], "annotations": [], "categories": []}))
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    return fb.coco(folder, folder / "a.json"), opened(file), upright


def first(dataset, operator, device="cpu", **options):
    def transform(sample):
        return operator(sample["image"], **options)

    with fb.Loader(dataset, transform, batch_size=1, device=device, framework="numpy") as loader:
        return next(iter(loader))[0]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_the_stated_size_settles_the_orientation(tmp_path, device, orientation):
    for stated in (20, 30), (30, 20):
        dataset, stored, upright = annotated(tmp_path, (20, 30), orientation, stated)
        assert_array_equal(first(dataset, fb.decode_image, device), stored if stated == (20, 30) else upright)
        assert first(dataset, fb.peek_image_shape).tolist() == [*stated, 3]
        with pytest.raises(fb.SampleError, match="another exif_transpose"):
            first(dataset, fb.decode_image, exif_transpose=stated == (20, 30))


@pytest.mark.parametrize(
    ("size", "orientation"), [*[((20, 30), at) for at in (2, 3, 4)], *[((24, 24), at) for at in (5, 6, 7, 8)]]
)
def test_an_orientation_that_the_size_cannot_settle_must_be_chosen(tmp_path, size, orientation):
    dataset, stored, upright = annotated(tmp_path, size, orientation, size)
    for operator in fb.decode_image, fb.peek_image_shape:
        with pytest.raises(fb.SampleError, match=r"exif_transpose=True.*exif_transpose=False"):
            first(dataset, operator)
    assert_array_equal(first(dataset, fb.decode_image, exif_transpose=True), upright)
    assert_array_equal(first(dataset, fb.decode_image, exif_transpose=False), stored)


def beside(annotation, **options):
    """A transform that gives the decoded photo. Annotations are made after it, but for "P first"."""

    def transform(sample):
        first = fb.decode_image(sample["mask"], "P") if annotation == "P first" else None
        photo = fb.decode_image(sample["photo"], **options)
        other = {
            "P first": lambda: first,
            "P": lambda: fb.decode_image(sample["mask"], "P"),
            "masks": lambda: fb.as_masks(fb.decode_image(sample["mask"], "L")),
            "boxes": lambda: fb.as_boxes(sample["boxes"]),
            "keypoints": lambda: fb.as_keypoints(sample["keypoints"]),
            "labels": lambda: fb.as_labels(sample["boxes"]),
        }[annotation]()
        return fb.center_crop((photo, other), (20, 30))

    return transform


def upside_down():
    """Gives a sample, and its photo's stored pixels."""
    exif = Image.Exif()
    exif[0x0112] = 3
    photo, mask = jpeg(20, 30, exif=exif), encoded(Image.new("L", (30, 20)), "PNG")
    points = {"boxes": np.ones((1, 4), np.float32), "keypoints": np.ones((1, 2, 3), np.float32)}
    return {"photo": photo, "mask": mask, **points}, np.array(opened(photo))


@pytest.mark.parametrize("annotation", ["P first", "P", "masks", "boxes", "keypoints"])
def test_an_orientation_beside_annotations_of_no_stated_size_must_be_chosen(device, annotation):
    sample, stored = upside_down()

    def photo(transform):
        options = {"batch_size": 1, "device": device, "framework": "numpy"}
        with fb.Loader(fb.from_python([sample]), transform, **options) as loader:
            return next(iter(loader))[0][0]

    with pytest.raises(fb.SampleError, match=r"exif_transpose=True.*exif_transpose=False"):
        photo(beside(annotation))
    assert_array_equal(photo(beside(annotation, exif_transpose=False)), stored)
    assert_array_equal(photo(beside(annotation, exif_transpose=True)), stored[::-1, ::-1])
    assert_array_equal(photo(beside("labels")), stored[::-1, ::-1])


def test_a_stored_pipeline_keeps_whether_an_orientation_was_chosen():
    sample, stored = upside_down()

    def photo(**options):
        with fb.Pipeline(beside("P", **options), {"photo": "bytes", "mask": "bytes"}, device="cpu") as made:
            text = made.serialize()
        with fb.Pipeline.deserialize(text, device="cpu", framework="numpy") as pipeline:
            return pipeline.run({name: [sample[name]] for name in ("photo", "mask")})[0][0]

    with pytest.raises(fb.SampleError, match="EXIF orientation 3"):
        photo()
    assert_array_equal(photo(exif_transpose=True), stored[::-1, ::-1])
