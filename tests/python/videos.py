"""Generated videos whose frames show their own numbers, and what PyAV decodes from a file's start."""

import functools
import io
import os
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from support import pixels

import forebay as fb

# SVT-AV1 prints its settings otherwise.
os.environ["SVT_LOG"] = "0"

# The shares of red and blue in luma, by the matrix's number in ITU-T H.273. 2 stands for none.
SHARES = {1: (0.2126, 0.0722), 2: (0.299, 0.114), 5: (0.299, 0.114), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}
QUIET = {"libx265": {"x265-params": "log-level=none"}, "libsvtav1": {"preset": "12"}}
# PyAV keeps a converter for each thread. If that has threads of its own, a child that a later test forks
# from another thread hangs as it frees them.
NO_THREADS = {"threads": 1}
BITS = 9
CLIPS = Path(__file__).parent / "clips"


def frame(number, height, width):
    """A moving pattern, with the number in binary along its top edge."""
    image = np.roll(pixels(height, width, seed=1) // 2 + 60, (number, 2 * number), (0, 1))
    for bit, columns in enumerate(np.array_split(np.arange(width), BITS)):
        image[: height // 4, columns] = 255 * (number >> bit & 1)
    return image


def numbers(clip):
    """The number that each frame of an RGB clip shows."""
    height, width = clip.shape[1:3]
    middles = [columns[len(columns) // 2] for columns in np.array_split(np.arange(width), BITS)]
    return ((clip[:, height // 8, middles, 1] > 128) << np.arange(BITS)).sum(1).tolist()


def encode(
    codec="libx264",
    options=None,
    *,
    container="mp4",
    muxing=None,
    count=40,
    size=(144, 176),
    pix_fmt="yuv420p",
    times=None,
    sound=False,
    colors=None,
    prepare=lambda stream: None,
):
    """`times` are the frames' milliseconds, by default 40 apart. `colors` is a matrix and a range."""
    file, (height, width), given = io.BytesIO(), size, {"g": "12", "threads": "1", **(options or {})}
    quiet = QUIET.get(codec, {})
    given = quiet | {
        name: f"{quiet[name]}:{value}" if name in quiet else value for name, value in given.items()
    }
    with av.open(file, "w", format=container, options=muxing or {}) as output:
        audio = output.add_stream("libopus" if container == "webm" else "aac", 48000) if sound else None
        stream = output.add_stream(codec, 25, options=given, width=width, height=height, pix_fmt=pix_fmt)
        stream.codec_context.time_base = Fraction(1, 1000 if times else 25)
        if colors:
            stream.codec_context.colorspace, stream.codec_context.color_range = colors
        prepare(stream)
        for number, time in enumerate(times or range(count)):
            picture = av.VideoFrame.from_ndarray(frame(number, height, width))
            picture = picture.reformat(format=pix_fmt, **NO_THREADS)
            picture.pts, picture.time_base = time, stream.codec_context.time_base
            if colors:
                picture.colorspace, picture.color_range = colors
            output.mux(stream.encode(picture))
            if audio:
                noise = np.random.default_rng(number).uniform(-1, 1, (1, 1920)).astype(np.float32)
                samples = av.AudioFrame.from_ndarray(noise, format="fltp", layout="mono")
                samples.sample_rate, samples.pts = 48000, 1920 * number
                output.mux(audio.encode(samples))
        for each in filter(None, [stream, audio]):
            output.mux(each.encode())
    return file.getvalue()


def remux(file, container="mp4", change=lambda packets: packets, muxing=None):
    """Copies the video's packets, after `change` has had the list of them."""
    result = io.BytesIO()
    with (
        av.open(io.BytesIO(file)) as source,
        av.open(result, "w", format=container, options=muxing or {}) as output,
    ):
        stream = output.add_stream_from_template(source.streams.video[0], opaque=True)
        for packet in change([packet for packet in source.demux(video=0) if packet.size]):
            packet.stream = stream
            output.mux(packet)
    return result.getvalue()


def shifted(frames):
    """A change for `remux`. In MP4, frames before time 0 are cut off by an edit list."""

    def change(packets):
        ticks = frames * packets[0].duration
        for packet in packets:
            packet.pts, packet.dts = packet.pts + ticks, packet.dts + ticks
        return packets

    return change


def from_second_key(packets):
    return packets[[at for at, packet in enumerate(packets) if packet.is_keyframe][1] :]


def without_order(packets):
    """What copying a raw stream into a container gives: times in the order of decoding."""
    for number, packet in enumerate(packets):
        packet.pts = packet.dts = number * packet.duration
    return packets


def all_at_once(packets):
    """Frames so close that Matroska's milliseconds cannot tell them apart."""
    for packet in packets:
        packet.pts, packet.dts, packet.duration = packet.pts // 100, packet.dts // 100, 5
    return packets


def squeezed(packets):
    """What joining videos leaves where they overlap: times a tick apart, in the order of decoding."""
    keys = [at for at, packet in enumerate(packets) if packet.is_keyframe]
    for ticks, packet in enumerate(packets[keys[1] : keys[2]]):
        packet.pts = packet.dts = packets[keys[1] - 1].dts + 1 + ticks
    return packets


def x264(settings, **more):
    return encode("libx264", {"x264-params": f"scenecut=0:{settings}"}, **more)


def x265(settings, **more):
    return encode("libx265", {"x265-params": f"scenecut=0:keyint=12:{settings}"}, **more)


B_FRAMES = "bframes=3:b-adapt=0"
OPEN = f"{B_FRAMES}:open-gop=1:keyint=10:min-keyint=10"
UNEVEN = np.cumsum([0, *np.random.default_rng(0).choice([10, 40, 41, 300], 39)]).tolist()
FRAGMENTS = "frag_keyframe+empty_moov"
REALTIME = {"deadline": "realtime", "cpu-used": "8"}

# Those with a star are of a kind that Forebay gives to NVIDIA's engines.
KINDS = {
    "*h264": lambda: x264(B_FRAMES),
    "*h264, no B-frames": lambda: x264("bframes=0"),
    "*h264, all key frames": lambda: encode(options={"g": "1"}),
    "*h264, open groups": lambda: x264(OPEN),
    "*h264, open groups, cut": lambda: remux(made("*h264, open groups"), "matroska", from_second_key),
    "*h264, gradual refresh": lambda: x264("intra-refresh=1:keyint=10:bframes=0"),
    "*h264, slices and matrices": lambda: x264(f"{B_FRAMES}:slices=3:cqm=jvt"),
    "h264, cropped on all sides": lambda: x264("crop-rect=6,2,4,8"),
    "*h264, no order in the container": lambda: remux(made("*h264"), change=without_order),
    "*h264, squeezed times": lambda: remux(made("*h264"), change=squeezed),
    "*h264, equal times": lambda: remux(made("*h264"), "matroska", all_at_once),
    "*h264, edit list": lambda: remux(made("*h264"), change=shifted(-7)),
    "*h264, late start": lambda: remux(made("*h264"), change=shifted(100)),
    "*h264, negative offsets": lambda: x264(B_FRAMES, muxing={"movflags": "negative_cts_offsets"}),
    "*h264, uneven times": lambda: x264(B_FRAMES, times=UNEVEN),
    "*h264, fragments": lambda: x264(B_FRAMES, muxing={"movflags": FRAGMENTS}, sound=True),
    "*h264, fragments for DASH": lambda: x264(B_FRAMES, muxing={"movflags": "dash+frag_keyframe+delay_moov"}),
    "*h264, MOV with sound": lambda: x264(B_FRAMES, container="mov", sound=True),
    "*h264, Matroska with sound": lambda: x264(B_FRAMES, container="matroska", sound=True, times=UNEVEN),
    "h264, interlaced": lambda: x264("interlaced=1"),
    "h264, 10 bits": lambda: encode(pix_fmt="yuv420p10le"),
    "h264, 4:2:2": lambda: encode(pix_fmt="yuv422p"),
    "h264, odd 4:4:4": lambda: encode(pix_fmt="yuv444p", size=(61, 95)),
    "h264, gray": lambda: encode(pix_fmt="gray"),
    "h264, RGB": lambda: encode("libx264rgb", pix_fmt="rgb24"),
    "h264, tiny": lambda: encode(size=(16, 18)),
    "*hevc": lambda: x265(f"{B_FRAMES}:open-gop=0", size=(150, 178)),
    "*hevc, open groups": lambda: x265(OPEN),
    "*hevc, open groups, cut": lambda: remux(made("*hevc, open groups"), "matroska", from_second_key),
    "*hevc, decodable leading frames": lambda: x265(f"{B_FRAMES}:open-gop=0:radl=2:min-keyint=12"),
    "*hevc, layers and lists": lambda: x265(
        f"{B_FRAMES}:temporal-layers=3:scaling-list=default", colors=(1, 2)
    ),
    "*hevc, no order in the container": lambda: remux(made("*hevc, open groups"), change=without_order),
    "*hevc, 10 bits": lambda: x265(B_FRAMES, pix_fmt="yuv420p10le", container="matroska", colors=(9, 1)),
    "*hevc, 12 bits": lambda: x265(B_FRAMES, pix_fmt="yuv420p12le"),
    "vp8": lambda: encode("libvpx", REALTIME, container="webm", sound=True),
    "vp9": lambda: encode("libvpx-vp9", REALTIME, container="webm", times=UNEVEN),
    "vp9, live": lambda: encode("libvpx-vp9", REALTIME, container="webm", muxing={"live": "1"}),
    "vp8, hidden frames": (CLIPS / "vp8_hidden.webm").read_bytes,
    "vp9, hidden frames": (CLIPS / "vp9_hidden.webm").read_bytes,
    "vp9, 10 bits": (CLIPS / "vp9_10_bits.mp4").read_bytes,
    "vp9, odd": lambda: encode("libvpx-vp9", REALTIME, size=(61, 95)),
    "vp9, 4:4:0": lambda: encode("libvpx-vp9", REALTIME, pix_fmt="yuv440p", container="webm"),
    "av1": lambda: encode("libsvtav1", colors=(1, 1)),
    "av1, as robots record": lambda: encode("libsvtav1", {"g": "2"}),
    "av1, 10 bits": lambda: encode("libsvtav1", pix_fmt="yuv420p10le", container="webm", colors=(9, 2)),
}


@functools.cache
def made(kind):
    return KINDS[kind]()


def exact_rgb(picture):
    """The picture's RGB before rounding, by ITU-T H.273, with each chroma sample repeated."""
    depth, shape = picture.format.components[0].bits, (picture.height, picture.width)

    def samples(plane):
        rows = np.frombuffer(plane, "<u2" if depth > 8 else "u1").reshape(plane.height, -1)[:, : plane.width]
        for axis, side in enumerate(shape):
            rows = rows.repeat(1 + (rows.shape[axis] < side), axis)
        return rows[: shape[0], : shape[1]].astype(np.float64)

    planes, unit, most = [samples(plane) for plane in picture.planes], 2 ** (depth - 8), 2**depth - 1
    is_full = picture.color_range == 2
    luma = [plane / most if is_full else (plane - 16 * unit) / (219 * unit) for plane in planes]
    if picture.format.name.startswith(("gbr", "gray")):
        rgb = [luma[at % len(luma)] for at in (2, 0, 1)]
    else:
        (red, blue), y = SHARES[picture.colorspace], luma[0]
        u, v = [(plane - 128 * unit) / (most if is_full else 224 * unit) for plane in planes[1:]]
        r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
        rgb = [r, (y - red * r - blue * b) / (1 - red - blue), b]
    return np.rot90((255 * np.stack(rgb, -1)).clip(0, 255).astype(np.float32), picture.rotation // 90)


@functools.lru_cache(2)
def reference(file):
    """All frames as `exact_rgb` gives them, and their times from the first."""
    with av.open(io.BytesIO(file)) as source:
        # By default FFmpeg crops less off the left than a stream asks for, to keep rows aligned.
        source.streams.video[0].codec_context.options = {"flags": "unaligned"}
        frames, times = zip(*((exact_rgb(each), each.time) for each in source.decode(video=0)), strict=True)
    return np.stack(frames), np.sort(times) - min(times)


def assert_rounded(clip, exact):
    """A sample of YUV that is off by one would move a level by about one."""
    assert clip.shape == exact.shape
    assert np.abs(clip - exact).max() <= 0.51


def frame_reader(device):
    """A pipeline that gives the frames `indices` of each `video`."""
    return fb.Pipeline(
        lambda sample: fb.ragged(fb.decode_video(sample["video"], indices=sample["indices"])),
        {"video": "bytes", "indices": fb.Spec("int64", 1)},
        device=device,
        framework="numpy",
    )


def folder_of(parent, files):
    """A dataset's root, with these contents in two classes."""
    for at, file in enumerate(files):
        path = parent / "videos" / f"class{2 * at // len(files)}" / f"{at:03}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file)
    return parent / "videos"
