"""Image operators on clips: every frame gets what an image in its place would get."""

import numpy as np
import pytest
from support import MEAN, STD, jpeg, on_images, opened, pixels, run

import forebay as fb

CLIP = fb.Spec("uint8", 4, "THWC")
CLIPS = [
    np.stack([pixels(30 + at, 44, seed=9 * at + frame) // (1 + frame) for frame in range(3)])
    for at in range(5)
]


def mixed(operator, x):
    return operator(
        (fb.normalize(fb.resize(x, (16, 20)), MEAN, STD), fb.random.integers(0, 3)), num_classes=3
    )[0]


TRANSFORMS = {
    "crop and flip": lambda x: fb.random_horizontal_flip(fb.random_resized_crop(x, 17)),
    "pad and crop": lambda x: fb.random_crop(fb.pad(x, 5, fill=9), 33),
    "colors": lambda x: fb.random_grayscale(fb.color_jitter(x, 0.4, 0.4, 0.4, 0.1), 0.5),
    "histograms": lambda x: fb.equalize(fb.autocontrast(x)),
    "warps": lambda x: fb.random_perspective(fb.random_affine(x, 30, interpolation="bilinear"), p=1),
    "filters": lambda x: fb.gaussian_noise(fb.random_gaussian_blur(x, 5)),
    "policies": lambda x: fb.trivial_augment_wide(fb.rand_augment(x, 3)),
    "branches": lambda x: fb.random_apply(x, lambda x: fb.invert(x), 0.5),
    "normalize": lambda x: fb.normalize(fb.resize(x, (9, 13)), MEAN, STD, "float16"),
    "erasing": lambda x: fb.random_erasing(x, 1, value=(1, 2, 3)),
    "erasing of floats": lambda x: fb.random_erasing(fb.normalize(x, MEAN, STD), 1, value=(1, 2, 3)),
    "cutmix": lambda x: mixed(fb.cutmix, x),
    "mixup": lambda x: mixed(fb.mixup, x),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_one_draw_serves_all_frames(name, device):
    clips = run(TRANSFORMS[name], CLIPS, device, CLIP)
    for frame in range(3):
        images = on_images(TRANSFORMS[name], [clip[frame] for clip in CLIPS], "cpu")
        for clip, image in zip(clips, images, strict=True):
            np.testing.assert_array_equal(clip[frame], image)


def test_a_folder_of_frames(tmp_path, device):
    files = {(video, frame): jpeg(20, 30, 3 * video + frame) for video in range(2) for frame in range(3)}
    for (video, frame), file in files.items():
        (tmp_path / f"{video}_{frame}.jpg").write_bytes(file)
    dataset = fb.table({"id": [0, 1]})
    for frame in range(3):
        dataset = dataset.with_file(f"frame{frame}", f"{{id}}_{frame}.jpg", tmp_path)

    def transform(sample):
        return fb.horizontal_flip(fb.stack([fb.decode_image(sample[f"frame{at}"]) for at in range(3)]))

    [batch] = fb.Loader(dataset, transform, batch_size=2, device=device, framework="numpy")
    for place, file in files.items():
        np.testing.assert_array_equal(batch[place], np.asarray(opened(file))[:, ::-1])


def test_annotations_follow_a_clip(device):
    def transform(sample):
        values = sample["x"], fb.as_boxes(sample["boxes"]), fb.as_masks(sample["masks"])
        values = fb.sanitize_bounding_boxes(fb.random_horizontal_flip(fb.random_iou_crop(values)))
        return tuple(map(fb.ragged, values))

    def results(spec, samples):
        fields = {"x": spec, "boxes": fb.Spec("float32", 2), "masks": fb.Spec("uint8", 3)}
        boxes = [np.float32([[2, 3, 30, 25], [20, 10, 40, 28]])] * len(CLIPS)
        with fb.Pipeline(transform, fields, device=device, framework="numpy") as pipeline:
            return pipeline.run({"x": samples, "boxes": boxes, "masks": [clip[:2, ..., 0] for clip in CLIPS]})

    clips, *annotations = results(CLIP, CLIPS)
    images, *expected = results(fb.Spec("uint8", 3, "HWC"), [clip[2] for clip in CLIPS])
    np.testing.assert_equal([[clip[2] for clip in clips], *annotations], [images, *expected])


def test_mistakes():
    with pytest.raises(fb.GraphError, match="channels_last is for images"):
        run(lambda x: fb.normalize(x, MEAN, STD, channels_last=True), CLIPS, "cpu", CLIP)
    with pytest.raises(fb.GraphError, match="normalize goes after"):
        run(lambda x: fb.resize(fb.normalize(x, MEAN, STD), 5), CLIPS, "cpu", CLIP)
    with pytest.raises(fb.SampleError, match="a clip must have a frame"):
        run(fb.invert, [CLIPS[0][:0]], "cpu", CLIP)
    with pytest.raises(fb.SampleError, match="permute a CHW"):
        run(fb.invert, [CLIPS[0].transpose(0, 3, 1, 2)], "cpu", fb.Spec("uint8", 4))
