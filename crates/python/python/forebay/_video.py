"""The operators on video files."""

import importlib.util
import os
from fractions import Fraction
from typing import Any, NamedTuple

from . import _checks, _native
from ._arguments import Key, default
from ._errors import GraphError
from ._value import Number, Numbers, Value, apply


def use_pyav_libraries() -> None:
    """Has libavcodec loaded from PyAV's wheel, if that is installed. PyAV itself is not imported."""
    try:
        spec = importlib.util.find_spec("av")
    except ValueError:  # Another program has put a stand-in for it into sys.modules.
        return
    packages = (spec and spec.submodule_search_locations) or []
    folders = [(package + ".libs", os.path.join(package, ".dylibs")) for package in packages]
    _native.look_for_libavcodec_in([folder for pair in folders for folder in pair])


def decode_video(
    x: Value,
    frames: "Number | None" = None,
    *,
    stride: Number = 1,
    fps: "Number | Fraction | None" = None,
    start: "str | Number" = "random",
    policy: str = "repeat_last",
    indices: "Numbers | None" = None,
    seconds: "Numbers | None" = None,
    key: Key = None,
) -> Value:
    """Decodes frames of an MP4, MOV, Matroska or WebM file into an upright uint8 THWC clip of RGB.

    It takes exactly one of `frames`, `indices` and `seconds`. Any number may be traced.

    Args:
        frames: how many frames the clip has.
        stride: takes every `stride`-th frame.
        fps: takes the frames that are shown at this rate instead, whatever the video's own.
        start: "random" or "center" among the starts from which the clip fits, or a frame's number.
        policy: what fills up a clip past its video's end: "repeat_last", "wrap", or "error".
        indices: the numbers of the frames, from 0, in any order.
        seconds: the times at which the frames are shown, counted from the first frame.
    """
    use_pyav_libraries()  # A notebook may have installed PyAV since the import.
    fps = float(fps) if isinstance(fps, Fraction) else fps
    numbers = {"frames": frames, "stride": stride, "fps": fps, "indices": indices, "seconds": seconds}
    named: dict[str, Any] = {
        "policy": _checks.choice("policy", policy, ("repeat_last", "wrap", "error"), GraphError)
    }
    if isinstance(start, str) or start is None:
        named["start"] = _checks.choice("start", start, ("random", "center"), GraphError)
    else:
        numbers["start"] = start
    given = {name: list(each) if isinstance(each, range) else default(each) for name, each in numbers.items()}
    return apply("decode_video", [x], numbers=given, key=key, **named)


class VideoInfo(NamedTuple):
    """What `peek_video` gives: int64 scalars, but for `seconds`, which is float64."""

    frames: Value
    seconds: Value
    height: Value
    width: Value


def peek_video(x: Value) -> VideoInfo:
    """The frames that a video shows, how long that takes, and their upright size. Nothing is decoded."""
    return VideoInfo(*(apply("peek_video", [x], property=name) for name in VideoInfo._fields))


use_pyav_libraries()
