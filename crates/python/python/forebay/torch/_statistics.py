"""How a loader's samples were made, and what limits its rate."""

from __future__ import annotations

import collections
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._recording.state import EagerNote

# A few odd files are worth no word. Eager samples matter from this number and this share on.
_MIN_EAGER = 4
_MIN_EAGER_SHARE = 0.1


class Statistics:
    """Sums over the delivered batches."""

    def __init__(self) -> None:
        self.samples = {"translated": 0, "recorded": 0, "eager": 0}
        self.notes: collections.Counter[EagerNote] = collections.Counter()
        """The images that were made real, for each reason. Their samples may have recorded ones too."""
        self.decoded_in_fetch = 0
        """The recorded images that were decoded before the replay, by Pillow or torchvision."""
        self.seconds = {"fetching": 0.0, "replaying": 0.0, "training": 0.0}
        """Where the training thread's time went."""
        self.workers = 0
        self.last_delivery: float | None = None

    def add_times(self, began: float, received: float, is_first: bool) -> None:
        """An epoch's first batches do not count, as they wait for workers and engines to start."""
        now = time.perf_counter()
        if self.last_delivery is not None and not is_first:
            self.seconds["training"] += began - self.last_delivery
            self.seconds["fetching"] += received - began
            self.seconds["replaying"] += now - received
        self.last_delivery = now

    def _is_many(self, count: int) -> bool:
        return count >= max(_MIN_EAGER, _MIN_EAGER_SHARE * sum(self.samples.values()))

    def has_many_eager(self) -> bool:
        return self._is_many(self.samples["eager"])

    def _cause(self) -> str:
        if not self.notes:
            return (
                "because the batch has no image from Pillow or torchvision.io that was decoded in "
                "__getitem__ or __iter__, on the thread that runs them"
            )
        [(note, _)] = self.notes.most_common(1)
        return f"because of {note.file}:{note.line}: {note.reason}" if note.file else f"because {note.reason}"

    def why_eager(self) -> str:
        share = f"{self.samples['eager']} of {sum(self.samples.values())}"
        return f"samples were made on the CPU ({share}), as in PyTorch, {self._cause()}"

    def _bottleneck(self) -> str:
        if not any(self.samples.values()):
            return "no batch has been delivered yet"
        if self.has_many_eager() or not self.samples["recorded"]:
            return self.why_eager()
        fetching, replaying, training = self.seconds.values()
        if self._is_many(self.notes.total()):
            return f"images that are made on the CPU beside the recorded ones, {self._cause()}"
        if fetching + replaying < 0.1 * training:
            return "the training loop, which hardly waits for batches"
        if replaying > fetching:
            return "decoding and transforming the recorded images"
        advice = "More workers help" if self.workers else "Workers help: set num_workers"
        if self._is_many(self.decoded_in_fetch):
            return f"the dataset's decoding of files that Forebay leaves to it, such as WebP. {advice}"
        return f"the dataset's own Python code and the reading of its files. {advice}"

    def report(self) -> dict[str, Any]:
        return {
            "samples": dict(self.samples),
            "seconds": dict(self.seconds),
            "bottleneck": self._bottleneck(),
        }
