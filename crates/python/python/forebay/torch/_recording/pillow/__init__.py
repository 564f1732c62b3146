"""Pillow images that record.

An image stays an object of Pillow's own class, and Pillow's Python code runs on it unchanged. Only its core,
the image in C, is deferred. `access` hands a deferred core to the few methods of Pillow's that are known to
treat it well, and makes the core real for all other code.
"""

from __future__ import annotations

from PIL import Image, ImageFile

from .. import hooks
from ..recipe import Recipe, image_with
from . import access, arrays, canvas, enhance, files, functions, installed, shortcuts, survivors
from .recorded import RecordedCore


def recipe_of(image: object) -> Recipe | None:
    """The recipe of a Pillow image that is still recording, and None for anything else.

    The image's mode is "L", "P", "RGB" or "RGBA", and the recipe gives what `np.asarray(image)` would. Like
    any use of the pixels, this loads the image. Later changes to the image leave the recipe as it is.
    """
    core = access.recorded_core(image)
    return None if core is None else core.recipe


def image_of(recipe: Recipe) -> Image.Image:
    """A recording image with no `info`, in mode "L", "RGB" or "RGBA". Each op must have had a `call`."""
    return image_with(RecordedCore(recipe, {1: "L", 3: "RGB", 4: "RGBA"}[recipe.channels]))


@hooks.installer
def _before_fetch() -> None:
    if installed.IS_KNOWN:
        if not hooks.is_replaced(ImageFile.ImageFile, "load"):
            for module in access, arrays, canvas, enhance:
                module.install()
        functions.install()
        shortcuts.install()
        survivors.make_real()
    files.install()
