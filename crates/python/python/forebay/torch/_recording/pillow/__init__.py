"""Pillow images that record."""

from __future__ import annotations

from ..recipe import Recipe


def current_recipe(image: object) -> Recipe | None:
    return None
