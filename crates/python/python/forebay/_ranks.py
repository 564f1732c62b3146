"""Which of a job's processes this is."""

import logging
import os
import sys

from . import _checks
from ._errors import ArgumentError

logger = logging.getLogger("forebay")


def _found() -> tuple[int | None, int | None, str]:
    """The rank and the world size that the job gives, and where they are from."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size(), "torch.distributed"
    texts = [os.environ.get(name) or None for name in ("RANK", "WORLD_SIZE")]
    try:
        rank, world_size = (None if text is None else int(text) for text in texts)
    except ValueError:
        raise ArgumentError(
            f"RANK and WORLD_SIZE must be integers, not {texts}; or pass world_size=1"
        ) from None
    return rank, world_size, "RANK and WORLD_SIZE"


def resolve(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Fills in what was not given."""
    origin = "the arguments"
    if world_size is None or (rank is None and world_size != 1):
        found_rank, found_size, origin = _found()
        if world_size is None and found_size is None and rank is None:
            return 0, 1
        rank, world_size = (
            (found_rank if rank is None else rank),
            (found_size if world_size is None else world_size),
        )
    world_size = _checks.integer("world_size", 1 if world_size is None else world_size, 1, 2**31)
    if rank is None and world_size > 1:
        raise ArgumentError(f"there are {world_size} ranks, but neither rank= nor RANK says which this is")
    rank = _checks.integer(
        f"rank, with world_size={world_size},", 0 if rank is None else rank, 0, world_size - 1
    )
    if world_size > 1:
        logger.info("this is rank %d of %d, by %s; it gets its share of each epoch", rank, world_size, origin)
    return rank, world_size
