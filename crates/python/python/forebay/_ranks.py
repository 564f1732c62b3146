"""Finds this process's rank and the world size in a distributed run."""

import logging
import os
import sys
from dataclasses import dataclass

from . import _checks
from ._errors import ArgumentError

logger = logging.getLogger("forebay")

# The environment variables for a task's rank and for the number of tasks, as set by srun and by each kind of
# mpirun.
_TASK_VARIABLES = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
]
_SPECIAL_SLURM_STEPS = 0xFFFF_FFF0
"""Step ids from this one on belong to Slurm's batch script or salloc's shell, and not to tasks."""


@dataclass(frozen=True)
class RankInfo:
    """This process's place in a distributed run, as far as it is known at the moment."""

    rank: int | None
    world_size: int
    origin: str
    """Where the numbers came from, for messages."""
    shares_data: bool = True
    """False if only srun or mpirun links the tasks. They may be separate runs, or parts of one model."""


def _number(variable: str) -> int | None:
    text = os.environ.get(variable)
    try:
        return int(text) if text else None
    except ValueError:
        raise ArgumentError(f"{variable} must be an integer, not {text!r}; or pass world_size=1") from None


def find_rank_info() -> RankInfo:
    group = sys.modules.get("torch.distributed")
    if group is not None and group.is_available() and group.is_initialized():
        return RankInfo(group.get_rank(), group.get_world_size(), "torch.distributed")
    jax = sys.modules.get("jax")
    if jax is not None and jax.distributed.is_initialized():
        return RankInfo(jax.process_index(), jax.process_count(), "jax.distributed")
    if (world_size := _number("WORLD_SIZE")) is not None:
        return RankInfo(_number("RANK"), world_size, "RANK and WORLD_SIZE")
    # SLURM_NTASKS is also set for the batch script, which is a single process.
    step = _number("SLURM_STEP_ID")
    is_task = (step is not None and step < _SPECIAL_SLURM_STEPS) or bool(_number("SLURM_PROCID"))
    for task, count in _TASK_VARIABLES + [("SLURM_PROCID", "SLURM_NTASKS")] * is_task:
        if (tasks := _number(count)) is not None:
            return RankInfo(_number(task), tasks, count, shares_data=tasks == 1)
    return RankInfo(_number("RANK"), 1, "RANK")


class Ranks:
    """A loader's `rank=` and `world_size=`. A value that was not given is looked up again at each use."""

    def __init__(self, rank: int | None, world_size: int | None) -> None:
        self._world_size = None if world_size is None else _checks.integer("world_size", world_size, 1, 2**31)
        self._rank = None if rank is None else self._checked(rank, self._world_size or 2**31)
        self._logged = (0, 1)

    @staticmethod
    def _checked(rank: int, world_size: int) -> int:
        return _checks.integer(f"rank, with world_size={world_size},", rank, 0, world_size - 1)

    def world_size(self) -> int:
        """The world size, which may be known before the rank, as when Lightning has no process group yet."""
        return self._world_size or _checks.integer("WORLD_SIZE", find_rank_info().world_size, 1, 2**31)

    def resolve(self) -> tuple[int, int]:
        """The rank and the world size."""
        rank, world_size, origin = self._rank, self.world_size(), "the arguments"
        if world_size > 1 and (rank is None or self._world_size is None):
            found = find_rank_info()
            if not found.shares_data:
                raise ArgumentError(
                    f"this is one of {found.world_size} tasks (by {found.origin}), and there is no process "
                    "group, so all would get the same batches. Make the group before the first batch, or "
                    "pass rank= and world_size=; world_size=1 gives each task the whole epoch"
                )
            rank, origin = found.rank if rank is None else rank, found.origin
            if rank is None:
                raise ArgumentError(
                    f"there are {world_size} ranks, but neither rank= nor RANK says which this is"
                )
        ranks = self._checked(rank or 0, world_size), world_size
        if ranks != self._logged:
            self._logged = ranks
            logger.info("this is rank %d of %d, by %s; it gets its share of each epoch", *ranks, origin)
        return ranks
