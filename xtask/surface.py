"""Keeps the snapshot of the public surface in api/: one line for each thing that a program may rely on.

    surface.py RUSTDOC_FOLDER [--check]

Lines are only ever added. One that no longer holds is an error, as some program would break.
"""

import dataclasses
import html
import importlib
import inspect
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
# What rustdoc lists for nearly every type, and what the compiler has not made stable.
UNLISTED = re.compile(
    r"\b(Freeze|UnsafeUnpin|StructuralPartialEq|Unpin|(Ref)?UnwindSafe|Drop) for |!S|(Cuda|Wgpu|Host)Backend"
)
REQUIRES = " requires no more than:"
MADE_BY_USERS = {"DataLoader", "Loader", "Pipeline", "Spec"}
# Special methods that Python, or only one of its versions, adds or calls by itself.
INCIDENTAL = {
    "annotate_func",
    "getattr",
    "del",
    "delattr",
    "getstate",
    "reduce",
    "replace",
    "repr",
    "setattr",
}


def _plain(markup: str) -> str:
    text = html.unescape(re.sub(r"<[^>]*>", "", re.sub(r'<div class="where">', " ", markup))).replace("ⓘ", "")
    return re.sub(r"(?<=[(]) |, (?=[)])|,$", "", " ".join(text.split()))


def _without_names(signature: str) -> str:
    """A caller never writes the names of a function's parameters."""
    return re.sub(r"(?<=[( ])(mut )?[a-z_][a-z_0-9]*: ", "", signature) if "fn " in signature else signature


def rust(docs: Path) -> Iterator[str]:
    index = (docs / "forebay/all.html").read_text("utf-8")
    for page, name in re.findall(r'<li><a href="([^"#]+\.html)">([\w:]+)</a>', index):
        whole = (docs / "forebay" / page).read_text("utf-8")
        text = re.split(r'<h2 id="(?:blanket-implementations|implementors|deref-methods)', whole)[0]
        declared = _plain(re.findall(r'<pre class="rust item-decl">(.*?)</pre>', text, re.DOTALL)[0])
        head = declared.split(" {")[0]
        yield f"{name}: {_without_names(head)}"
        members = re.findall(r'id="(?:variant|structfield|tymethod)\.(\w+)"', text)
        is_open = "#[non_exhaustive]" in head or "/* private fields */" in declared
        if (members and not is_open) or " trait " in head:
            yield f"{name} has, or requires, no more than: {', '.join(sorted(members))}"
        for field in re.findall(r'<span id="structfield\..*?<code>(.*?)</code>', text, re.DOTALL):
            yield f"{name}: {_plain(field)}"
        for variant, field in re.findall(
            r'id="variant\.(\w+)\.field\..*?<code>(.*?)</code>', text, re.DOTALL
        ):
            yield f"{name}::{variant}: {_plain(field)}"
        for each in re.findall(r'<h4 class="code-header">(type .*?)</h4>', text, re.DOTALL):
            yield f"{name}: {_plain(each)}"
        own, *foreign = re.split(
            r'<h2 id="(?:trait-implementations|synthetic-implementations|foreign-impls)', text
        )
        for header in re.findall(r'<h[34] class="code-header">(.*?)</h[34]>', own, re.DOTALL):
            yield f"{name}: {_without_names(_plain(header))}"
        for header in map(
            _plain, re.findall(r'<h3 class="code-header">(.*?)</h3>', "".join(foreign), re.DOTALL)
        ):
            if not UNLISTED.search(header):
                yield f"{name}: {header}"


def _parameters(name: str, function: Any) -> Iterator[str]:
    """One line each, so that a new optional parameter only adds a line."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    yield f"{name}(){REQUIRES}{''.join(f' {each.name}' for each in named if each.default is each.empty)}"
    for place, each in enumerate(parameters):
        if each not in named:
            yield f"{name}() takes any {each.kind.description} arguments"
            continue
        where = "keyword" if each.kind is each.KEYWORD_ONLY else f"{each.kind.description} {place}"
        yield f"{name}() {where}: {each.name}" + (
            "" if each.default is each.empty else f" = {each.default!r}"
        )


def _python_item(name: str, item: Any) -> Iterator[str]:
    yield name
    if inspect.ismodule(item):
        for member in item.__all__:
            yield from _python_item(f"{name}.{member}", getattr(item, member))
    elif inspect.isclass(item):
        ours = [base for base in item.__mro__ if base.__module__.startswith("forebay")]
        for base in item.__mro__[1:-1]:
            if base not in ours or hasattr(sys.modules["forebay"], base.__name__):
                yield f"{name} derives from {base.__name__}"
        fields = [field.name for field in dataclasses.fields(item)] if dataclasses.is_dataclass(item) else []
        members = {
            member for base in ours for member in [*vars(base), *inspect.get_annotations(base), *fields]
        }
        for member in members:
            value = getattr(item, member, None)
            if member == "__init__":
                if item.__name__ in MADE_BY_USERS:
                    yield from _parameters(name, value)
            elif not member.startswith("_"):
                yield from _python_item(f"{name}.{member}", value)
            elif member.endswith("__") and inspect.isroutine(value) and member.strip("_") not in INCIDENTAL:
                yield f"{name}.{member}"
    elif inspect.isroutine(item):
        assert inspect.getdoc(item), f"{name} has no docstring"
        yield from _parameters(name, item)


def python() -> Iterator[str]:
    yield from _python_item("forebay.__version__", importlib.import_module("forebay").__version__)
    for module in "forebay", "forebay.torch":
        yield from _python_item(module, importlib.import_module(module))


def c() -> Iterator[str]:
    text = re.sub(
        r"/\*.*?\*/", "", (ROOT / "crates/capi/include/forebay.h").read_text("utf-8"), flags=re.DOTALL
    )
    yield from re.findall(r"#define FOREBAY_\w+ .+|FOREBAY_\w+ = \d+|typedef [\w ]+(?=;)", text)
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", text, re.DOTALL):
        for place, field in enumerate(body.split(";")[:-1]):
            yield f"{name} field {place}: {field.strip()}"
    for function in re.findall(r"^\w[\w *]*forebay_\w+\([^)]*\)", text, re.MULTILINE):
        yield " ".join(function.split())


def command() -> Iterator[str]:
    def help_of(*words: str) -> str:
        return subprocess.check_output([sys.executable, "-m", "forebay", *words, "-h"], text=True)

    yield from (f"forebay {option}" for option in re.findall(r"-\w, --\w+", help_of()))
    for name in re.findall(r"^  ([a-z]+) ", help_of(), re.MULTILINE):
        text = help_of(name) if name != "help" else ""
        required = re.findall(r"<\w+>", "".join(re.findall(r"Usage: .*", text)))
        yield f"forebay {name}{REQUIRES} {' '.join(required)}".strip()
        yield from (f"forebay {name} {each}" for each in re.findall(r"^  (\[\w+\])", text, re.MULTILINE))
        for option in re.split(r"\n {2,6}(?=-)", text)[1:]:
            spelling = re.findall(r"(?:-\w, )?--[\w-]+(?: <[^>]+>)?", option)[0]
            yield f"forebay {name} {spelling}"
            yield from (
                f"forebay {name} {spelling} is {each}" for each in re.findall(r"\[default: (\S+)\]", option)
            )
            for choices in re.findall(r"\[possible values: (.*?)\]", option):
                yield from (f"forebay {name} {spelling} takes {choice}" for choice in choices.split(", "))


def _still_holds(line: str, now: set[str]) -> bool:
    """A function may come to require less."""
    name, found, required = line.partition(REQUIRES)
    others = (other.partition(REQUIRES)[2] for other in now if found and other.startswith(name + REQUIRES))
    return line in now or any(set(other.split()) <= set(required.split()) for other in others)


def main() -> None:
    surfaces = {"rust": rust(Path(sys.argv[1])), "python": python(), "c": c(), "command": command()}
    complaints = []
    for name, lines in surfaces.items():
        path = ROOT / "api" / f"{name}.txt"
        now, promised = set(lines), set(path.read_text("utf-8").splitlines())
        complaints += [
            f"{path.name}: this was removed or changed: {line}"
            for line in sorted(promised)
            if not _still_holds(line, now)
        ]
        if "--check" in sys.argv:
            complaints += [
                f"{path.name}: this is new; run `cargo xtask api`: {line}" for line in sorted(now - promised)
            ]
        else:
            path.write_text("".join(f"{line}\n" for line in sorted(now | promised)), "utf-8", newline="\n")
    if complaints:
        sys.exit("\n".join(complaints))


if __name__ == "__main__":
    main()
