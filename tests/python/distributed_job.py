"""One rank of a training job that records its samples, saves each step and may die. See test_ranks.py."""

import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from support import training

import forebay as fb

folder, output, last_step = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3 * 8 * 8, 3))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
loader = fb.Loader(
    fb.image_folder(folder),
    lambda sample: (training(sample, 8), sample["index"], sample["valid"]),
    batch_size=4,
    shuffle=True,
    device="cpu",
    framework="torch",
)
checkpoint = {"seen": []}
if (output / "checkpoint.json").exists():
    checkpoint = json.loads((output / "checkpoint.json").read_text())
    loader.load_state_dict(checkpoint["loader"])

for step, (batch, index, valid) in enumerate(loader):
    losses = torch.nn.functional.cross_entropy(
        model(batch["image"].flatten(1)), batch["label"], reduction="none"
    )
    (losses * valid).mean().backward()
    optimizer.step()
    if step == last_step and dist.get_rank() == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    seen = [None] * dist.get_world_size()
    dist.all_gather_object(
        seen, list(zip(index[valid].tolist(), batch["image"][valid].flatten(1).tolist(), strict=True))
    )
    checkpoint = {
        "seen": checkpoint["seen"] + [each for rank in seen for each in rank],
        "loader": loader.state_dict(),
    }
    if dist.get_rank() == 0:
        (output / "checkpoint.json").write_text(json.dumps(checkpoint))
dist.barrier()
loader.close()
# Gloo's threads outlive destroy_process_group here. If one frees a tensor while Python exits, it aborts the
# process, also in a job without Forebay. test_exit.py covers Forebay's own exit.
os._exit(0)
