"""Tracks what becomes of the random bytes that a transform reads from the operating system.

Such a read usually means an unseeded generator. But `np.random.RandomState(seed)` also reads: it first
creates an unseeded bit generator, and then overwrites the state from `seed`. To tell the two apart, each read
is linked to the bit generator that it seeded, whose final state can then be compared between traces.
"""

import gc
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass
class EntropyRead:
    place: str
    """The file and line that caused the read."""
    value: object = None
    """What the function that made the read returned."""
    bit_generator: object = None
    """The NumPy bit generator that was seeded with `value`, if one was."""

    def follow_return(self, returned: object, variables: Mapping[str, Any]) -> None:
        """Called whenever a function returns after the read, with its result and its local variables."""
        if self.value is None:
            self.value = returned
        elif self.bit_generator is None and (numpy := sys.modules.get("numpy.random")):
            # NumPy's generators are compiled, so the profile hook does not see them being created. It does
            # see the Python decorator around `SeedSequence.generate_state`, whose `args` start with `self`.
            args = variables.get("args")
            seeds: Any = args[0] if type(args) is tuple and args else None
            if type(seeds) is numpy.SeedSequence and seeds.entropy is self.value:
                owners = gc.get_referrers(seeds)
                self.bit_generator = next(
                    (owner for owner in owners if issubclass(type(owner), numpy.BitGenerator)), None
                )
