"""hf:// URLs, against a server on loopback."""

import io
import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hub import REPOSITORY, Hub
from servers import Web, no_settings  # noqa: F401
from support import columns, command, jpeg, script, tar

import forebay as fb

ROOT = f"hf://datasets/{REPOSITORY}"
TOKEN = "hf_secret_token"


def parquet(*numbers):
    pq.write_table(pa.table({"n": numbers}), file := io.BytesIO(), row_group_size=1)
    return file.getvalue()


FILES = {f"data/train-{at}.parquet": parquet(2 * at, 2 * at + 1) for at in range(5)} | {
    "data/test-0.parquet": parquet(99),
    "photos/a b/é #1.jpg": jpeg(8, 8),
    "shards/0.tar": tar([("a.cls", b"4")]),
    "shards/sizes.json": json.dumps({"0.tar": 1}).encode(),
}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    with Hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", f"{hub.url}/")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        hub.push(FILES)
        yield hub


def test_the_real_client_accepts_the_server_and_finds_the_same_tokens(hub, tmp_path):
    hub.token = TOKEN
    (tmp_path / "other").write_text(f"{TOKEN}\r\n")
    (tmp_path / "token").write_text("wrong")
    (tmp_path / "stored_tokens").write_text(
        f"[first]\nhf_token = wrong\n\n[oauth-work]\nhf_token = {TOKEN}\n"
    )
    (tmp_path / "home").mkdir()
    (tmp_path / "home/token").write_text(f" {TOKEN}\n")
    code = f"""
        import importlib, json, os, sys
        import forebay as fb
        import huggingface_hub as hf
        from huggingface_hub import constants
        from huggingface_hub.utils import _auth

        def works(step):
            try:
                return bool(step())
            except (fb.StorageError, hf.errors.RepositoryNotFoundError):
                return False

        os.environ["HF_HUB_DISABLE_XET"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        outcomes, before = [], dict(os.environ)
        for settings in json.loads(sys.argv[1]):
            os.environ.clear()
            os.environ.update(before | settings)
            importlib.reload(constants)
            _auth._PROFILE = constants.HF_PROFILE
            listed = lambda: hf.list_repo_files("{REPOSITORY}", repo_type="dataset")
            outcomes.append([works(listed), works(lambda: fb.parquet("{ROOT}/data/test-0.parquet"))])
        file = hf.hf_hub_download("{REPOSITORY}", "photos/a b/é #1.jpg", repo_type="dataset")
        print(json.dumps([outcomes, listed(), os.path.getsize(file)]))
    """
    cases = [
        ({}, False),
        ({"HF_TOKEN": TOKEN, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "yes"}, False),
        ({"HF_TOKEN": "wrong", "HUGGING_FACE_HUB_TOKEN": TOKEN}, False),
        ({"HF_TOKEN": "", "HUGGING_FACE_HUB_TOKEN": TOKEN}, True),
        ({"HF_TOKEN_PATH": str(tmp_path / "other")}, True),
        ({"HF_HOME": str(tmp_path / "home")}, True),
        ({"HF_PROFILE": "work", "HF_TOKEN": "wrong"}, True),
        ({"HF_TOKEN": TOKEN}, True),
    ]
    outcomes, names, size = json.loads(script(code, json.dumps([settings for settings, _ in cases])))
    assert outcomes == [[works, works] for _, works in cases]
    assert (names, size) == (list(FILES), len(FILES["photos/a b/é #1.jpg"]))


def test_every_kind_of_dataset_opens(hub):
    assert fb.parquet(f"{ROOT}/data/train-*.parquet").column("n").tolist() == list(range(10))
    assert fb.parquet(f"{ROOT}/data/train-{{3..4}}.parquet").column("n").tolist() == [6, 7, 8, 9]
    assert columns(fb.webdataset(f"{ROOT}/shards")) == {"cls": [4], "key": ["a"]}
    path = "photos/a b/é #1.jpg"
    assert fb.image_folder(f"{ROOT}/photos")[0] == {
        "image": FILES[path],
        "label": 0,
        "path": f"{ROOT}/{path}",
    }
    assert fb.files(ROOT).column("path") == [f"{ROOT}/{path}"]
    assert "samples  1, of which 0 unusable" in command("check", f"{ROOT}/photos").stdout
    with pytest.raises(fb.ArgumentError, match="holds the splits test and train"):
        fb.parquet(ROOT)


@pytest.mark.parametrize("files", ["train-*.parquet", "train-{0..4}.parquet"])
def test_a_push_does_not_change_an_open_dataset(hub, files):
    dataset = fb.parquet(f"{ROOT}/data/{files}")
    hub.push({name: parquet(-1, -1) for name in FILES})
    hub.signature += 1
    assert dataset.column("n").tolist() == list(range(10))
    assert set(fb.parquet(f"{ROOT}/data/{files}").column("n")) == {-1}


def test_a_push_while_it_is_listed_gives_one_commit(hub):
    def push_once(request):
        if "/resolve/" in request.path and len(hub.commits) == 1:
            hub.push({"data/train-0.parquet": parquet(-1)})

    hub.fault = push_once
    assert fb.parquet(f"{ROOT}/data/train-*").column("n").tolist() == [-1]


def test_revisions(hub):
    commit = hub.revisions["main"]
    for number, revision in enumerate(["main", "v1", "refs/convert/parquet", "refs/pr/3", "a/b"]):
        hub.push({"data/test-0.parquet": parquet(number)}, revision)
    for revision, number in [
        (commit, 99),
        ("v1", 1),
        ("refs/convert/parquet", 2),
        ("refs/pr/3", 3),
        ("a%2Fb", 4),
    ]:
        assert fb.parquet(f"{ROOT}@{revision}/data/test-*")[0] == {"n": number}


def test_redirects_spare_the_hub_and_never_get_the_token(hub, monkeypatch):
    hub.token = TOKEN
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    dataset = fb.parquet(f"{ROOT}/data/train-{{0..4}}.parquet", headers={"X-Own": "secret"})
    assert dataset.column("n").tolist() == list(range(10))
    assert len(hub.requests) == 5 < len(hub.content_server.requests)
    assert not any("secret" in str(request.headers) for request in hub.content_server.requests)
    with Web(lambda _: (404, b"", {})) as other:
        hub.fault = lambda request: (
            "/tree/" in request.path and (200, b"[]", {"Link": f'<{other.url}/x>; rel="next"'})
        )
        with pytest.raises(fb.DatasetError, match="next page is on another server"):
            fb.parquet(f"{ROOT}/data/*")
        with pytest.raises(FileNotFoundError):
            fb.parquet(f"{other.url}/a.parquet")
    assert [request.headers["Authorization"] for request in other.requests] == [None]


def test_too_many_requests_are_waited_for(hub):
    refusals = iter([(429, b"", {"RateLimit": '"api";r=0;t=0'})] * 2)
    hub.fault = lambda _: next(refusals, None)
    assert len(fb.parquet(f"{ROOT}/data/train-*")) == 10
    hub.fault = lambda _: (429, b"", {"RateLimit": '"resolvers";r=0;t=280'})
    with pytest.raises(fb.StorageError, match="asks to wait 280 s"):
        fb.parquet(f"{ROOT}/data/train-*", storage_options={"retry_timeout": 100})


def test_an_expired_token_blames_no_sample_and_can_be_renewed(hub, tmp_path):
    hub.token = TOKEN
    (tmp_path / "token").write_text(TOKEN)
    dataset = fb.parquet(f"{ROOT}/data/train-0.parquet")
    hub.token, hub.signature = "new", 1
    with pytest.raises(fb.StorageError, match="renew the token") as raised:
        dataset[0]
    assert "secret" not in str(raised.value)
    (tmp_path / "token").write_text("new")
    assert dataset[0] == {"n": 0}


@pytest.mark.parametrize(
    ("url", "error", "why"),
    [
        (
            "hf://datasets/owner/other/a.parquet",
            fb.StorageError,
            "owner/other is private or does not exist; log in",
        ),
        (f"{ROOT}@v9/data", FileNotFoundError, "has no revision v9"),
        (f"{ROOT}/data/none.parquet", FileNotFoundError, "none.parquet: it does not exist"),
        (f"hf://{REPOSITORY}/a.parquet", fb.ArgumentError, "is hf://datasets/OWNER/NAME/PATH"),
        (
            f"hf://datasets/user:{TOKEN}@owner/name/a.parquet",
            fb.ArgumentError,
            "is hf://datasets/OWNER/NAME/PATH",
        ),
        (f"{ROOT}/a.parquet?token={TOKEN}", fb.ArgumentError, "HF_TOKEN"),
    ],
)
def test_mistakes(hub, url, error, why):
    with pytest.raises(error, match=why) as raised:
        fb.parquet(url)
    assert TOKEN not in str(raised.value)


def test_offline_mode_sends_nothing(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(fb.ArgumentError, match="HF_HUB_OFFLINE"):
        fb.parquet(f"{ROOT}/data/train-*")
    assert not hub.requests
