"""The programs that each release's README, docs and examples showed still work.

They are taken from that release's commit, so editing today's docs cannot hide a break.
"""

import io
import json
import os
import re
import subprocess
import sys
import tarfile

import griffe
import pytest
from installing import ROOT, TARGET
from support import photo_folder

RELEASES = {"0.1.0": "217f185"}

# The deliberate breaks. Each has its upgrade step in CHANGELOG.md.
PYTHON_BREAKS = {
    "decode_image(exif_transpose): Parameter default was changed: True -> None",
    "from_python(concurrent): Parameter default was changed: True -> False",
    "peek_image_shape(exif_transpose): Parameter default was changed: True -> None",
}
UPGRADES = {
    "examples/custom-operator/src/lib.rs": [
        ("Kernel = Kernel::new(", "Kernel = unsafe { Kernel::new("),
        ('("threshold.ptx"))', '("threshold.ptx")) }'),
    ]
}

EXAMPLES = {
    "detection.py": "test_detection",
    "jax_loop.py": "test_jax",
    "multi_crop.py": "test_multi_crop",
    "resnet.py": "test_resnet",
}


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    """The release's files, after the upgrade steps."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "archive", RELEASES[request.param]], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    for path, edits in UPGRADES.items():
        for before, after in edits:
            (folder / path).write_text((folder / path).read_text("utf-8").replace(before, after), "utf-8")
    return folder


def pages(root):
    return [root / "README.md", *sorted(root.glob("docs/*.md"))]


def manual(root):
    return "\n".join(page.read_text("utf-8") for page in pages(root))


def test_the_python_in_the_docs_runs(release, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(photo_folder(tmp_path).parent)
    programs = re.findall(r"```python\n(.*?)```", manual(release), re.DOTALL)
    assert programs
    for program in programs:
        exec(program, {})
        assert capsys.readouterr().out


def test_python_keeps_its_names_and_signatures(release):
    """The docs' tables show many more calls than their programs make."""
    then, now = (
        griffe.load("forebay", search_paths=[root / "crates/python/python"], resolve_aliases=True)
        for root in (release, ROOT)
    )
    explained = (found.explain() for found in griffe.find_breaking_changes(then, now))
    breaks = {re.sub(r"\x1b\[\d+m", "", line).split(": ", 1)[1] for line in explained}
    # Programs cannot construct a Dataset, and neither call a finalizer nor name the parameter of an index.
    unreachable = r"^Dataset\.__init__\(|\.__del__|\.__getitem__\("
    assert {found for found in breaks if not re.search(unreachable, found)} <= PYTHON_BREAKS


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_python_example_runs(release, name):
    if (release / "examples/python" / name).read_bytes() == (ROOT / "examples/python" / name).read_bytes():
        pytest.skip("it is unchanged, so test_examples.py runs it")
    run(sys.executable, "-m", "pytest", "tests/python/test_examples.py", "-k", EXAMPLES[name], cwd=release)


def test_the_commands_exist(release):
    commands = set(re.findall(r"`forebay ([a-z]+)([^`]*)`", manual(release)))
    assert commands
    for name, arguments in commands | {("bench", "--json")}:
        described = re.findall(r"-[\w-]+", run(sys.executable, "-m", "forebay", name, "--help"))
        assert set(re.findall(r"(?<!\S)-[\w-]+", arguments)) <= set(described)


@pytest.mark.usefixtures("crates")
def test_c_programs_run_with_their_own_header(release):
    """So those that were compiled then run too."""
    variables = os.environ | {"FOREBAY_C_LIBRARY_DIR": str(TARGET / "debug")}
    tests = ["tests/python/test_c_api.py", "-k", "test_the_example or (test_use_and_misuse and cpu)"]
    assert "2 passed" in run(sys.executable, "-m", "pytest", *tests, cwd=release, env=variables)
    header = "crates/capi/include/forebay.h"
    (release / header).write_bytes((ROOT / header).read_bytes())
    assert "2 passed" in run(sys.executable, "-m", "pytest", *tests, cwd=release, env=variables)


@pytest.fixture(scope="module")
def crates():
    """rustc's options for today's library and the examples' dependencies, which the tests have built."""
    packages = ["--workspace", "--exclude=forebay-python", "--exclude=xtask"]
    printed = run("cargo", "build", "--locked", "--lib", "--message-format=json", *packages, cwd=ROOT)
    built = {
        message["target"]["name"]: message["filenames"][0]
        for message in map(json.loads, printed.splitlines())
        if message["reason"] == "compiler-artifact" and message["target"]["kind"] == ["lib"]
    }
    externs = [f"--extern={name}={built[name]}" for name in ("anyhow", "bytemuck", "forebay", "pollster")]
    return ["--edition=2024", f"-Ldependency={TARGET / 'debug/deps'}", *externs]


def test_the_rust_in_the_docs_runs(release, crates):
    with_rust = [page for page in pages(release) if "```rust" in page.read_text("utf-8")]
    assert with_rust
    for page in with_rust:
        assert re.search(r"ok\. [1-9]\d* passed", run("rustdoc", "--test", page, *crates))


@pytest.mark.parametrize("name", ["custom-operator", "wgpu-consumer"])
def test_a_rust_example_compiles(release, crates, name):
    source = release / "examples" / name / "src/lib.rs"
    run("rustc", source, "--crate-type=lib", "--emit=metadata", f"--out-dir={release}", *crates)
