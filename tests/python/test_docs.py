"""The code in the README and the docs runs, and what they show is current. Their Rust runs as doctests."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import videos
from PIL import Image

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder.parent)
    if page.name == "video.md":
        videos.folder_of(folder.parent, [videos.made("*h264")] * 4)
    for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(example, {})
        assert capsys.readouterr().out


def test_the_c_is_that_of_the_example():
    [excerpt] = re.findall(r"```c\n(.*?)```", (ROOT / "docs/c-api.md").read_text("utf-8"), re.DOTALL)
    lines = map(str.strip, (ROOT / "examples/c/serve.c").read_text("utf-8").splitlines())
    assert all(line in lines for line in excerpt.splitlines() if line)


def test_the_gallery_is_current(tmp_path):
    gallery = ROOT / "docs/gallery"
    subprocess.run([sys.executable, gallery / "draw.py", tmp_path], check=True)
    assert (tmp_path / "README.md").read_text("utf-8") == (gallery / "README.md").read_text("utf-8")
    for picture in gallery.glob("*.png"):
        np.testing.assert_array_equal(Image.open(picture), Image.open(tmp_path / picture.name), picture.name)


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for path, heading in re.findall(r"\]\(([^):#]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if heading else [""]
            assert heading in [title.lower().replace(",", "").replace(" ", "-") for title in titles], (
                page,
                heading,
            )
