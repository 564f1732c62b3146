"""Recording tensors whose channels are rearranged, and transparent images over a color."""

import numpy as np
import pytest
import torch
from PIL import Image
from recorded_tensors import check, photo
from support import MEAN, STD
from torch.utils.data import default_collate
from torchvision.transforms.functional import normalize, pil_to_tensor, to_tensor


def image(seed, mode="RGB"):
    return to_tensor(photo(seed, mode).resize((12, 10)))


def erased(tensor):
    tensor[..., 2:5, 3:7] = torch.rand(len(tensor), 1, 1)
    return tensor


SAMPLES = {
    "by a list": lambda at: image(at)[[2, 1, 0]],
    "rotated channels": lambda at: normalize(image(at)[[1, 2, 0], :, :] * 255, MEAN, STD),
    "without alpha": lambda at: image(at, "RGBA")[[0, 1, -2], ...],
    "flipped": lambda at: normalize(image(at), MEAN, STD).flip(0, 2)[:, 1:7, 2:9],
    "flipped and erased": lambda at: erased(image(at).flip(-3).sub_(torch.tensor(MEAN).view(3, 1, 1))),
    "some flipped": lambda at: image(at).flip(0) if at % 2 else image(at),
    "clip": lambda at: torch.stack([image(at + frame) for frame in range(3)], 1).half(),
    "reversed clip": lambda at: torch.stack([image(at + frame) for frame in range(5)], dim=-3).flip(1),
    "pair": lambda at: torch.cat([image(at), image(at + 1)]) * 2 - 1,
    "with depth": lambda at: torch.cat([image(at), image(at, "L"), torch.rand(1, 10, 12), image(at, "RGBA")]),
    "expanded": lambda at: image(at, "L").expand(3, -1, -1),
    "expanded and normalized": lambda at: normalize(image(at, "L").expand(3, -1, -1), MEAN, STD),
    "some expanded": lambda at: image(at, "L" if at % 2 else "RGB").expand(3, -1, -1),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_rearranged_channels(name, device):
    def samples():
        return [SAMPLES[name](at) for at in range(3)]

    check(lambda: default_collate(samples()), device)
    check(samples, device)
    with_values = check(lambda: torch.stack(samples()).numpy(), eager=1)[0]
    assert not with_values.sources


def test_a_number_for_each_plane_of_several_images_needs_the_values():
    check(lambda: normalize(torch.stack([image(at) for at in range(3)], 1), MEAN, STD), eager=1)


def test_an_expanded_view_shows_changes_and_takes_none():
    def changed():
        gray = image(0, "L")
        color = gray.expand(3, -1, -1)
        gray.mul_(0.5)
        return color.clone()

    def refused():
        with pytest.raises(RuntimeError, match="single memory location"):
            image(0, "L").expand(3, -1, -1).copy_(torch.rand(3, 10, 12))

    check(changed)
    check(refused, eager=1)


@pytest.mark.parametrize("color", ["white", (0, 1, 127), (128, 200, 254), (9, 9, 9, 254)])
def test_each_level_and_alpha_over_a_color(color, device):
    levels, alpha = np.indices((256, 256), np.uint8)

    def composite():
        top = Image.fromarray(np.dstack([levels, levels, levels, alpha]))
        return pil_to_tensor(Image.alpha_composite(Image.new("RGBA", top.size, color), top))

    check(composite, device, eager=len(color) == 4)
