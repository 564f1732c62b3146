"""One rule chooses the GPU for loaders, pipelines, wrappers and the drop-in.

The driver is a mock with four GPUs, and torch is told what it would say of them.
"""

import json

import mock_cuda
from support import script

CODE = """
    import json, os, threading
    import torch
    import forebay as fb
    from forebay.torch import DataLoader

    def torch_has(current, memory_on=None):
        torch.cuda.is_initialized = lambda: current is not None
        torch.cuda.current_device = lambda: current * (threading.current_thread().name == "MainThread")
        torch.cuda.memory_reserved = lambda gpu: 2**20 * (gpu == memory_on)

    torch.cuda.is_available, torch.cuda.device_count = lambda: True, lambda: 4
    torch.cuda.set_device = lambda gpu: None

    class Movable:
        def to(self, device):
            return device

    def loader(device):
        return fb.Loader(fb.arrays(x=range(4)), batch_size=2, device=device)

    def choices(device):
        drop_in = DataLoader([1], collate_fn=lambda _: Movable(), device=device)
        return sorted({
            loader(device).device,
            fb.Pipeline(lambda s: s["image"], device=device).device,
            *fb.to_device([Movable()], device),
            *fb.prefetch(fb.to_device([Movable()], device)),
            *drop_in,
        })

    found = {}
    os.environ["LOCAL_RANK"] = "1"
    for case, state in {"nothing": [None], "2": [2], "0": [0], "only memory": [0, 1]}.items():
        torch_has(*state)
        found[case] = [choices(device) for device in ("auto", "cuda", "cuda:3")]

    torch_has(None)
    early, fixed = loader("auto"), loader("cuda:3")
    early.load_state_dict(early.state_dict() | {"epoch": 7, "position": 2})
    torch_has(2)
    early._epochs.begin = fixed._epochs.begin = lambda: lambda: None  # The mock can run no batch.
    list(fb.prefetch(early)), list(fixed)
    found["late"] = [early.device, fixed.device, early.state_dict()["epoch"], early.state_dict()["position"]]
    print(json.dumps(found))
"""


def test_the_number_given_comes_first_then_torchs_choice_then_the_local_rank(tmp_path, monkeypatch):
    mock_cuda.install(tmp_path, monkeypatch, gpus=4)
    # It is all that is printed, so no GPU was opened on the way.
    found = json.loads(script(CODE))
    assert found.pop("late") == ["cuda:2", "cuda:3", 7, 2]
    expected = {"nothing": "cuda:1", "2": "cuda:2", "0": "cuda:0", "only memory": "cuda:1"}
    assert found == {case: [[gpu], [gpu], ["cuda:3"]] for case, gpu in expected.items()}


def test_the_drop_in_passes_over_an_old_driver(tmp_path, monkeypatch, folder):
    mock_cuda.install(tmp_path, monkeypatch, version=11040)
    code = """
        import sys, torch, torchvision
        from torchvision import transforms
        from forebay.torch import DataLoader

        torch.cuda.is_available, torch.cuda.device_count = lambda: True, lambda: 1
        torch.Tensor.to = lambda tensor, to, *rest, own=torch.Tensor.to, **options: (
            (to, len(tensor)) if to == "cuda:0" else own(tensor, to, *rest, **options)
        )
        steps = transforms.Compose([transforms.CenterCrop(8), transforms.PILToTensor()])
        print(next(iter(DataLoader(torchvision.datasets.ImageFolder(sys.argv[1], steps), 5))))
    """
    assert script(code, folder) == "[('cuda:0', 5), ('cuda:0', 5)]"
