"""Pillow images that record.

An image stays an object of Pillow's own class, and Pillow's Python code runs on it unchanged. Only its core,
the image in C, is a stand-in. `access` hands the stand-in to the few methods of Pillow's that are known to
treat it well, and makes the core real for all other code.
"""

from __future__ import annotations

from PIL import Image, ImageFile

from .. import hooks
from ..recipe import Recipe, image_with
from . import access, arrays, canvas, enhance, files, functions, installed, survivors
from .recorded import RecordedCore


def current_recipe(image: object) -> Recipe | None:
    core = access.recorded_core(image)
    return None if core is None else core.recipe


def recording_image(recipe: Recipe) -> Image.Image:
    return image_with(RecordedCore(recipe, {1: "L", 3: "RGB", 4: "RGBA"}[recipe.channels]))


@hooks.installer
def _before_fetch() -> None:
    if installed.IS_KNOWN:
        if not hooks.is_replaced(ImageFile.ImageFile, "load"):
            for module in access, arrays, canvas, enhance:
                module.install()
        functions.install()
        survivors.make_real()
    files.install()
