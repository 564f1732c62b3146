"""COCO, against pycocotools, and boxes, masks and keypoints, against torchvision."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from support import coco_folder, encoded, jpeg
from test_distributions import COUNT, LIMIT, distance
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import forebay as fb

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")
FIELDS = ["boxes", "labels", "masks", "keypoints"]


@pytest.fixture
def document(tmp_path):
    return coco_folder(tmp_path, 12)[1]


@pytest.fixture
def coco(tmp_path, document):
    def opened(**options):
        (tmp_path / "all.json").write_text(json.dumps(document))
        return fb.coco(tmp_path / "images", tmp_path / "all.json", **options)

    return opened


def samples(dataset, transform=lambda x: x, device="cpu"):
    """Each sample before and after a transform."""

    def traced(sample):
        before = {
            "image": fb.ragged(fb.decode_image(sample["image"])),
            **{name: sample[name] for name in FIELDS},
        }
        return before, transform(before)

    with fb.Loader(dataset, traced, batch_size=len(dataset), device=device, framework="numpy") as loader:
        [both] = loader
    return [
        [{name: values[row] for name, values in part.items()} for part in both] for row in range(len(dataset))
    ]


def test_fields_are_those_that_pycocotools_reads(coco, document, tmp_path, device):
    sizes = {image["id"]: [image["height"], image["width"]] for image in document["images"]}
    for at, annotation in enumerate(document["annotations"][:6]):
        size = sizes[annotation["image_id"]]
        mask = np.asfortranarray(np.random.default_rng(at).random(size) < 0.02 + 0.19 * at).astype(np.uint8)
        runs = np.diff(np.flatnonzero(np.diff(np.r_[0, mask.ravel("F"), 2])), prepend=0).tolist()
        runs += [mask.size - sum(runs)] * (sum(runs) < mask.size)
        annotation |= {
            "iscrowd": 1,
            "segmentation": {"size": size, "counts": rle.encode(mask)["counts"].decode() if at % 2 else runs},
        }
    dataset, oracle = coco(), COCO(tmp_path / "all.json")
    assert dataset.categories == {1: "person", 18: "dog", 90: "toothbrush"}
    for id, (ours, _) in zip(sorted(oracle.imgs), samples(dataset, device=device), strict=True):
        theirs = oracle.imgToAnns[id]
        assert ours["labels"].tolist() == [each["category_id"] for each in theirs]
        assert ours["masks"].shape == (len(theirs), *sizes[id])
        for row, each in enumerate(theirs):
            x, y, width, height = each["bbox"]
            np.testing.assert_allclose(ours["boxes"][row], [x, y, x + width, y + height], rtol=1e-6)
            np.testing.assert_array_equal(ours["masks"][row], oracle.annToMask(each))
            assert ours["keypoints"][row].ravel().tolist() == each["keypoints"]
    assert sum(len(ours["boxes"]) for ours, _ in samples(coco(crowds=False))) == len(oracle.anns) - 6


def typed(sample):
    size = sample["image"].shape[:2]
    return (
        tv_tensors.BoundingBoxes(sample["boxes"], format="XYXY", canvas_size=size),
        tv_tensors.Mask(sample["masks"]),
        tv_tensors.KeyPoints(sample["keypoints"][..., :2].copy(), canvas_size=size),
    )


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("horizontal_flip", {}),
        ("vertical_flip", {}),
        ("resize", {"size": [33, 101]}),
        ("crop", {"top": 5, "left": -3, "height": 30, "width": 28}),
        ("center_crop", {"output_size": [30, 41]}),
        ("resized_crop", {"top": 4, "left": 6, "height": 30, "width": 33, "size": [50, 21]}),
        ("pad", {"padding": [1, 2, 3, 4]}),
        ("rotate", {"angle": 25.0}),
        ("affine", {"angle": 12.0, "translate": [3, -2], "scale": 1.2, "shear": [5.0, 0.0]}),
    ],
)
def test_annotations_move_as_in_torchvision(coco, device, name, arguments):
    theirs = getattr(F, name)
    for before, after in samples(coco(), lambda x: getattr(fb, name)(x, **arguments), device):
        np.testing.assert_array_equal(after["image"], theirs(Image.fromarray(before["image"]), **arguments))
        assert after["masks"].shape == (len(before["boxes"]), *after["image"].shape[:2])
        assert after["labels"].tolist() == before["labels"].tolist()
        if len(before["boxes"]):
            boxes, masks, keypoints = typed(before)
            np.testing.assert_allclose(after["boxes"], theirs(boxes, **arguments), atol=1e-3)
            np.testing.assert_allclose(after["keypoints"][..., :2], theirs(keypoints, **arguments), atol=1e-3)
            if name in ("rotate", "affine"):
                expected = [theirs(Image.fromarray(mask), **arguments) for mask in before["masks"]]
            else:
                expected = theirs(masks, **arguments)
            np.testing.assert_array_equal(after["masks"], expected)


def test_one_draw_moves_them_all(device):
    image = np.zeros((24, 60, 80, 3), np.uint8)
    image[:, 20:40, 30:45] = 255
    boxes = np.tile(np.float32([30, 20, 45, 40]), (24, 1, 1))

    def transform(sample):
        x = sample["image"], fb.as_boxes(sample["boxes"]), fb.as_masks(sample["mask"])
        x = fb.random_horizontal_flip(fb.random_resized_crop(x, 48, (0.6, 1), interpolation="nearest"))
        x = fb.random_apply(x, lambda x: fb.random_crop(x, 48, 5))
        return fb.color_jitter(fb.random_affine(x, 0, (0.1, 0.1)), saturation=0.5)

    dataset = fb.arrays(image=image, boxes=boxes, mask=image[..., 0] // 255)
    with fb.Loader(dataset, transform, batch_size=24, device=device, framework="numpy") as loader:
        [(images, boxes, masks)] = loader
    assert len({box.tobytes() for box in boxes}) == 24
    for image, [box], [mask] in zip(images, boxes, masks, strict=True):
        # A pixel of the image is sampled at its centre, and that of a mask at its corner.
        for plane, tolerance in (image[..., 0], 0.51), (mask, 1.01):
            rows, columns = np.nonzero(plane)
            np.testing.assert_allclose(
                box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=tolerance
            )


def test_sanitizing_drops_labels_and_masks_with_their_boxes(coco, device):
    def cropped(x):
        return fb.crop(x, 22, 20, 25, 40)

    pairs = samples(coco(), lambda x: fb.sanitize_bounding_boxes(cropped(x), 4, 30), device)
    kept = []
    for (_, whole), (_, ours) in zip(samples(coco(), cropped), pairs, strict=True):
        keep = F.sanitize_bounding_boxes(typed(whole)[0], min_size=4, min_area=30)[1].numpy()
        kept += keep.tolist()
        for name in FIELDS:
            np.testing.assert_array_equal(ours[name], whole[name][keep])
    assert set(kept) == {False, True}


def test_the_iou_crop_is_distributed_as_torchvisions():
    boxes, image = (
        np.float32([[5, 5, 30, 25], [20, 10, 58, 38], [1, 30, 9, 39]]),
        np.zeros((40, 60, 3), np.uint8),
    )

    def described(size, boxes):
        return [*size, len(boxes), *np.asarray(boxes)[0].round(2)]

    def transform(sample):
        x = fb.random_iou_crop((fb.ragged(sample["image"]), fb.as_boxes(sample["boxes"])))
        return fb.sanitize_bounding_boxes(x)

    dataset = fb.arrays(image=np.stack([image] * COUNT), boxes=np.stack([boxes] * COUNT))
    with fb.Loader(dataset, transform, batch_size=COUNT, device="cpu", framework="numpy") as loader:
        ours = [described(image.shape[:2], boxes) for image, boxes in zip(*next(iter(loader)), strict=True)]
    torch.manual_seed(0)
    stock = v2.Compose([v2.RandomIoUCrop(), v2.SanitizeBoundingBoxes(labels_getter=None)])
    given = Image.fromarray(image), tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(40, 60))
    theirs = [described(image.size[::-1], boxes) for image, boxes in (stock(*given) for _ in range(COUNT))]
    assert max(map(distance, np.array(ours).T, np.array(theirs).T)) < LIMIT


def test_a_keypoint_that_leaves_the_image_is_invisible(coco):
    for before, after in samples(coco(), lambda x: fb.crop(x, 0, 0, 100, 20)):
        x, _, visibility = before["keypoints"].T
        np.testing.assert_array_equal(after["keypoints"].T[2], np.where(x > 20, 0, visibility))


def test_an_image_of_another_size_than_annotated_is_a_bad_sample(coco, tmp_path):
    (tmp_path / "images" / "93.jpg").write_bytes(jpeg(78, 53))
    with pytest.raises(fb.SampleError, match=r"93\.jpg"):
        samples(coco())


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (lambda x: fb.rand_augment(x), "cannot take boxes"),
        (lambda x: fb.horizontal_flip(x["masks"]), "in a tuple"),
        (lambda x: fb.horizontal_flip((x["boxes"],)), "decoded image"),
        (lambda x: fb.random_iou_crop((x["image"], x["labels"])), "boxes"),
    ],
)
def test_annotations_are_never_left_behind(coco, transform, cause):
    with pytest.raises(fb.GraphError, match=cause):
        samples(coco(), transform)


def test_masks_may_have_a_fill_of_their_own(coco, device):
    for before, after in samples(coco(), lambda x: fb.pad(x, 2, {"image": 7, "masks": 255}), device):
        np.testing.assert_array_equal(after["image"], F.pad(Image.fromarray(before["image"]), 2, 7))
        np.testing.assert_array_equal(
            after["masks"], np.pad(before["masks"], [(0, 0), (2, 2), (2, 2)], constant_values=255)
        )


def test_images_that_share_a_draw_have_one_size(coco, device):
    def with_second(make):
        return samples(
            coco(), lambda x: fb.random_crop({"a": x["image"], "b": fb.ragged(make(x["image"]))}, 8), device
        )

    for _, after in with_second(fb.invert):
        np.testing.assert_array_equal(after["a"], 255 - after["b"])
    with pytest.raises(fb.SampleError, match="one draw cannot fit"):
        with_second(lambda image: fb.resize(image, 20))


def test_sanitizing_does_not_take_unmarked_masks_for_an_image():
    inputs = {"image": fb.Spec("uint8", 3), "masks": fb.Spec("uint8", 3), "boxes": fb.Spec("float32", 2)}
    with pytest.raises(fb.GraphError, match="as_masks"):
        fb.Pipeline(lambda s: fb.sanitize_bounding_boxes({**s, "boxes": fb.as_boxes(s["boxes"])}), inputs)


TWO_BOXES = np.float32([[[1, 1, 1, 1], [2, 2, 9, 9]]])


def sanitized(nest, device="cpu", boxes=TWO_BOXES, **arrays):
    """One sample after sanitizing, which drops its first box. `nest` makes what goes with the boxes."""

    def transform(sample):
        return fb.sanitize_bounding_boxes({"boxes": fb.as_boxes(sample["boxes"]), **nest(sample)})

    dataset = fb.arrays(boxes=boxes, **{name: np.array([array]) for name, array in arrays.items()})
    with fb.Loader(dataset, transform, batch_size=1, device=device, framework="numpy") as loader:
        return {name: values[0].tolist() for name, values in next(iter(loader)).items()}


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("orig_size", [480, 640]),
        ("matrix", np.eye(2)),
        ("labels", np.zeros((2, 5), np.uint8)),
        ("points", np.zeros((2, 5, 3), np.float32)),
    ],
)
def test_sanitizing_refuses_an_array_that_may_or_may_not_have_a_row_for_each_box(name, array):
    with pytest.raises(fb.GraphError, match=f'"{name}".*as_labels.*leave it out'):
        sanitized(lambda s: {name: s[name]}, **{name: array})


def test_sanitizing_filters_what_is_marked_or_named_as_labels(device):
    def nest(s):
        marked = {"ids": fb.as_labels(s["ids"]) + 1, "rows": fb.as_labels(s["rows"])}
        return {"labels": s["labels"], "scalar": s["scalar"], **marked}

    after = sanitized(nest, device, labels=[3, 4], ids=[5, 6], rows=np.eye(2), scalar=7)
    assert after == {"boxes": [[2, 2, 9, 9]], "labels": [4], "ids": [7], "rows": [[0, 1]], "scalar": 7}


@pytest.mark.parametrize("boxes", [TWO_BOXES, TWO_BOXES[:, :1]])
@pytest.mark.parametrize("kind", ["plane", "file"])
def test_sanitizing_leaves_a_semantic_mask(device, boxes, kind):
    plane = np.arange(120, dtype=np.uint8).reshape(10, 12)
    file = encoded(Image.fromarray(plane).convert("P"), "PNG")

    def transform(s):
        mask = fb.as_masks(s["plane"] if kind == "plane" else fb.decode_image(s["file"], mode="P"))
        x = fb.decode_image(s["file"]), fb.as_boxes(s["boxes"]), mask + 1
        return fb.sanitize_bounding_boxes(fb.random_apply(x, fb.horizontal_flip, p=1))

    inputs = {"file": "bytes", "plane": fb.Spec("uint8", 2), "boxes": fb.Spec("float32", 2)}
    with fb.Pipeline(transform, inputs, device=device, framework="numpy") as pipeline:
        _, [kept], [mask] = pipeline.run({"file": [file], "plane": [plane], "boxes": list(boxes)})
    assert len(kept) == boxes.shape[1] - 1
    np.testing.assert_array_equal(mask, [plane[:, ::-1] + 1])


def test_masks_that_are_made_of_semantic_ones_are_marked_again():
    def both(s):
        return fb.cat([fb.as_masks(s["plane"]), fb.as_masks(s["plane"] + 1)])

    with pytest.raises(fb.GraphError, match=r"semantic after cat.*as_masks"):
        sanitized(lambda s: {"masks": both(s)}, plane=np.uint8([[1]]))
    assert sanitized(lambda s: {"masks": fb.as_masks(both(s))}, plane=np.uint8([[1]]))["masks"] == [[[2]]]
