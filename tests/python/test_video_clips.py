"""Which frames `decode_video` takes, and what follows it."""

import collections
from fractions import Fraction

import numpy as np
import pytest
from support import MEAN, STD, run
from videos import UNEVEN, made, numbers

import forebay as fb

CLIP = fb.Spec("uint8", 4, "THWC")


def taken(*arguments, kind="*h264", times=1, **options):
    """The frames' numbers in each clip. The video has 40 frames, by default 25 a second."""
    clips = run(lambda x: fb.decode_video(x, *arguments, **options), [made(kind)] * times, "cpu")
    return [numbers(clip) for clip in clips]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"frames": 4, "start": 3}, [3, 4, 5, 6]),
        ({"frames": 4, "stride": 5, "start": "center"}, [12, 17, 22, 27]),
        ({"frames": 4, "fps": 10, "start": 1}, [1, 3, 6, 8]),
        ({"frames": 4, "fps": 50, "start": 38}, [38, 38, 39, 39]),
        ({"frames": 5, "stride": 2, "start": 34}, [34, 36, 38, 38, 38]),
        ({"frames": 5, "stride": 2, "start": 34, "policy": "wrap"}, [34, 36, 38, 34, 36]),
        ({"frames": 4, "stride": 15}, [0, 15, 30, 30]),
        ({"frames": 4, "stride": 13, "policy": "error"}, [0, 13, 26, 39]),
        ({"indices": [39, 0, 7, 7]}, [39, 0, 7, 7]),
        ({"indices": range(10, 40, 10)}, [10, 20, 30]),
        ({"indices": np.array([5, 4])}, [5, 4]),
        ({"indices": 6}, [6]),
        ({"frames": 2, "fps": Fraction(25, 3), "start": 1}, [1, 4]),
        ({"seconds": [0.3 - 3 * 0.1, 1.5999]}, [0, 39]),
        ({"seconds": [0, 0.038, 0.04, 1.59]}, [0, 0, 1, 39]),
        ({"seconds": [0, 0.1], "kind": "*h264, edit list"}, [7, 9]),
        ({"seconds": [0, 0.1], "kind": "*h264, late start"}, [0, 2]),
    ],
)
def test_frames(options, expected):
    assert taken(**options) == [expected]


@pytest.mark.parametrize("kind", ["*h264, uneven times", "*h264, Matroska with sound", "vp9"])
def test_times_follow_the_container(kind):
    starts = np.array(UNEVEN) / 1000
    assert taken(seconds=starts.astype(np.float32), kind=kind) == [list(range(40))]
    assert taken(seconds=starts[1:] - 0.002, kind=kind) == [list(range(39))]
    expected = np.searchsorted(UNEVEN, UNEVEN[2] + 125 * np.arange(12), "right") - 1
    assert taken(12, fps=8, start=2, kind=kind) == [expected.tolist()]


@pytest.mark.parametrize("options", [{"stride": 35}, {"fps": 25 / 35}])
def test_every_start_that_fits_is_drawn(options):
    counts = collections.Counter(map(tuple, taken(2, kind="*h264, all key frames", times=300, **options)))
    assert sorted(counts) == [(start, start + 35) for start in range(5)]
    assert min(counts.values()) > 35


def test_traced_arguments_and_shared_keys():
    def transform(sample):
        video, last = sample["video"], fb.peek_video(sample["video"]).frames - 1
        return [
            fb.decode_video(video, 2, start=sample["at"], stride=sample["at"]),
            fb.decode_video(video, indices=[0, sample["at"], last]),
            fb.decode_video(video, seconds=sample["at"] / 25),
            *(fb.decode_video(video, 1, key=key) for key in "aab"),
        ]

    fields = {"video": "bytes", "at": fb.Spec("int64", 0)}
    with fb.Pipeline(transform, fields, device="cpu", framework="numpy") as pipeline:
        batch = pipeline.run({"video": [made("*h264")] * 3, "at": [3, 9, 11]})
    strided, listed, timed, a, same, b = ([numbers(clip) for clip in output] for output in batch)
    assert (strided[1], listed[1], timed[1]) == ([9, 18], [0, 9, 39], [9])
    assert a == same != b


@pytest.mark.parametrize(
    "transform",
    [
        lambda x: fb.normalize(fb.random_horizontal_flip(fb.random_resized_crop(x, 31)), MEAN, STD),
        lambda x: fb.rand_augment(fb.random_crop(x, (15, 17))),
        lambda x: fb.center_crop(x, 200),
    ],
)
def test_fusing_changes_nothing(transform, device):
    files = [made(kind) for kind in ["*h264", "*hevc, 10 bits", "vp9, odd", "h264, gray", "h264, 4:2:2"]]
    whole = run(lambda x: fb.decode_video(x, 3, stride=2), files, "cpu")
    fused = run(lambda x: transform(fb.decode_video(x, 3, stride=2)), files, device)
    np.testing.assert_equal(fused, run(transform, whole, "cpu", CLIP))


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({}, fb.GraphError, "exactly one of frames, indices and seconds"),
        ({"frames": 2, "indices": [1]}, fb.GraphError, "exactly one of"),
        ({"indices": []}, fb.GraphError, "at least one number"),
        ({"frames": 0}, fb.GraphError, "frames must be a whole number from 1"),
        ({"frames": 2, "stride": 2, "fps": 3}, fb.GraphError, "stride or fps, not both"),
        ({"frames": 2, "fps": 0}, fb.GraphError, "fps must be"),
        ({"frames": 2, "start": "centre"}, fb.GraphError, "start"),
        ({"frames": 2, "start": 1.5}, fb.GraphError, "start must be a whole number"),
        ({"frames": 2, "policy": "loop"}, fb.GraphError, "policy"),
        ({"indices": [1], "stride": 2}, fb.GraphError, "go with frames"),
        ({"indices": [-1]}, fb.GraphError, "must not be negative"),
        ({"indices": [40]}, fb.SampleError, "there is no frame 40: the video has 40"),
        ({"frames": 1, "start": 40}, fb.SampleError, "there is no frame 40"),
        ({"seconds": [1.6]}, fb.SampleError, "the video ends at 1.6 s"),
        ({"frames": 41, "policy": "error"}, fb.SampleError, "hold only 40 of the clip's 41"),
        ({"frames": 65536}, fb.SampleError, "within 2 GiB"),
    ],
)
def test_mistakes(options, error, cause):
    with pytest.raises(error, match=cause):
        taken(**options)
