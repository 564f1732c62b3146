"""A video that cannot give the right frames is a bad sample, and the error says why."""

import io
import struct

import av
import numpy as np
import pytest
from support import jpeg, run, script
from videos import encode, frame_reader, from_second_key, made, numbers, remux, x264

import forebay as fb


def patched(file, kind, offset, number):
    """Sets a 32-bit field of the last box of a kind. The offset counts from the box's content."""
    at = file.rindex(kind) + 4 + offset
    return file[:at] + struct.pack(">I", number) + file[at + 4 :]


def packets_of(file):
    with av.open(io.BytesIO(file)) as source:
        return [(packet.pos, packet.size) for packet in source.demux(video=0) if packet.size]


def changing_size(codec, container, **options):
    """12 frames of one size, and then 12 of another. Each key frame has its own parameters."""
    first, second = (
        encode(codec, options, container=container, count=12, size=size) for size in [(144, 176), (160, 192)]
    )

    def append(packets):
        with av.open(io.BytesIO(second)) as source:
            later = [packet for packet in source.demux(video=0) if packet.size]
        for packet in later:
            packet.pts = packet.dts = packet.pts + 12 * packets[1].pts
        return packets + later

    return remux(first, container, append)


def only_sound(container):
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream("aac", 48000)
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), format="fltp", layout="mono")
        samples.sample_rate = 48000
        output.mux([*stream.encode(samples), *stream.encode()])
    return file.getvalue()


def with_tables_first(file):
    """What "faststart" writes, so that a cut leaves the tables whole."""
    data, tables = file.index(b"mdat") - 4, file.rindex(b"moov") - 4
    [offset] = struct.unpack_from(">I", file, file.rindex(b"stco") + 12)
    return file[:data] + patched(file[tables:], b"stco", 8, offset + len(file) - tables) + file[data:tables]


def scrambled(kind, packet, kept=0):
    """Zeros in the second half of a packet, but for its last `kept` bytes."""
    file = made(kind)
    start, size = packets_of(file)[packet]
    return file[: start + size // 2] + bytes(size - size // 2 - kept) + file[start + size - kept :]


def huge_vp8():
    file = made("vp8")
    at = file.index(b"\x9d\x01\x2a") + 3
    return file[:at] + b"\xff\x3f\xff\x3f" + file[at + 4 :]


def with_a_false_key_frame():
    """One flipped bit makes a predicted picture claim that it needs no other."""
    file = bytearray(made("*h264"))
    file[packets_of(made("*h264"))[1][0] + 4] ^= 4
    return bytes(file)


def spliced(packets):
    """The third open group of pictures again, after the last."""
    with av.open(io.BytesIO(made("*hevc, open groups"))) as source:
        again = from_second_key(from_second_key([packet for packet in source.demux(video=0) if packet.size]))
    for ticks, packet in enumerate(again, 1 + max(packet.pts for packet in packets)):
        packet.pts = packet.dts = ticks
    return packets + again


BAD = {
    "packet at byte [0-9]+ is damaged": with_a_false_key_frame,
    "joined at an open group": lambda: remux(made("*hevc, open groups"), change=spliced),
    "several files, joined": lambda: made("vp9") * 2,
    "several files, joined end": lambda: made("vp9, live") * 2,
    "several files, joined end to end": lambda: made("*h264, fragments") * 2,
    "where a gradual refresh starts": lambda: remux(made("*h264, gradual refresh"), change=from_second_key),
    "the file is empty": lambda: b"",
    "HTML, not a video": lambda: b"<!DOCTYPE html><title>404</title>",
    "a JPEG image, not a video": lambda: jpeg(8, 8),
    "container is AVI": lambda: encode("mpeg4", container="avi", count=2),
    "container is MPEG-TS": lambda: encode(container="mpegts", count=2),
    "container is FLV": lambda: encode(container="flv", count=2),
    "raw stream": lambda: encode(container="h264", count=2),
    "codec is MPEG-4 Part 2": lambda: encode("mpeg4", count=2),
    "codec is MPEG-2": lambda: encode("mpeg2video", count=2),
    "codec is ProRes": lambda: encode("prores", container="mov", pix_fmt="yuv422p10le", count=1),
    "codec is V_MPEG2": lambda: encode("mpeg2video", container="matroska", count=2),
    "no video track": lambda: only_sound("mp4"),
    "has no video track": lambda: only_sound("matroska"),
    "no moov box": lambda: made("*h264")[:9000],
    "cut short: it has": lambda: made("*h264")[:-100],
    "cut short: it has .* needs": lambda: with_tables_first(made("*h264"))[:-1],
    "file is cut short": lambda: made("*h264, fragments")[:-2000],
    "is cut short": lambda: made("vp9")[:-2000],
    "cut short": lambda: made("vp9, live")[:-20],
    "frame count is false: it has sizes for 39": lambda: patched(made("*h264"), b"stsz", 8, 39),
    "frame count is false: .* times for 99": lambda: patched(made("*h264"), b"stts", 8, 99),
    "stsz box is damaged": lambda: patched(made("*h264"), b"stsz", 8, 2**32 - 1),
    "more than 4194304 frames": lambda: patched(patched(made("*h264"), b"stsz", 8, 2**32 - 1), b"stsz", 4, 1),
    "claim 16383 x 16383 pixels": huge_vp8,
    "no multiple of 90 degrees": lambda: encode(
        count=1, prepare=lambda stream: stream.set_display_rotation(30)
    ),
    "colors are in YCgCo": lambda: x264("colormatrix=YCgCo", count=1),
    "size changes in mid-stream, from 144 x 176 .* to 160 x 192": lambda: changing_size("libvpx-vp9", "webm"),
    "size changes in mid-stream": lambda: changing_size(
        "libx264", "mp4", **{"x264-params": "bframes=0:repeat-headers=1"}
    ),
    "packet at byte .* is damaged": lambda: scrambled("*hevc", 1, kept=9),
    "stream is damaged": lambda: scrambled("*h264", 0),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_files(cause, device):
    with pytest.raises(fb.SampleError, match=cause):
        run(lambda x: fb.decode_video(x, 24, start=0), [BAD[cause]()], device)


def test_frames_that_do_not_depend_on_the_fault_are_given(device):
    files = [scrambled("*h264", 0), changing_size("libvpx-vp9", "webm"), with_tables_first(made("*h264"))]
    with frame_reader(device) as reader:
        clips = reader.run({"video": files, "indices": [np.array([13, 30]), np.array([11]), np.array([39])]})
    assert [numbers(clip) for clip in clips] == [[13, 30], [11], [39]]


@pytest.mark.parametrize("kind", ["*h264", "*hevc, open groups", "vp9", "av1"])
def test_a_missing_reference_is_never_another_videos_picture(kind, device):
    def without_second_key(packets):
        second = from_second_key(packets)[0]
        return [packet for packet in packets if packet is not second]

    def outcome(neighbour):
        with frame_reader(device) as reader:
            reader.run({"video": [neighbour], "indices": [np.arange(25)]})
            try:
                return reader.run({"video": [damaged], "indices": [np.arange(10, 20)]})[0].tobytes()
            except fb.SampleError as error:
                return error.reason

    damaged = remux(made(kind), "matroska", without_second_key)
    assert outcome(made(kind)) == outcome(remux(made(kind), "matroska", from_second_key))


@pytest.mark.parametrize("kind", ["*h264, fragments", "*h264, edit list", "*hevc, 10 bits", "vp8", "av1"])
def test_random_damage_gives_a_clip_or_a_sample_error(kind):
    file, rng, refused = made(kind), np.random.default_rng(0), 0
    is_header = np.ones(len(file), bool)
    for start, size in packets_of(file):
        is_header[start + 24 : start + size] = False
    with fb.Pipeline(
        lambda s: fb.center_crop(fb.decode_video(s["x"], 2), 8), {"x": "bytes"}, device="cpu"
    ) as pipeline:
        for _ in range(400):
            damaged = np.frombuffer(file, np.uint8).copy()
            damaged[rng.choice(np.flatnonzero(is_header), 3)] = rng.choice([0, 1, 127, 128, 255], 3)
            try:
                pipeline.run({"x": [damaged.tobytes()]})
            except fb.SampleError:
                refused += 1
    assert 0 < refused < 400


def test_without_libavcodec_the_error_says_what_to_install(tmp_path):
    (tmp_path / "a.mp4").write_bytes(made("*h264"))
    code = """
        import os, sys
        os.environ["FOREBAY_LIBAVCODEC"] = "absent.so"
        import forebay as fb
        def first(transform):
            options = dict(batch_size=1, device="cpu", framework="numpy", on_error="replace")
            return next(iter(fb.Loader(fb.files(sys.argv[1:]), transform, **options)))
        print(first(lambda sample: fb.peek_video(sample["video"]).frames))
        try:
            first(lambda sample: fb.decode_video(sample["video"], 1))
        except fb.ArgumentError as error:
            print(error)
        print("av" in sys.modules)
    """
    frames, error, has_imported = script(code, tmp_path / "a.mp4").splitlines()
    assert (frames, has_imported) == ("[40]", "False") and 'pip install "forebay[video]"' in error
