"""Datasets of files, on a disk or behind an `s3://` or `http(s)://` URL."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

from . import _checks, _native, _spec
from ._datasets import Dataset
from ._errors import ArgumentError

Place: TypeAlias = str | bytes | os.PathLike[Any]
Types: TypeAlias = Mapping[str, _spec.Spec | str]
Result = TypeVar("Result")


class ImageFolder(Dataset):
    """The dataset that `image_folder` returns."""

    classes: list[str]


def _file_name(name: str, given: Any) -> str:
    try:
        text = os.fsdecode(given)
        os.fsencode(text)
    except (TypeError, ValueError):
        raise ArgumentError(f"{name} must be a file name, not {type(given).__name__}") from None
    return text


def place(name: str, given: Any) -> str:
    """A path or a URL as a string, with `~` expanded."""
    return os.path.expanduser(_file_name(name, given))


def class_names(classes: Iterable[str] | None) -> list[str] | None:
    if classes is None:
        return None
    if isinstance(classes, (str, bytes, set, frozenset)) or not isinstance(classes, Iterable):
        raise ArgumentError(f"classes must be a list of names, not {classes!r}")
    return [_file_name("a class", name) for name in classes]


def _items(name: str, given: Mapping[str, Any] | None) -> list[tuple[str, Any]]:
    if not isinstance(given or {}, Mapping):
        raise ArgumentError(f"{name} must be a dict, not {type(given).__name__}")
    return [(_checks.printable(key), value) for key, value in (given or {}).items()]


def storage(
    options: Mapping[str, Any] | None, max_file_size: int, headers: Mapping[str, str] | None = None
) -> "_native._Storage":
    items, header_items = _items("storage_options", options), _items("headers", headers)
    for _, value in header_items:
        if not isinstance(value, str):
            raise ArgumentError(f"a header's value must be a string, not {type(value).__name__}")
    return {
        "options": [(name, _checks.printable(value)) for name, value in items if value is not None],
        "headers": [(name, _checks.printable(value)) for name, value in header_items],
        "max_file_size": _checks.integer("max_file_size", max_file_size, 1),
    }


def field_types(types: Types | None) -> list[tuple[str, _native.Spec]]:
    def spec(given: Any) -> Any:
        return given if isinstance(given, _spec.Spec) or given in ("bytes", "text") else _spec.Spec(given, 0)

    return [(name, _spec.to_native(name, spec(given))) for name, given in _items("types", types)]


def interruptibly(work: Callable[[], Result]) -> Result:
    """Runs a long Rust call on another thread, so that Ctrl-C can interrupt the wait."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, name="fb-list", daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)
        _native.log_warnings()
    return future.result()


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
    native, names = interruptibly(lambda: _native.image_folder(*arguments))
    folder = ImageFolder(native)
    folder.classes = names
    return folder


def webdataset(
    shards: Place | Iterable[Place],
    *,
    aliases: Mapping[str, str] | None = None,
    types: Types | None = None,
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
    those which a sample has. Indexes, and gzip shards inflated to at most `max_shard_size` bytes, are
    kept in `cache_dir`, which is trimmed to `max_cache_size` bytes. The remaining arguments are as for
    `image_folder`.
    """
    is_one = isinstance(shards, (str, bytes, os.PathLike)) or not isinstance(shards, Iterable)
    listed: Any = [shards] if is_one else shards
    patterns = [place("a shard", each) for each in listed]
    given: _native._Shards = {
        "cache_dir": None if cache_dir is None else place("cache_dir", cache_dir),
        "max_cache_size": _checks.integer("max_cache_size", max_cache_size, 0),
        "max_shard_size": _checks.integer("max_shard_size", max_shard_size, 1),
        "aliases": [
            (name, _checks.printable(each if isinstance(each, str) else ";".join(each)).split(";"))
            for name, each in _items("aliases", aliases)
        ],
        "types": field_types(types),
    }
    # The order of a set differs between processes, and all ranks must see the shards in one order.
    patterns = sorted(patterns) if isinstance(shards, (set, frozenset)) else patterns
    storage_settings = storage(storage_options, max_file_size, headers)
    return Dataset(interruptibly(lambda: _native.webdataset(patterns, given, storage_settings)))
