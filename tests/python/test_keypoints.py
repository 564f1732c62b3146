"""Left and right keypoints change places in a mirror."""

import json

import numpy as np
import pytest
from support import jpeg

import forebay as fb

HEIGHT, WIDTH = 40, 60
PARTS = ["eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"]
PERSON = ["nose", *(f"{side}_{part}" for part in PARTS for side in ("left", "right"))]
# The order after a flip, as in torchvision's detection reference.
FLIPPED = [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]


def points(count):
    """The visibility tells which keypoint it was."""
    return np.float32([[5 + 2 * at, 3 + at, at + 1] for at in range(count)])


def order(keypoints):
    """For each object, where each of its keypoints was at first."""
    return [[int(each) - 1 for each in row if each] for row in keypoints[..., 2]]


@pytest.fixture
def coco(tmp_path):
    """Makes images with an object of each skeleton. The first object's box is empty."""
    (tmp_path / "a.jpg").write_bytes(jpeg(HEIGHT, WIDTH))

    def opened(*skeletons, images=1, named=True):
        objects = [(image, *each) for image in range(images) for each in enumerate(skeletons)]
        document = {
            "images": [
                {"id": id, "file_name": "a.jpg", "height": HEIGHT, "width": WIDTH} for id in range(images)
            ],
            "categories": [
                {"id": id, "name": str(id), "keypoints": names * named} for id, names in enumerate(skeletons)
            ],
            "annotations": [
                {"id": id, "image_id": image, "category_id": category, "bbox": [1, 1, 9 * category, 9]}
                | {"keypoints": points(len(names)).ravel().tolist()}
                for id, (image, category, names) in enumerate(objects)
            ],
        }
        (tmp_path / "all.json").write_text(json.dumps(document))
        return fb.coco(tmp_path, tmp_path / "all.json")

    return opened


def nest(sample):
    return {
        "image": fb.decode_image(sample["image"]),
        "boxes": sample["boxes"],
        "points": sample["keypoints"],
    }


def after(dataset, transform, device="cpu", **options):
    """Each sample's keypoints after a transform of the nest."""
    options = {"batch_size": len(dataset), "device": device, "framework": "numpy", **options}
    with fb.Loader(dataset, lambda sample: transform(nest(sample))["points"], **options) as loader:
        return next(iter(loader))


def test_the_left_eye_stays_the_left_eye(coco, device):
    [[ours]] = after(coco(PERSON), fb.horizontal_flip, device)
    expected = points(17)[FLIPPED]
    expected[:, 0] = WIDTH - 1 - expected[:, 0]
    np.testing.assert_array_equal(ours, expected)


def perspective(x, corners):
    square = [[0, 0], [WIDTH, 0], [WIDTH, HEIGHT], [0, HEIGHT]]
    return fb.perspective(x, square, [square[at] for at in corners])


@pytest.mark.parametrize(
    ("transform", "is_mirror"),
    [
        (fb.vertical_flip, True),
        (lambda x: fb.random_vertical_flip(x, 1), True),
        (lambda x: fb.random_horizontal_flip(x, 0), False),
        (lambda x: fb.horizontal_flip(fb.horizontal_flip(x)), False),
        (lambda x: fb.vertical_flip(fb.horizontal_flip(x)), False),
        (lambda x: fb.rotate(x, 180), False),
        (lambda x: fb.horizontal_flip(fb.color_jitter(fb.pad(fb.resize(x, 50), 3), 0.1)), True),
        (lambda x: perspective(x, [1, 0, 3, 2]), True),
        (lambda x: perspective(x, [0, 3, 2, 1]), True),
        (lambda x: perspective(x, [2, 3, 0, 1]), False),
        (lambda x: fb.horizontal_flip(x | {"points": fb.as_keypoints(x["points"].gpu().cpu())}), True),
        (lambda x: fb.horizontal_flip(x | {"points": x["points"] * (x["points"][..., 2:] > 0)}), True),
        (lambda x: fb.horizontal_flip(x | {"points": fb.as_keypoints(x["points"][:, :, :3])}), True),
        (lambda x: fb.horizontal_flip(x | {"points": fb.as_keypoints(x["points"], pairs=[])}), False),
    ],
)
def test_pairs_change_places_in_a_mirror_and_only_there(coco, transform, is_mirror):
    assert order(*after(coco(PERSON), transform)) == [FLIPPED if is_mirror else list(range(17))]


@pytest.mark.parametrize(
    "names",
    [
        ("L_Eye", "R_Eye"),
        ("leftEye", "rightEye"),
        ("Left Eye", "right-eye"),
        ("LEFTEYE", "RIGHTEYE"),
        ("LEar", "REar"),
        ("lwri", "rwri"),
        ("eye.L", "eye.R"),
        ("eyeLeft", "eyeRight"),
        ("left_eye", "R_eye"),
        ("FL_paw", "FR_paw"),
        ("left_rear_paw", "right_rear_paw"),
        ("left_eye_right_corner", "right_eye_left_corner"),
        ("左眼", "右眼"),
    ],
)
def test_pairs_are_known_however_they_are_spelt(coco, names):
    skeleton = [names[0], "chin_cleft", "lower_lip", names[1], "L5", "upright"]
    assert order(*after(coco(skeleton), fb.horizontal_flip)) == [[3, 1, 2, 0, 4, 5]]


SKELETONS = ["left_a", "right_a", "b"], ["c", "L_d", "R_d"], ["right_e", "f", "g", "left_e"], []
MIRRORED = [[1, 0, 2], [0, 2, 1], [3, 1, 2, 0], []]


def test_each_category_has_its_own_pairs_also_after_boxes_are_dropped(coco, device):
    assert order(*after(coco(*SKELETONS), fb.horizontal_flip, device)) == MIRRORED
    [ours] = after(coco(*SKELETONS), lambda x: fb.horizontal_flip(fb.sanitize_bounding_boxes(x)), device)
    assert order(ours) == MIRRORED[1:]


def test_pairs_follow_through_conditionals(coco, device):
    def transform(x):
        x = fb.random_apply(x, lambda x: fb.random_apply(fb.sanitize_bounding_boxes(x), fb.vertical_flip))
        return fb.random_apply(x, fb.random_horizontal_flip, p=0.8)

    seen = set()
    for ours in after(coco(*SKELETONS, images=64), transform, device):
        is_mirror = bool((ours[-2, 0, 0] > WIDTH / 2) != (ours[-2, 0, 1] > HEIGHT / 2))
        assert order(ours) == [each if is_mirror else sorted(each) for each in MIRRORED[-len(ours) :]]
        seen.add((len(ours), is_mirror))
    assert len(seen) == 4


def test_each_part_of_a_concat_has_its_own_pairs(coco):
    parts = [coco(PERSON), coco(SKELETONS[0]).subset([0]), coco(SKELETONS[0], named=False)]
    assert list(map(order, after(fb.concat(parts), fb.horizontal_flip))) == [
        [FLIPPED],
        [[1, 0, 2]],
        [[0, 1, 2]],
    ]


@pytest.mark.parametrize("names", [["left_eye", "rigth_eye"], ["handLeft", "b"], ["l_a", "r_a", "R_a"]])
def test_a_side_without_a_partner_is_an_error_until_pairs_are_given(coco, names):
    with pytest.raises(fb.GraphError, match=r"keypoint 0 is named for the left or the right.*pairs="):
        after(coco(names), fb.horizontal_flip, on_error="replace")
    assert order(*after(coco(names), lambda x: fb.resize(x, 50))) == [list(range(len(names)))]
    [ours] = after(
        coco(names), lambda x: fb.horizontal_flip(x | {"points": fb.as_keypoints(x["points"], [(0, 1)])})
    )
    assert order(ours)[0][:2] == [1, 0]


@pytest.mark.parametrize(
    "rearranged", [lambda x: x[:, 1:], lambda x: x[:, ::-1], lambda x: fb.python(lambda x: x[:, ::-1], x)]
)
@pytest.mark.parametrize("pairs", [None, [(1, 2)]])
def test_rearranged_keypoints_need_their_pairs_again(coco, rearranged, pairs):
    def flipped(pairs):
        return lambda x: fb.horizontal_flip(
            x | {"points": fb.as_keypoints(rearranged(fb.as_keypoints(x["points"], pairs)))}
        )

    with pytest.raises(fb.GraphError, match=r"cannot tell which keypoints.*pairs="):
        after(coco(PERSON), flipped(pairs))
    assert order(*after(coco(PERSON, named=False), flipped(None)))[0][0] in (1, 16)


def own(pairs, keypoints):
    """Flips keypoints in a pipeline that was serialized."""

    def transform(sample):
        x = sample["image"], fb.as_keypoints(sample["points"], pairs=pairs)
        return fb.horizontal_flip(fb.resize(x, (HEIGHT, WIDTH)))[1]

    inputs = {"image": fb.Spec("uint8", 3), "points": fb.Spec("float32", 3)}
    with fb.Pipeline(transform, inputs, device="cpu") as pipeline:
        text = pipeline.serialize()
    with fb.Pipeline.deserialize(text, device="cpu", framework="numpy") as pipeline:
        return pipeline.run({"image": [np.zeros((HEIGHT, WIDTH, 3), np.uint8)], "points": [keypoints]})[0]


@pytest.mark.parametrize("pairs", [[(0, 3)], np.array([[3, 0]]), [[0, 3], [3, 0], [1, 1]]])
@pytest.mark.parametrize("numbers", [2, 3])
def test_as_keypoints_takes_pairs(pairs, numbers):
    given = np.stack([points(4), points(4) + 1])[..., :numbers]
    expected = given[:, [3, 1, 2, 0]]
    expected[..., 0] = WIDTH - 1 - expected[..., 0]
    np.testing.assert_array_equal(own(pairs, given), expected)


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        ([(0, 1), (1, 2)], "two pairs"),
        ([(0, 4)], "keypoint 4, but there are 4"),
        ([1, 0], "list such as"),
        ([(0, -1)], "index"),
    ],
)
def test_wrong_pairs_are_refused(pairs, cause):
    with pytest.raises(fb.GraphError, match=cause):
        own(pairs, points(4)[None])


def test_a_serialized_pipeline_takes_the_pairs_of_coco(coco):
    dataset, names = coco(*SKELETONS), ["image", "boxes", "keypoints", "keypoint_pairs"]
    with fb.Loader(
        dataset, lambda s: {name: s[name] for name in names}, batch_size=1, device="cpu"
    ) as loader:
        [batch] = loader

    def transform(sample):
        return fb.horizontal_flip(fb.random_apply(nest(sample), fb.sanitize_bounding_boxes, p=1))["points"]

    with fb.Pipeline(transform, {name: dataset.fields[name] for name in names}, device="cpu") as pipeline:
        text = pipeline.serialize()
    with fb.Pipeline.deserialize(text, device="cpu", framework="numpy") as pipeline:
        assert order(*pipeline.run(batch)) == MIRRORED[1:]
