"""COCO files as tools write them. What pycocotools opens, opens, and a bad record spoils one sample."""

import functools
import http.server
import json
import shutil
import subprocess
import sys
import threading
from math import inf, nan

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from support import coco_folder, columns, encoded, jpeg

import forebay as fb

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")
FIELDS = ["boxes", "labels", "iscrowd", "area", "masks", "keypoints", "image_id"]
# The first annotation is the only one of image 93, which is the second image and sample 4.
SPOILT = 4


@pytest.fixture
def document(tmp_path):
    return coco_folder(tmp_path)[1]


@pytest.fixture
def coco(tmp_path, document):
    def opened(images="images", **options):
        (tmp_path / "all.json").write_text(json.dumps(document))
        return fb.coco(tmp_path / images, tmp_path / "all.json", **options)

    return opened


def annotation(**changes):
    return lambda document: document["annotations"][0].update(changes)


def image(**changes):
    return lambda document: document["images"][1].update(changes)


def errors(dataset, *names):
    """The reason for each bad sample, when images are decoded and these fields are read."""

    def transform(sample):
        return [
            fb.shape(fb.decode_image(sample["image"])),
            sample["valid"],
            *(sample[name] for name in names),
        ]

    options = {"batch_size": 4, "device": "cpu", "on_error": "replace", "max_error_rate": 1.0}
    with fb.Loader(dataset, transform, **options) as loader:
        list(loader)
        return {error.index: error.reason for error in loader.errors}


def rewritten(name, rewrite):
    return lambda document: [each.update({name: rewrite(each[name])}) for each in document["annotations"]]


def grouped(numbers, size):
    return np.reshape(numbers, (-1, size)).tolist()


@pytest.mark.parametrize(
    "change",
    [
        annotation(score=nan, extra=[inf, -inf, {"NaN": 'Infinity \\" NaN\\'}], area=nan),
        annotation(id=None, iscrowd=None),
        annotation(iscrowd="false"),
        image(height=-1, width=-1),
        image(height=0, width=None),
        lambda d: d["images"][1].pop("width"),
        lambda d: d["images"].append(d["images"][1]),
        lambda d: d["annotations"].append({**d["annotations"][0], "id": 99, "image_id": 5}),
        lambda d: d["categories"][0].pop("name"),
        lambda d: d.pop("categories"),
        rewritten("image_id", lambda id: f"{id:05}"),
        rewritten("bbox", lambda box: list(map(str, box))),
        rewritten("keypoints", lambda numbers: grouped(numbers, 3)),
        rewritten("segmentation", lambda polygons: polygons[0] if len(polygons) == 1 else polygons),
        rewritten("segmentation", lambda polygons: [grouped(polygon, 2) for polygon in polygons]),
        rewritten(
            "segmentation", lambda polygons: grouped(polygons[0], 2) if len(polygons) == 1 else polygons
        ),
    ],
)
def test_another_way_to_write_a_file_gives_the_same_samples(coco, document, tmp_path, change):
    clean = columns(coco(), *FIELDS)
    change(document)
    assert columns(coco(), *FIELDS) == clean
    assert errors(coco(), *FIELDS) == {}
    assert len(COCO(tmp_path / "all.json").imgs) == len(coco())


def test_annotations_that_are_left_out_are_counted_in_a_warning(coco, document, tmp_path):
    del document["images"][2]
    coco()
    done = check(tmp_path / "all.json", "--root", tmp_path / "images")
    assert done.returncode == 0 and "2 of the 7 annotations" in done.stderr


def test_without_a_size_an_exif_orientation_cannot_be_settled(coco, document, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "images" / "93.jpg").write_bytes(jpeg(53, 78, exif=exif))
    document["images"][1].update(height=-1, width=-1)
    [(index, reason)] = errors(coco(), *FIELDS).items()
    assert index == SPOILT and "exif_transpose=True" in reason and "exif_transpose=False" in reason


def test_a_wrong_size_says_which_side_is_the_height(coco, document):
    document["images"][1].update(height=78, width=53)
    assert "53 x 78 pixels (height x width)" in errors(coco())[SPOILT]


@pytest.mark.parametrize("count", [3, 4])
def test_keypoints_without_visibilities_are_not_read_as_triples(coco, document, count):
    for category in document["categories"]:
        category["keypoints"] = [f"point{at}" for at in range(count)]
    document["annotations"][0]["keypoints"] = [5, 7] * count
    document["annotations"][1]["keypoints"] = [[5, 7, 2]] * 2
    [(index, reason)] = errors(coco(), "keypoints").items()
    assert index == SPOILT and "pairs of x and y" in reason
    assert errors(coco(), "boxes") == {}


def test_an_empty_list_of_polygons_is_an_empty_mask(coco, document):
    document["annotations"][0]["segmentation"] = []
    np.testing.assert_array_equal(masks(coco()), np.zeros((1, 53, 78)))


def test_two_loaders_cannot_number_a_text_id_differently(tmp_path):
    def pets(**ids):
        document = {
            "images": [{"id": 1, "file_name": "a.jpg"}],
            "annotations": [{"id": 1, "image_id": 1, "category_id": ids["dog"]}],
            "categories": [{"id": id, "name": name} for name, id in ids.items()],
        }
        (tmp_path / "pets.json").write_text(json.dumps(document))
        return fb.coco(tmp_path, tmp_path / "pets.json")

    def loader(dataset, field="labels"):
        return fb.Loader(dataset, lambda s: s[field], batch_size=1, device="cpu", framework="numpy")

    def label(dataset, field="labels"):
        with loader(dataset, field) as opened:
            return next(iter(opened))[0].item()

    lacking = pets(dog="dog")
    with loader(pets(cat="cat", dog="dog")):
        for dataset in lacking, fb.concat([lacking, lacking.subset([0])]), pets(dog=1):
            with pytest.raises(fb.ArgumentError, match=r'"dog" has the label 1 .* but 2 .* "categories"'):
                label(dataset)
        assert label(lacking, "image_id") == 1
        assert label(pets(dog="dog", cat="cat")) == 2
    assert label(lacking) == 1
    with loader(pets(cat=1, dog=2)):
        assert label(pets(dog=1)) == 1


def test_nan_is_found_wherever_the_file_is_cut_into_blocks(coco, document):
    clean = columns(coco(), "boxes")
    document["info"] = [nan, -inf, '\\"N'] * 100_000
    assert columns(coco(), "boxes") == clean


def test_a_keypoint_that_is_not_labelled_may_lie_nowhere(coco, document):
    document["annotations"][0]["keypoints"] = [nan, None, 0, 1, 2, 2]
    assert columns(coco(), "keypoints")["keypoints"][SPOILT] == [[[0, 0, 0], [1, 2, 2], [0, 0, 0], [0, 0, 0]]]


@pytest.mark.parametrize(
    "ids",
    [
        ["b", "frame_10", "frame_9", "12e4", "é", "a"],
        ["1", "01", "2", "3", "4", "5"],
        [2**63 + at for at in range(6)],
    ],
)
def test_ids_may_be_text(coco, document, tmp_path, ids):
    renamed = dict(zip([each["id"] for each in document["images"]], ids, strict=True))
    names = {1: "c", 18: "a", 90: "b"}
    for each in document["images"]:
        each["id"] = renamed[each["id"]]
    for each in document["categories"]:
        each["id"] = names[each["id"]]
    for each in document["annotations"]:
        each.update(
            id=f"n{each['id']}", image_id=renamed[each["image_id"]], category_id=names[each["category_id"]]
        )
    dataset, oracle = coco(), COCO(tmp_path / "all.json")
    ours = columns(dataset, "image_id", "labels")
    assert ours["image_id"] == list(map(str, sorted(oracle.imgs)))
    assert dataset.categories == {1: "dog", 2: "toothbrush", 3: "person"}
    assert [[dataset.categories[label] for label in labels] for labels in ours["labels"]] == [
        [oracle.cats[each["category_id"]]["name"] for each in oracle.imgToAnns[id]]
        for id in sorted(oracle.imgs)
    ]


@pytest.mark.parametrize("layout", ["flat", "splits"])
def test_lvis_names_its_files_by_their_urls(coco, document, tmp_path, layout):
    clean = columns(coco(), "image")
    for each in document["images"]:
        name, split = each.pop("file_name"), ["train2017", "val2017"][each["id"] % 2]
        each["coco_url"] = f"http://images.invalid/{split}/{name}"
        if layout == "splits":
            (tmp_path / "images" / split).mkdir(exist_ok=True)
            (tmp_path / "images" / name).rename(tmp_path / "images" / split / name)
    assert columns(coco(), "image") == clean


def test_iscrowd_and_area_are_as_annotated_and_are_dropped_with_their_boxes(coco, document, tmp_path):
    for at, each in enumerate(document["annotations"]):
        each.update(iscrowd=at % 2, area=at + 0.5)
    dataset, oracle = coco(), COCO(tmp_path / "all.json")

    def transform(sample):
        return fb.sanitize_bounding_boxes({name: sample[name] for name in ("boxes", "iscrowd", "area")}, 12)

    [ours] = fb.Loader(dataset, transform, batch_size=6, device="cpu", framework="numpy")
    kept = [
        [each for each in oracle.imgToAnns[id] if min(each["bbox"][2:]) >= 12] for id in sorted(oracle.imgs)
    ]
    assert 0 < sum(map(len, kept)) < len(oracle.anns)
    for name in "iscrowd", "area":
        assert [row.tolist() for row in ours[name]] == [[each[name] for each in row] for row in kept]


def test_a_missing_area_is_that_of_the_box(coco, document):
    document["annotations"][0]["bbox"] = [1, 2, 3, 4]
    assert columns(coco(), "area")["area"][SPOILT] == [12]


@pytest.mark.parametrize(
    ("change", "field", "cause"),
    [
        (annotation(bbox=[], area=1), "boxes", "bbox"),
        (annotation(bbox=[1, 2, 3], area=1), "boxes", "bbox"),
        (annotation(bbox=[1, 2, nan, 4], area=1), "boxes", "bbox"),
        (annotation(bbox=[1, 2, -inf, 4], area=1), "boxes", "bbox"),
        (annotation(category_id=None), "labels", "category_id"),
        (annotation(category_id="cow"), "labels", '"cow"'),
        (annotation(iscrowd="perhaps"), "iscrowd", "iscrowd"),
        (annotation(keypoints=[1, 2]), "keypoints", "triples"),
        (annotation(keypoints=[nan, 2, 2]), "keypoints", "triples"),
        (annotation(keypoints=[1] * 3 * 4097), "keypoints", "4096"),
        (annotation(segmentation=[[1, 2, nan, 4, 5, 6]]), "masks", "finite numbers"),
        (annotation(segmentation=[[1, 2, 3e9, 4, 5, 6]]), "masks", "limit of 1,000,000"),
        (lambda d: d["annotations"][0].pop("segmentation"), "masks", "no segmentation"),
        (annotation(segmentation=None), "masks", "no segmentation"),
        (annotation(segmentation="mask.png"), "masks", "neither polygons"),
        (annotation(segmentation={"size": [53, 78], "counts": [5, -1]}), "masks", "neither polygons"),
        (annotation(segmentation={"size": [53, 78], "counts": [5, 1]}), "masks", "add up to 6"),
        (annotation(segmentation={"size": [40000] * 2, "counts": [40000**2]}), "masks", "[40000, 40000]"),
    ],
)
def test_a_bad_annotation_spoils_one_field_of_one_sample(coco, document, change, field, cause):
    change(document)
    [(index, reason)] = errors(coco(), field).items()
    assert index == SPOILT and reason.startswith("annotation 1 of image 93") and cause in reason
    assert errors(coco(), *(name for name in FIELDS if name != field)) == {}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (image(file_name=None), "image 93 has neither a file_name"),
        (lambda d: d["images"].append({**d["images"][1], "file_name": "100.jpg"}), "differ have the id 93"),
        (image(id=None), "has no id"),
        (annotation(iscrowd="perhaps"), "annotation 1 of image 93"),
    ],
)
def test_a_bad_image_is_one_bad_sample(coco, document, change, cause):
    change(document)
    [reason] = errors(coco(crowds=False), *FIELDS).values()
    assert cause in reason


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty or cut short"),
        (b'{"images": [{"id": 1', "cut short"),
        (b'[{"image_id": 1, "score": 0.5}]', "a list, as of results"),
        (b"// by hand\n{}", "not valid JSON.*line 1 column 1"),
        (b'{"annotations": []}', 'no "images"'),
        (b'{"images": []}', "no images"),
        (b'{"images": [{"id": None}]}', "not valid JSON.*column 21"),
        (b'{"images": [{"id": 1}], "annotations": [{"id": 7}]}', "annotation 7 has no image_id"),
        ('{"images": [{"id": 1, "file_name": "é.jpg"}]}'.encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "all.json").write_bytes(content)
    with pytest.raises(fb.DatasetError, match=cause):
        fb.coco(tmp_path, tmp_path / "all.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_may_be_saved_as_windows_does(coco, document, tmp_path, encoding):
    clean = columns(coco())
    (tmp_path / "all.json").write_text(
        json.dumps(document | {"info": nan}, indent=1), encoding, newline="\r\n"
    )
    assert columns(fb.coco(tmp_path / "images", tmp_path / "all.json")) == clean


def masks(dataset, **options):
    options = {"batch_size": 1, "device": "cpu", "framework": "numpy", **options}
    with fb.Loader(dataset.subset([SPOILT]), lambda sample: sample["masks"], **options) as loader:
        return next(iter(loader))[0]


def test_polygons_with_far_corners_have_the_pixels_of_pycocotools(coco, document):
    rng, first = np.random.default_rng(0), document["annotations"][0]
    shapes = [
        [
            (rng.uniform(-reach, reach, (rng.integers(3, 8), 2)) + 30).round(at % 3).ravel().tolist()
            for _ in range(1 + at % 2)
        ]
        for reach in (3, 40, 300, 5000)
        for at in range(150)
    ]
    document["annotations"] = [first | {"segmentation": shape} for shape in shapes]
    np.testing.assert_array_equal(
        masks(coco()), [rle.decode(rle.merge(rle.frPyObjects(each, 53, 78))) for each in shapes]
    )


def test_the_length_of_an_edge_outside_the_image_costs_nothing(coco, document):
    # Walking these edges takes 10^11 steps. An odd number of turns around the image covers it.
    document["annotations"][0]["segmentation"] = [[-1e6, -1e6, 1e6, -1e6, 1e6, 1e6, -1e6, 1e6] * 2501]
    assert masks(coco()).all()


def test_polygons_that_take_long_to_draw_are_refused(coco, document):
    document["annotations"][0]["segmentation"] = [[0, 0, 78, 53] * 110_000]
    with pytest.raises(fb.SampleError, match="limit of 16777216 crossings"):
        masks(coco())


@pytest.mark.parametrize("side", [5000, 40_000, 10**12])
def test_masks_of_a_false_size_are_refused_before_they_take_memory(coco, document, side):
    document["images"][1].update(height=side, width=side)
    with pytest.raises(fb.SampleError, match=rf"image 93 is said to have \[{side}, {side}\].*has \[53, 78\]"):
        masks(coco(), memory_limit=2**23)


def test_large_masks_of_a_true_size_are_drawn_up_to_a_limit(coco, document, tmp_path):
    (tmp_path / "images" / "93.jpg").write_bytes(encoded(Image.new("1", (3000, 2000)), "PNG"))
    document["images"][1].update(height=2000, width=3000)
    first = document["annotations"][0] | {"segmentation": [[0, 0, 10, 0, 10, 5, 0, 5]]}
    document["annotations"] = [first] * 3
    assert masks(coco()).sum(axis=(1, 2)).tolist() == [50] * 3
    document["annotations"] = [first] * 358
    with pytest.raises(fb.SampleError, match=r"358 masks of image 93.*limit of 2 GiB"):
        masks(coco())


def test_a_state_resumes_on_the_same_images_wherever_they_are(coco, document, tmp_path):
    def loader(dataset):
        return fb.Loader(
            dataset, lambda sample: sample["image_id"], batch_size=2, device="cpu", framework="numpy"
        )

    first = loader(coco())
    next(iter(first))
    state = first.state_dict()
    shutil.move(tmp_path / "images", tmp_path / "moved")
    document["images"].reverse()
    moved = loader(coco("moved"))
    moved.load_state_dict(state)
    assert np.concatenate(list(moved)).tolist() == [79, 86, 93, 100]
    document["images"][0]["file_name"] = "other.jpg"
    with pytest.raises(fb.ArgumentError, match="dataset"):
        loader(coco("moved")).load_state_dict(state)


def check(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "forebay", "check", *arguments], capture_output=True, text=True
    )


def test_check_lists_bad_images_and_annotations(coco, document, tmp_path):
    coco()
    sound = check(tmp_path / "all.json", "--root", tmp_path / "images")
    assert sound.returncode == 0 and "samples  6, of which 0 unusable" in sound.stdout, sound.stderr
    assert "classes  3" in sound.stdout
    document["annotations"][0]["bbox"] = []
    document["annotations"][1]["segmentation"] = "mask.png"
    document["images"][0]["file_name"] = "a\x1b[2J\n.jpg"
    (tmp_path / "images" / "79.jpg").write_bytes(jpeg(10, 10))
    (tmp_path / "images" / "all.json").write_text(json.dumps(document))
    done = check(tmp_path / "images" / "all.json")
    size, mask, box, missing = done.stdout.splitlines()[:4]
    assert done.returncode == 1 and "4 of 6 samples" in done.stderr
    assert "79.jpg" in size and "annotation 2 of image 86" in mask and "annotation 1 of image 93" in box
    assert "does not exist" in missing and "\x1b" not in done.stdout


def test_check_tells_a_damaged_coco_file_from_a_manifest(document, tmp_path):
    (tmp_path / "all.json").write_text(json.dumps(document, indent=1)[:-9])
    assert "cut short" in check(tmp_path / "all.json").stderr
    (tmp_path / "all.json").write_text('{"path": "images/93.jpg"}\n{"path": "images/86.jpg"}\n')
    assert "samples  2, of which 0 unusable" in check(tmp_path / "all.json").stdout


def test_check_blames_no_file_for_an_outage(coco, tmp_path, monkeypatch):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            return super().send_head() if self.path.endswith(".json") else self.send_error(503)

    coco()
    monkeypatch.setenv("AWS_RETRY_TIMEOUT", "0.1")
    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            done = check(f"http://127.0.0.1:{server.server_port}/all.json")
        finally:
            server.shutdown()
    assert (done.returncode, done.stdout) == (1, "")
    assert "503" in done.stderr and "cannot be used" not in done.stderr
