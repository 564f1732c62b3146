"""Every frame that seeking gives is the one that PyAV gives when it decodes the file from its start."""

import io

import av
import numpy as np
import pytest
from support import run
from videos import KINDS, NO_THREADS, assert_rounded, encode, frame_reader, made, numbers, reference

import forebay as fb


def check_all_frames(file, device, singles=None):
    """Gives how many clips the GPU's engines decoded."""
    frames, times = reference(file)
    rng = np.random.default_rng(0)
    chosen = [[at] for at in rng.permutation(len(frames))[:singles]]
    chosen += [np.arange(len(frames)), rng.integers(0, len(frames), 9)]
    with frame_reader(device) as reader:
        # A clip that is alone in its batch goes to the engines if they can take it.
        for batch in [[each] for each in chosen] if device == "cuda" else [chosen]:
            clips = reader.run({"video": [file] * len(batch), "indices": [np.array(each) for each in batch]})
            for clip, indices in zip(clips, batch, strict=True):
                assert_rounded(clip, frames[indices])
        decoded = reader.stats()["decoded"]
    assert decoded["gpu"] + decoded["cpu"] == len(chosen)
    [info] = run(lambda x: fb.stack([each.astype("float64") for each in fb.peek_video(x)]), [file], "cpu")
    assert info[[0, 2, 3]].tolist() == list(frames.shape[:3])
    # The last frame lasts as long as another, or as the 25 frames a second that a header may state.
    assert times[-1] < info[1] <= times[-1] + max(*np.diff(times), 0.04) + 1e-3
    return decoded["gpu"] / len(chosen)


@pytest.mark.parametrize("kind", KINDS)
def test_generated_files(kind, device):
    share = check_all_frames(made(kind), device, 6 if device == "wgpu" else None)
    assert share == (device == "cuda" and kind.startswith("*"))


def test_public_files(corpus, device):
    paths = [path for path in sorted((corpus / "video").glob("*.*")) if "mpeg2" not in path.name]
    assert len(paths) > 10
    for path in paths:
        check_all_frames(path.read_bytes(), device, 6)


@pytest.mark.parametrize(
    ("kind", "first", "count"),
    [
        ("*h264", 0, 40),
        ("*h264, edit list", 7, 33),
        ("*h264, late start", 0, 40),
        ("*h264, uneven times", 0, 40),
        ("*h264, no order in the container", 0, 40),
        ("*h264, open groups, cut", 10, 30),
        ("*hevc, open groups, cut", 10, 30),
        ("vp9, hidden frames", 0, 40),
        ("av1", 0, 40),
    ],
)
def test_frames_show_their_numbers(kind, first, count):
    [clip] = run(lambda x: fb.decode_video(x, fb.peek_video(x).frames), [made(kind)], "cpu")
    assert numbers(clip) == list(range(first, first + count))


@pytest.mark.parametrize("matrix", [1, 2, 5, 6, 9])
@pytest.mark.parametrize("color_range", [1, 2])
def test_matrices_and_ranges(matrix, color_range, device):
    file = encode(count=3, colors=(matrix, color_range))
    [clip] = run(lambda x: fb.decode_video(x, 3), [file], device)
    assert_rounded(clip, reference(file)[0])
    # FFmpeg's own conversion is the outside check on the formula.
    with av.open(io.BytesIO(file)) as source:
        theirs = np.stack(
            [picture.to_ndarray(format="rgb24", **NO_THREADS) for picture in source.decode(video=0)]
        )
    assert np.abs(clip.astype(int) - theirs).max() <= 3


@pytest.mark.parametrize("container", ["mp4", "matroska"])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_rotation(container, degrees, is_mirrored, device):
    def prepare(stream):
        stream.set_display_rotation(degrees, hflip=is_mirrored)

    file = encode(count=2, container=container, prepare=prepare)
    upright = np.rot90(reference(encode(count=2))[0], degrees // 90, (1, 2))
    upright = upright[:, :, ::-1] if is_mirrored else upright
    [clip] = run(lambda x: fb.decode_video(x, 2), [file], device)
    assert_rounded(clip, upright)
    [part] = run(lambda x: fb.crop(fb.decode_video(x, 2), 3, 11, 50, 21), [file], device)
    np.testing.assert_array_equal(part, clip[:, 3:53, 11:32])


def test_a_batch_does_not_depend_on_who_decodes_it(gpu):
    kinds = ["*h264", "*hevc, 10 bits", "av1", "vp9", "h264, odd 4:4:4", "*hevc", "vp8"]
    sizes = [encode(count=14, size=(96 + 18 * at, 400 - 26 * at)) for at in range(8)]
    files = ([made(kind) for kind in kinds] + sizes) * (6 if gpu == "cuda" else 1)

    def transform(x):
        return fb.random_horizontal_flip(fb.random_resized_crop(fb.decode_video(x, 4, stride=3), 40))

    np.testing.assert_array_equal(run(transform, files, gpu), run(transform, files, "cpu"))
