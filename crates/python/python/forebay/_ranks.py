"""Which of a job's processes this is."""

import logging
import os
import sys
from dataclasses import dataclass

from . import _checks
from ._errors import ArgumentError

logger = logging.getLogger("forebay")

# The variables of a task's number and of the count of tasks, as srun and the kinds of mpirun set them.
_TASKS = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
]
_SPECIAL_SLURM_STEPS = 0xFFFF_FFF0
"""Slurm numbers the batch script and the shell of salloc from here on."""


@dataclass(frozen=True)
class Job:
    """What the process can tell of its job right now."""

    rank: int | None
    world_size: int
    origin: str
    shares_data: bool = True
    """False for a launcher's tasks, which may as well be separate runs or the parts of one model."""


def _number(variable: str) -> int | None:
    text = os.environ.get(variable)
    try:
        return int(text) if text else None
    except ValueError:
        raise ArgumentError(f"{variable} must be an integer, not {text!r}; or pass world_size=1") from None


def find_job() -> Job:
    group = sys.modules.get("torch.distributed")
    if group is not None and group.is_available() and group.is_initialized():
        return Job(group.get_rank(), group.get_world_size(), "torch.distributed")
    jax = sys.modules.get("jax")
    if jax is not None and jax.distributed.is_initialized():
        return Job(jax.process_index(), jax.process_count(), "jax.distributed")
    if (world_size := _number("WORLD_SIZE")) is not None:
        return Job(_number("RANK"), world_size, "RANK and WORLD_SIZE")
    # A batch script has SLURM_NTASKS too, though it is one process.
    step = _number("SLURM_STEP_ID")
    is_task = (step is not None and step < _SPECIAL_SLURM_STEPS) or bool(_number("SLURM_PROCID"))
    for task, count in _TASKS + [("SLURM_PROCID", "SLURM_NTASKS")] * is_task:
        if (tasks := _number(count)) is not None:
            return Job(_number(task), tasks, count, shares_data=tasks == 1)
    return Job(_number("RANK"), 1, "RANK")


class Ranks:
    """A loader's `rank=` and `world_size=`. What was not given is looked up anew at each use."""

    def __init__(self, rank: int | None, world_size: int | None) -> None:
        self._world_size = None if world_size is None else _checks.integer("world_size", world_size, 1, 2**31)
        self._rank = None if rank is None else self._checked(rank, self._world_size or 2**31)
        self._logged = (0, 1)

    @staticmethod
    def _checked(rank: int, world_size: int) -> int:
        return _checks.integer(f"rank, with world_size={world_size},", rank, 0, world_size - 1)

    def world_size(self) -> int:
        """It may be known before the rank is, as when Lightning has not yet made its process group."""
        return self._world_size or _checks.integer("WORLD_SIZE", find_job().world_size, 1, 2**31)

    def resolve(self) -> tuple[int, int]:
        """The rank and the world size."""
        rank, world_size, origin = self._rank, self.world_size(), "the arguments"
        if world_size > 1 and (rank is None or self._world_size is None):
            job = find_job()
            if not job.shares_data:
                raise ArgumentError(
                    f"this is one of {job.world_size} tasks (by {job.origin}), and there is no process "
                    "group, so all would get the same batches. Make the group before the first batch, or "
                    "pass rank= and world_size=; world_size=1 gives each task the whole epoch"
                )
            rank, origin = job.rank if rank is None else rank, job.origin
            if rank is None:
                raise ArgumentError(
                    f"there are {world_size} ranks, but neither rank= nor RANK says which this is"
                )
        ranks = self._checked(rank or 0, world_size), world_size
        if ranks != self._logged:
            self._logged = ranks
            logger.info("this is rank %d of %d, by %s; it gets its share of each epoch", *ranks, origin)
        return ranks
