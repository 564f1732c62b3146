"""What the epochs of one loader share."""

from __future__ import annotations

import functools
import sys
import warnings
from typing import TYPE_CHECKING, Any

from ._obstacles import SlowPathWarning
from ._placement import Placement
from ._statistics import Statistics

if TYPE_CHECKING:
    from ._recording.fetching import Fetched
    from ._recording.replay import Replayer
    from ._recording.state import EagerNote


class Recorder:
    """A loader's settings, its replayer and its statistics. A copy has only the settings."""

    def __init__(self, device: Any, moves_all_tensors: bool, total: Statistics | None = None) -> None:
        self.device = device
        self.moves_all_tensors = moves_all_tensors
        """The drop-in does. Under `install`, only replayed tensors are on the device."""
        self.statistics = Statistics()
        self._total = total
        """The sums over all loaders of an installation."""
        self.replayers: dict[tuple[Placement, int], Replayer] = {}
        """The one that was used last, under its placement and its process."""
        self._has_warned = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Recorder, (self.device, self.moves_all_tensors)

    @functools.cached_property
    def obstacle(self) -> EagerNote | None:
        """Why this loader must not record."""
        from ._recording.type_checks import identity_check

        return identity_check()

    def count(self, fetched: Fetched, workers: int, began: float, received: float) -> None:
        """Adds a batch that was asked for at `began`, and came from its fetch at `received`."""
        for statistics in filter(None, (self.statistics, self._total)):
            statistics.samples["recorded"] += fetched.recorded
            statistics.samples["eager"] += fetched.eager
            statistics.decoded_in_fetch += fetched.decoded
            statistics.workers = workers
            statistics.add_times(began, received, is_first=fetched.number == 1)
            if fetched.note:
                note, images = fetched.note
                statistics.notes[note] += images
        # Under `install`, a loader without images is no news.
        is_of_interest = self.moves_all_tensors or self.statistics.notes
        if fetched.eager and is_of_interest and not self._has_warned and self.statistics.has_many_eager():
            self._has_warned = True
            warnings.warn(self.statistics.why_eager(), SlowPathWarning, stacklevel=_level_of_the_loop())


def _level_of_the_loop() -> int:
    """The caller's `stacklevel` of the code that asked for a batch."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(("forebay.", "torch.utils.data.")):
        level, frame = level + 1, frame.f_back
    return level
