"""Installing from source. The git URL is that of this checkout, so only what is committed counts."""

import re
import subprocess
import sys

import pytest
from installing import ROOT, TARGET, check_command, install_and_check, output
from support import photo_folder

pytestmark = pytest.mark.timeout(3600)

# The builds share their dependencies.
SHARED = {"CARGO_TARGET_DIR": str(TARGET / "installs")}
COMMIT = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()


@pytest.fixture(autouse=True)
def nothing_of_ours_is_reused():
    """An archive's files have old dates, so cargo would take an earlier version's build for theirs."""
    output(["cargo", "clean", "--quiet", "--release", "--workspace"], ROOT, **SHARED)


def test_pip_from_the_source_distribution(tmp_path):
    output([sys.executable, "-m", "maturin", "sdist", "--out", tmp_path], ROOT)
    [archive] = tmp_path.glob("*.tar.gz")
    install_and_check(archive, tmp_path, **SHARED)


def test_pip_from_git(tmp_path):
    install_and_check(f"git+{ROOT.as_uri()}@{COMMIT}", tmp_path, **SHARED)


def test_cargo_install(tmp_path):
    source = ["--git", ROOT.as_uri(), "--rev", COMMIT]
    output(["cargo", "install", "--locked", *source, "--root", tmp_path, "forebay-cli"], tmp_path, **SHARED)
    check_command(tmp_path / "bin/forebay", tmp_path)


def test_the_readmes_rust_example_with_each_feature_set(tmp_path):
    [example] = re.findall(r"```rust.*?\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    output(["cargo", "init", "--vcs=none", "--name=user"], tmp_path)
    output(
        ["cargo", "add", "forebay", "--git", ROOT.as_uri(), "--rev", COMMIT, "--no-default-features"],
        tmp_path,
    )
    (tmp_path / "src/main.rs").write_text(example)
    photo_folder(tmp_path)
    for features in [], ["cuda"], ["wgpu"], ["cloud"], ["default"], ["default", "cloud"]:
        chosen = ",".join(f"forebay/{feature}" for feature in features)
        printed = output(
            ["cargo", "run", "--features", chosen], tmp_path, CARGO_PROFILE_DEV_DEBUG="0", **SHARED
        )
        assert printed.startswith("[42, 3, 224, 224] in ")
