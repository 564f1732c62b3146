"""Looking at the batches that workers have sent before their turn has come."""

from __future__ import annotations

import collections
import queue
import time
from typing import Any

from .fetching import Fetched, Refetch
from .transport import Parcel, SharedFile


def payload_of(data: Any) -> Any:
    """torchdata's workers add their state to what they fetched, in a tuple that pinning may make a list."""
    return data[0] if isinstance(data, (tuple, list)) else data


class Inbox:
    """Takes the place of the queue from which an iterator gets its workers' messages.

    The iterator gets the same messages and errors in the same order, and asks its sampler for nothing
    earlier than it would have. So looking ahead changes no random number and no saved state.
    """

    def __init__(self, messages: Any, shared_files: list[SharedFile]) -> None:
        self._queue, self._shared_files = messages, shared_files
        self._early: collections.deque[tuple[Any, Any] | Exception] = collections.deque()
        self.upcoming: dict[int, Fetched] = {}
        """The undelivered batches that need a replay, by their turn and in the order of their arrival."""
        self.awaited: Refetch | None = None
        """While it is set, `get` gives only the answer to that request."""

    def _receive(self, timeout: float) -> tuple[Any, Any]:
        turn, data = self._queue.get(timeout=timeout)
        if isinstance(fetched := payload_of(data), Fetched):
            if isinstance(fetched.content, Parcel) and self._shared_files:
                fetched.content.receive(self._shared_files[fetched.worker])
            if fetched.needs_replay:
                self.upcoming[turn] = fetched
        return turn, data

    def poll(self) -> None:
        """Takes in what has arrived, without waiting."""
        try:
            while True:
                self._early.append(self._receive(0))
        except queue.Empty:
            pass
        except Exception as error:
            self._early.append(error)

    def get(self, timeout: float) -> tuple[Any, Any]:
        deadline = time.monotonic() + timeout
        while True:
            if self._early and self.awaited is None:
                message = self._early.popleft()
            else:
                message = self._receive(max(deadline - time.monotonic(), 0))
            if isinstance(message, Exception):
                raise message
            if isinstance(message[0], Refetch):
                if message[0] == self.awaited:
                    return message
            elif self.awaited is None:
                return message
            else:
                self._early.append(message)

    def forget(self, delivered: Fetched) -> None:
        self.upcoming = {turn: each for turn, each in self.upcoming.items() if each is not delivered}

    def clear(self) -> None:
        self._early.clear()
        self.upcoming.clear()
