"""Datasets of files, on a disk or behind a URL."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from . import _checks, _native
from ._datasets import Dataset
from ._opening import Place, Types, class_names, field_types, interruptibly, items_of, place, storage


class ImageFolder(Dataset):
    """The dataset that `image_folder` returns."""

    classes: list[str]


def _is_one(given: object) -> bool:
    return isinstance(given, (str, bytes, os.PathLike)) or not isinstance(given, Iterable)


def _places(what: str, given: Any) -> list[str]:
    """One path or several, as a list."""
    places = [place(what, each) for each in ([given] if _is_one(given) else given)]
    # The order of a set differs between processes, and all ranks must see the files in one order.
    return sorted(places) if isinstance(given, (set, frozenset)) else places


def image_folder(
    root: Place,
    classes: Iterable[str] | None = None,
    *,
    storage_options: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    max_file_size: int = 2**30,
) -> ImageFolder:
    """The images in `root/<class>/`, at any depth, in the order of torchvision's ImageFolder.

    The fields are `image` (the encoded file), `label` and `path`. `classes` chooses the subfolders
    and their labels; by default it is all of them, sorted. `storage_options` are for URLs, such as
    `endpoint`, `region` and `access_key_id`. `headers` go with each request, but do not follow a
    redirect to another server. A file above `max_file_size` bytes is a bad sample.
    """
    arguments = place("root", root), class_names(classes), storage(storage_options, max_file_size, headers)
    return ImageFolder(interruptibly(lambda: _native.class_folders(*arguments, of_videos=False)))


def video_folder(
    root: Place,
    classes: Iterable[str] | None = None,
    *,
    storage_options: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    max_file_size: int = 2**30,
) -> Dataset:
    """The videos in `root/<class>/`, at any depth. The fields are `video`, `label` and `path`.

    `decode_video` reads only the parts of a file that a clip needs, and `max_file_size` limits those. The
    remaining arguments are as for `image_folder`.
    """
    arguments = place("root", root), class_names(classes), storage(storage_options, max_file_size, headers)
    return Dataset(interruptibly(lambda: _native.class_folders(*arguments, of_videos=True)))


def files(
    source: Place | Iterable[Place],
    *,
    storage_options: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    max_file_size: int = 2**30,
) -> Dataset:
    """Files without labels: the images at any depth of a folder, what a glob matches, or a list of paths.

    The fields are `image` (the encoded file) and `path`. A list keeps its order, and the others are
    sorted. The remaining arguments are as for `image_folder`.
    """
    paths, settings = _places("a file", source), storage(storage_options, max_file_size, headers)
    if _is_one(source):
        return Dataset(interruptibly(lambda: _native.files_below(paths[0], settings)))
    return Dataset(_native.listed_files(paths, settings))


def parquet(
    files: Place | Iterable[Place],
    *,
    cache_dir: Place | None = None,
    storage_options: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    max_file_size: int = 2**30,
    max_cache_size: int = 2**37,
) -> Dataset:
    """The rows of Parquet files: a path, a URL, a brace pattern, a glob, a folder, or a list of those.

    A URL may also be `hf://datasets/OWNER/NAME[@REVISION]/PATH`. There is a field for each column, and only
    those that the transform uses are read. Hugging Face's `struct<bytes, path>` is one field of encoded
    bytes, and the names of its `ClassLabel` are `classes`. A null is a bad sample. Blocks that were costly
    to fetch or to decompress wait in `cache_dir`, which holds at most `max_cache_size` bytes. The remaining
    arguments are as for `image_folder`.
    """
    arguments = (
        _places("a Parquet file", files),
        None if cache_dir is None else place("cache_dir", cache_dir),
        _checks.integer("max_cache_size", max_cache_size, 0),
        storage(storage_options, max_file_size, headers),
    )
    return Dataset(interruptibly(lambda: _native.parquet(*arguments)))


def webdataset(
    shards: Place | Iterable[Place],
    *,
    aliases: Mapping[str, str] | None = None,
    types: Types | None = None,
    samples_per_shard: int | Iterable[int] | None = None,
    index: bool = False,
    cache_dir: Place | None = None,
    storage_options: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    max_file_size: int = 2**30,
    max_shard_size: int = 2**36,
    max_cache_size: int = 2**37,
) -> Dataset:
    """The samples in tar shards: a path, a URL, a brace pattern, a glob, a folder, or a list of those.

    The fields are `key` and one for each extension: `cls` is int64, `txt` and `json` are text, and most
    are bytes. `types` overrides that. `aliases={"image": "jpg;png"}` adds a field that is the first of
    those which a sample has.

    Remote shards start at once if their counts are known: from `samples_per_shard`, which is one number
    or one for each shard, or from the files that img2dataset, open_clip and timm write beside them. Other
    shards, and all with `index=True`, are first read whole to index them. Indexes, blocks, and gzip shards
    inflated to at most `max_shard_size` bytes are kept in `cache_dir`, which is trimmed to `max_cache_size`
    bytes. The remaining arguments are as for `image_folder`.
    """
    patterns = _places("a shard", shards)
    counts: Any = [samples_per_shard] if _is_one(samples_per_shard) else samples_per_shard
    given: _native._Shards = {
        "cache_dir": None if cache_dir is None else place("cache_dir", cache_dir),
        "max_cache_size": _checks.integer("max_cache_size", max_cache_size, 0),
        "max_shard_size": _checks.integer("max_shard_size", max_shard_size, 1),
        "aliases": [
            (name, _checks.printable(each if isinstance(each, str) else ";".join(each)).split(";"))
            for name, each in items_of("aliases", aliases)
        ],
        "types": field_types(types),
        "samples_per_shard": None
        if samples_per_shard is None
        else [_checks.integer("samples_per_shard", count, 0) for count in counts],
        "index": _checks.boolean("index", index),
    }
    storage_settings = storage(storage_options, max_file_size, headers)
    return Dataset(interruptibly(lambda: _native.webdataset(patterns, given, storage_settings)))
