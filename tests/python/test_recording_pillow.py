"""Drawn sequences of Pillow calls on recording images, against plain Pillow."""

import contextlib
import io
import pickle
import random
import re
import warnings

import pytest
from PIL import Image
from pillow_calls import KNOWN, PAIRED, RECORDABLE_FILES, UNKNOWN, new_image
from recorded_images import EFFORT, check_replay

from forebay.torch._recording.pillow import recipe_of
from forebay.torch._recording.recipe import Recipe
from forebay.torch._recording.state import recording


def header(image):
    """All that shows of an image without its pixels."""
    palette = image.palette and (image.palette.mode, bytes(image.palette.palette))
    is_open = getattr(image, "fp", None) is not None
    # A closed image refuses even this.
    with contextlib.suppress(ValueError):
        is_open = is_open, image.readonly
    return type(image), image.format, image.mode, image.size, dict(image.info), palette, is_open


def outcome(call, *arguments):
    """What a call gives or raises, and what it warns of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call(*arguments)
        except Exception as error:
            result = type(error), re.sub("0x[0-9a-fA-F]+", "", str(error))
    return result, [str(warning.message) for warning in caught]


def play(seed, share_of_unknown):
    """Gives the images of one drawn sequence, and a log of all that the calls showed."""
    rng = random.Random(seed)
    images, log = [new_image(rng), new_image(rng)], []
    for _ in range(rng.randint(1, 8)):
        calls = rng.choice([UNKNOWN, UNKNOWN, PAIRED]) if rng.random() < share_of_unknown else KNOWN
        name = rng.choice(list(calls))
        operands = [rng.choice([images[-1], rng.choice(images)])] + [rng.choice(images)] * (calls is PAIRED)
        result, warned = outcome(calls[name], random.Random(rng.random()), *operands)
        if isinstance(result, Image.Image):
            log.append((name, [result is image for image in images], header(result), warned))
            # Some calls on an empty image crash Pillow 10.
            images += [result] * (0 not in result.size)
        else:
            log.append((name, result, warned))
        log.append([header(image) for image in images])
    return images, log


def contents(images):
    return [
        outcome(lambda image: (image.tobytes(), image.getpalette(), header(image)), image) for image in images
    ]


@pytest.mark.parametrize("share_of_unknown", [0, 0.4])
def test_a_recording_image_cannot_be_told_from_a_real_one(share_of_unknown):
    for seed in range(700 * EFFORT):
        plain, plain_log = play(seed, share_of_unknown)
        with contextlib.ExitStack() as fetch:
            fetch.enter_context(recording())
            images, log = play(seed, share_of_unknown)
            for step, plain_step in zip(log, plain_log, strict=True):
                assert step == plain_step, (seed, [entry[0] for entry in log[::2]])
            if seed % 2:
                fetch.close()
            assert contents(images) == contents(plain), (seed, [entry[0] for entry in log[::2]])


def recipes_and_plain_images(seed):
    plain, _ = play(seed, 0.1)
    with recording():
        recipes = [outcome(recipe_of, image)[0] for image in play(seed, 0.1)[0]]
    return [pair for pair in zip(recipes, plain, strict=True) if isinstance(pair[0], Recipe)]


def test_forebay_makes_pillows_pixels_from_a_recipe(device):
    seeds = range((700 if device == "cpu" else 60) * EFFORT)
    for first in seeds[::100]:
        check_replay(
            [pair for seed in seeds[first:][:100] for pair in recipes_and_plain_images(seed)], device
        )


def test_a_recipe_runs_in_pillow_after_pickling():
    for seed in range(150 * EFFORT):
        for recipe, plain in recipes_and_plain_images(seed):
            assert pickle.loads(pickle.dumps(recipe)).to_pillow().tobytes() == plain.tobytes(), recipe.ops


@pytest.mark.parametrize("name", KNOWN)
def test_a_known_call_is_usually_recorded(name):
    recorded = 0
    for seed in range(40):
        with recording():
            image = Image.open(io.BytesIO(RECORDABLE_FILES[2])).convert("RGB")
            result, _ = outcome(KNOWN[name], random.Random(seed), image)
            recorded += recipe_of(result if isinstance(result, Image.Image) else image) is not None
    assert recorded >= 28
