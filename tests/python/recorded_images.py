"""Checking Pillow images that record against plain ones."""

import json
import os

import numpy as np
from numpy.testing import assert_array_equal

import forebay as fb
from forebay._programs import run_program

EFFORT = int(os.environ.get("FOREBAY_EFFORT", 1))


def replayed(recipes, device):
    """Forebay's pixels for each recipe, as HWC arrays."""
    arrays = {}
    for mode in {recipe.source.mode for recipe in recipes}:

        def transform(sample, mode=mode):
            image = fb.decode_image(sample["file"], mode, exif_transpose=False)
            return fb.ragged(run_program(image, sample["program"]))

        rows = [row for row, recipe in enumerate(recipes) if recipe.source.mode == mode]
        files = [recipes[row].source.file for row in rows]
        programs = [json.dumps(recipes[row].ops).encode() for row in rows]
        specs = {"file": "bytes", "program": "bytes"}
        with fb.Pipeline(transform, specs, device=device, framework="numpy") as pipeline:
            arrays.update(zip(rows, pipeline.run({"file": files, "program": programs}), strict=True))
    return [arrays[row] for row in range(len(recipes))]


def check_replay(pairs, device):
    """Takes pairs of a recipe and the plain image that the recipe stands for."""
    assert pairs
    for (recipe, plain), array in zip(pairs, replayed([recipe for recipe, _ in pairs], device), strict=True):
        assert array.shape == (recipe.height, recipe.width, recipe.channels), recipe.ops
        assert_array_equal(array, np.atleast_3d(plain), f"{recipe.source.mode}: {recipe.ops}")
