"""The folders that the benchmarks read, made from a folder of photos."""

import io
import itertools
import os
import random
import shutil
import statistics
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from PIL import Image

MOSAIC_SIZE = (4000, 3000)
MOSAICS = 16

# Pillow's options for each format that the photos are saved in again.
FORMATS: dict[str, dict[str, Any]] = {
    "progressive": {"format": "JPEG", "quality": 90, "progressive": True},
    "png": {"format": "PNG"},
    "webp": {"format": "WEBP", "quality": 85},
}
# For each kind of files, the formats that the photos take in turn. None leaves a photo as it is.
RESAVED: dict[str, list[str | None]] = {
    **{name: [name] for name in FORMATS},
    "web": [*[None] * 35, *["progressive"] * 9, *["png"] * 4, *["webp"] * 2],
}
KINDS = ("photos", "mosaics", "mixed", *RESAVED)


def _listed(photos: Path) -> list[Path]:
    return sorted(path for path in photos.iterdir() if path.is_file())


def copy_photos(photos: Path, root: Path, copies: int) -> None:
    """Each photo is a class."""

    def fill(label: int, photo: Path) -> None:
        (root / f"{label:04}").mkdir(parents=True)
        for copy in range(copies):
            shutil.copyfile(photo, root / f"{label:04}" / f"{copy}.jpg")

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, itertools.count(), _listed(photos)))


def captioned_shards(photos: list[Path], root: Path, count: int) -> list[Path]:
    shards = [root / f"{number}.tar" for number in range(count)]
    for number, shard in enumerate(shards):
        with tarfile.open(shard, "w", format=tarfile.USTAR_FORMAT) as archive:
            for key in range(number, len(photos), count):
                caption = f"a photo of something, number {key} of a long series".encode()
                for suffix, content in ("jpg", photos[key].read_bytes()), ("txt", caption):
                    member = tarfile.TarInfo(f"{key}.{suffix}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
    return shards


def _mosaic(photos: list[Path], seed: int, to: Path) -> None:
    """Rows of photos at their own scale, stored as a camera would: at quality 95, in 4:2:0."""
    mosaic, choose, top = Image.new("RGB", MOSAIC_SIZE), random.Random(seed).choice, 0
    while top < mosaic.height:
        left, lowest = 0, mosaic.height
        while left < mosaic.width:
            with Image.open(choose(photos)) as photo:
                mosaic.paste(photo, (left, top))
                left, lowest = left + photo.width, min(lowest, photo.height)
        top += lowest
    mosaic.save(to, quality=95, subsampling="4:2:0")


def _resave(photos: Path, root: Path, formats: list[str | None], copies: int) -> None:
    """Every file is named .jpg whatever it holds, as files from the web often are."""

    def save(photo: Path, format: str | None, folder: str) -> None:
        if format is None:
            shutil.copy(photo, folder)
        else:
            with Image.open(photo) as image:
                image.convert("RGB").save(Path(folder, photo.name), **FORMATS[format])

    with tempfile.TemporaryDirectory() as originals, ThreadPoolExecutor() as pool:
        list(pool.map(save, _listed(photos), itertools.cycle(formats), itertools.repeat(originals)))
        copy_photos(Path(originals), root, copies)


def make(photos: Path, root: Path, copies: int, kinds: set[str]) -> dict[str, float]:
    """Fills a folder of `root` for each kind of files, and gives the mean pixels of each kind."""
    copy_photos(photos, root / "photos", copies)
    small = statistics.mean(
        width * height for width, height in (Image.open(path).size for path in _listed(photos))
    )
    large = MOSAIC_SIZE[0] * MOSAIC_SIZE[1]
    for kind in kinds & RESAVED.keys():
        # Fewer copies, as a PNG is three times the size of its photo.
        _resave(photos, root / kind, RESAVED[kind], max(copies // 4, 1))
    if kinds & {"mosaics", "mixed"}:
        (root / "originals").mkdir()
        with ThreadPoolExecutor() as pool:
            list(
                pool.map(
                    lambda at: _mosaic(_listed(photos), at, root / "originals" / f"{at}.jpg"), range(MOSAICS)
                )
            )
        copy_photos(root / "originals", root / "mosaics", max(copies // 8, 1))
    if "mixed" in kinds:
        shutil.copytree(root / "photos", root / "mixed", copy_function=os.link)
        mosaics = itertools.cycle(sorted(root.glob("mosaics/*/*")))
        for path in sorted(root.glob("mixed/*/*"))[::256]:
            path.unlink()
            os.link(next(mosaics), path)
    return dict.fromkeys(KINDS, small) | {"mosaics": large, "mixed": (255 * small + large) / 256}
