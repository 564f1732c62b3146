"""Datasets in S3. Every test gives a loopback endpoint and keys, so no credential is looked up."""

import collections
import concurrent.futures
import os
import shutil
import subprocess
import sys
import threading
import urllib.parse

import pytest
from servers import HOST, KEYS, Proxy, Seaweed, Web, no_settings, refusing_url, served  # noqa: F401
from support import absent, columns, jpeg, needs_unix, script, tar

import forebay as fb

FILES = {
    f"{name}/{index}.jpg": os.urandom(900 + index)
    for name in ("b", "a é+%", "b/sub", "b-")
    for index in range(12)
}
LITTER = {"b/.hidden.jpg": b"1", "__MACOSX/b/1.jpg": b"1", "top.jpg": b"1", "b/notes.txt": b"1"}
MEMBERS = [
    (f"{index}.{kind}", content)
    for index in range(30)
    for kind, content in [("cls", b"%d" % index), ("gap", bytes(index * 5000)), ("jpg", os.urandom(999))]
]
SHARDS = {"s-0.tar": tar(MEMBERS[:45]), "s-1.tar": tar(MEMBERS[45:], "w:gz")}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    root = tmp_path_factory.mktemp("local")
    manifest = "".join(f"images/{name} {len(name)}\n" for name in FILES).encode()
    contents = {f"images/{name}": content for name, content in (FILES | LITTER).items()}
    for name, content in (
        contents | {f"shards/{name}": shard for name, shard in SHARDS.items()} | {"list.txt": manifest}
    ).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


@pytest.fixture(scope="module")
def server(tmp_path_factory, local):
    if not shutil.which("weed"):
        absent("s3")
    server = Seaweed(tmp_path_factory.mktemp("s3"))
    try:
        server.wait()
        for path in filter(os.path.isfile, local.rglob("*")):
            server.put(path.relative_to(local).as_posix(), path.read_bytes())
        yield server
    finally:
        server.stop()


@pytest.fixture
def proxy(server):
    with Proxy(server.ports["s3.port"], delay=0.02) as proxy:
        yield proxy


def through(proxy, **options):
    return {"storage_options": {"endpoint": proxy.url, **KEYS, **options}}


def same(remote, local, *names):
    assert columns(remote, *names, batch_size=32) == columns(local, *names)
    assert remote.classes == local.classes


def test_s3_equals_local_files(proxy, local):
    folder = fb.image_folder("s3://data/images/", **through(proxy))
    same(folder, fb.image_folder(local / "images"), "image", "label")
    assert columns(folder, "path")["path"][0] == "s3://data/images/a é+%/0.jpg"
    assert proxy.most_waiting > 8
    same(
        fb.file_list("s3://data/list.txt", **through(proxy)),
        fb.file_list(local / "list.txt"),
        "image",
        "label",
    )
    for pattern in "s-{0..1}.tar", "*.tar", "":
        same(
            fb.webdataset(f"s3://data/shards/{pattern}", **through(proxy)),
            fb.webdataset(local / "shards"),
            "jpg",
            "cls",
        )
    assert any(b"range: bytes=" in request.lower() for request in proxy.requests)


def test_settings_come_from_the_environment(proxy, monkeypatch):
    for name, value in {"endpoint_url": proxy.url, **KEYS}.items():
        monkeypatch.setenv(f"AWS_{name.upper()}", value)
    assert len(fb.image_folder("s3://data/images")) == len(FILES)


def test_a_listing_of_many_pages(server, proxy):
    for index in range(1100):
        server.put(f"many/c/{index}.jpg", b"1")
    assert len(fb.image_folder("s3://data/many", **through(proxy))) == 1100 and len(proxy.requests) > 1


@pytest.mark.parametrize("fault", ["503", "reset", "cut", "hang"])
def test_passing_failures_are_retried(proxy, local, fault):
    dataset = fb.image_folder("s3://data/images", **through(proxy, timeout=1))
    proxy.fault = lambda number: fault if number % 7 == 3 and number < 40 else None
    same(dataset, fb.image_folder(local / "images"), "image")


@pytest.mark.parametrize("fault", ["503", "hang"])
def test_lasting_failures_end_without_credentials(proxy, fault):
    dataset = fb.image_folder("s3://data/images", **through(proxy, timeout=1, max_retries=2)).subset([0])
    proxy.fault, before = lambda _: fault, len(proxy.requests)
    loader = fb.Loader(dataset, batch_size=1, prefetch=1, device="cpu")
    with pytest.raises(fb.StorageError, match="503" if fault == "503" else "timed out") as caught:
        next(iter(loader))
    loader.close()
    assert 3 <= len(proxy.requests) - before <= 6
    shown = f"{caught.value} {loader.state_dict()} {loader.explain()} {dataset!r}"
    assert "s3://data/images/" in shown and not any(secret in shown for secret in KEYS.values())


def test_what_is_wrong_is_named(server, proxy):
    with pytest.raises(fb.DatasetError, match="403") as caught:
        fb.image_folder("s3://data/images", **through(proxy, secret_access_key="a-wrong-secret"))
    assert "a-wrong-secret" not in str(caught.value) and KEYS["access_key_id"] not in str(caught.value)
    with pytest.raises(FileNotFoundError, match=r"s3://data/absent\.tar"):
        fb.webdataset("s3://data/absent.tar", **through(proxy))
    with pytest.raises(fb.DatasetError, match='no storage option "regoin"'):
        fb.image_folder("s3://data/images", **through(proxy, regoin="x"))
    with pytest.raises(fb.SampleError, match="raise max_file_size"):
        columns(fb.image_folder("s3://data/images", max_file_size=10, **through(proxy)), "image")
    server.put("changing.tar", tar([("a.cls", b"1")]))
    dataset = fb.webdataset("s3://data/changing.tar", **through(proxy))
    server.put("changing.tar", tar([("a.cls", b"2")]))
    with pytest.raises(fb.SampleError, match="has changed"):
        columns(dataset)
    assert columns(fb.webdataset("s3://data/changing.tar", **through(proxy)), "cls") == {"cls": [2]}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_makes_its_own_connections(proxy):
    code = f"""
        import os, forebay as fb
        dataset = fb.image_folder("s3://data/images", **{through(proxy)!r})
        if os.fork() == 0:
            loader = fb.Loader(dataset, batch_size=16, device="cpu")
            print(sum(len(batch["image"]) for batch in loader), flush=True)
            os._exit(0)
        os.wait()
    """
    assert script(code) == str(len(FILES))


def test_a_folder_of_shards_needs_no_last_slash(proxy):
    assert len(fb.webdataset("s3://data/shards", **through(proxy))) == 30


@pytest.mark.parametrize("wrong", [{"endpoint": f"{HOST}:9"}, {"access_key_id": "a\n"}, {"token": "a\n"}])
def test_malformed_settings_are_named(proxy, wrong):
    with pytest.raises(fb.DatasetError, match=next(iter(wrong))):
        fb.image_folder("s3://data/images", **through(proxy, **wrong))


def outage(proxy, fault):
    """A fault that lasts until some request has met it six times, which takes several seconds."""
    attempts = collections.Counter()

    def during(number):
        if max(attempts.values(), default=0) == 6:
            return None
        attempts[proxy.requests[number].splitlines()[0]] += 1
        return fault

    return during


def test_a_run_outlives_an_outage(server, local, caplog):
    chosen = range(0, len(FILES), 4)
    expected = columns(fb.image_folder(local / "images").subset(chosen), "image", "label", "valid")
    shards = columns(fb.webdataset(local / "shards/s-0.tar"), "jpg")

    def run(fault, stage):
        with Proxy(server.ports["s3.port"]) as proxy:
            failing = outage(proxy, fault)
            # The server answers once before it fails.
            proxy.fault = lambda number: failing(number) if number > 0 and stage != "reading" else None
            if stage == "indexing":
                return columns(fb.webdataset("s3://data/shards/s-0.tar", **through(proxy)), "jpg") == shards
            dataset = fb.image_folder("s3://data/images", **through(proxy)).subset(chosen)
            proxy.fault = failing
            return columns(dataset, *expected, prefetch=1, on_error="replace", max_error_rate=1) == expected

    cases = [(fault, "reading") for fault in ("503", "429", "500", "reset", "cut")]
    cases += [("cut", "listing"), ("reset", "indexing")]
    with concurrent.futures.ThreadPoolExecutor(len(cases)) as pool:
        assert list(pool.map(run, *zip(*cases, strict=True))) == [True] * len(cases)
    assert any("503" in message and "retrying" in message for message in caplog.messages)


@pytest.mark.parametrize("on_error", ["raise", "replace"])
@pytest.mark.parametrize(
    ("opened", "url", "field"),
    [(fb.image_folder, "s3://data/images", "image"), (fb.webdataset, "s3://data/shards/s-0.tar", "jpg")],
)
def test_a_longer_outage_loses_no_batch(proxy, opened, url, field, on_error):
    dataset = opened(url, **through(proxy, retry_timeout=0.2))
    expected = columns(dataset, field, batch_size=48)[field]
    options = {"batch_size": 4, "prefetch": 2, "device": "cpu", "framework": "numpy", "on_error": on_error}
    proxy.fault = lambda _: "503"
    with fb.Loader(dataset, lambda sample: fb.ragged(sample[field]), **options) as loader:
        batches = iter(loader)
        for _ in range(2):
            with pytest.raises(fb.StorageError, match=r"s3://data/.*503.*retry_timeout"):
                next(batches)
        proxy.fault = lambda _: None
        assert [bytes(file) for batch in batches for file in batch] == expected
        assert not loader.errors


def test_an_outage_while_indexing_is_not_taken_for_damage(server, proxy):
    server.put("long.tar", tar([(f"{at}.jpg", bytes(2**20)) for at in range(5)]))
    # The first requests are for the shard's size and for its start.
    proxy.fault = lambda number: "503" if number >= 2 else None
    with pytest.raises(fb.StorageError, match=r"long\.tar.*503"):
        fb.webdataset("s3://data/long.tar", index=True, **through(proxy, max_retries=1))


def test_check_blames_no_file_for_an_outage(server, proxy):
    for index in range(3):
        server.put(f"photos/c/{index}.jpg", jpeg(8, 8))
    fb.image_folder("s3://data/photos", **through(proxy))
    listing = len(proxy.requests)
    proxy.fault = lambda number: "503" if number >= 2 * listing else None
    settings = {"endpoint_url": proxy.url, "retry_timeout": "0.3", **KEYS}
    done = subprocess.run(
        [sys.executable, "-m", "forebay", "check", "s3://data/photos"],
        env=os.environ | {f"AWS_{name.upper()}": value for name, value in settings.items()},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "503" in done.stderr
    assert ".jpg" not in done.stdout and "cannot be used" not in done.stderr


def test_a_retrying_read_ends_with_its_loader(proxy):
    dataset = fb.image_folder("s3://data/images", **through(proxy, max_requests=1, retry_timeout=10**6))
    is_retrying = threading.Event()
    proxy.fault = lambda _: is_retrying.set() or "503"
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        with fb.Loader(dataset, batch_size=8, prefetch=1, device="cpu") as loader:
            waiting = pool.submit(lambda: next(iter(loader)))
            is_retrying.wait()
        assert isinstance(waiting.exception(), fb.StateError)
    # A request that lived on would go on failing, and keep the only turn for good.
    proxy.fault = lambda number: "503" if b"/images/a" in proxy.requests[number] else None
    assert columns(dataset.subset([47]), "image") == {"image": [FILES["b-/9.jpg"]]}


@needs_unix
def test_ctrl_c_ends_a_process_that_is_retrying(proxy):
    fb.image_folder("s3://data/images", **through(proxy))
    listing = len(proxy.requests)
    proxy.fault = lambda number: "503" if number >= 2 * listing else None
    code = f"""
        import logging, os, signal, forebay as fb
        class Interrupting(logging.Handler):
            def emit(self, record):
                os.kill(os.getpid(), signal.SIGINT)
        logging.getLogger("forebay").addHandler(Interrupting(logging.WARNING))
        dataset = fb.image_folder("s3://data/images", **{through(proxy)!r})
        batches = iter(fb.Loader(dataset, batch_size=1, device="cpu"))
        try:
            next(batches)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert script(code) == "interrupted"


def test_a_server_that_never_answered_is_not_waited_for():
    with refusing_url() as url, pytest.raises(fb.StorageError, match=r"never answered.*endpoint"):
        fb.image_folder("s3://data/images", storage_options={"endpoint": url, **KEYS})


def test_times_may_be_plain_seconds(proxy, monkeypatch):
    monkeypatch.setenv("AWS_TIMEOUT", "300")
    assert len(
        fb.image_folder("s3://data/images", **through(proxy, read_timeout="20", connect_timeout="1min"))
    )
    monkeypatch.setenv("AWS_TIMEOUT", "soon")
    with pytest.raises(fb.DatasetError, match="AWS_TIMEOUT, must be a number of seconds"):
        fb.image_folder("s3://data/images", **through(proxy))


def test_an_empty_class_keeps_its_label(server, proxy, tmp_path):
    for name in "a/.keep", "c/1.jpg":
        server.put(f"sparse/{name}", b"1")
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(b"1")
    server.make_folder("sparse/b")
    (tmp_path / "b").mkdir()
    remote = fb.image_folder("s3://data/sparse", **through(proxy))
    same(remote, fb.image_folder(tmp_path), "label")
    assert remote.classes == ["a", "b", "c"]


def test_a_state_follows_the_samples_and_not_their_place(proxy, local, tmp_path):
    def resumes(first, second):
        with fb.Loader(first, batch_size=4, device="cpu") as loader:
            state = loader.state_dict()
        with fb.Loader(second, batch_size=4, device="cpu") as loader:
            try:
                loader.load_state_dict(state)
            except fb.ArgumentError:
                return False
        return True

    folder = fb.image_folder(local / "images")
    assert resumes(folder, fb.image_folder("s3://data/images", **through(proxy)))
    assert not resumes(folder, fb.image_folder(local / "images", classes=folder.classes[::-1]))
    shutil.copytree(local / "images", tmp_path / "images")
    (tmp_path / "images/b/1.jpg").rename(tmp_path / "images/b/other.jpg")
    assert not resumes(folder, fb.image_folder(tmp_path / "images"))

    shards = fb.webdataset(local / "shards")
    (tmp_path / "repacked.tar").write_bytes(tar(MEMBERS))
    assert resumes(shards, fb.webdataset("s3://data/shards/", **through(proxy)))
    assert resumes(shards, fb.webdataset(tmp_path / "repacked.tar"))
    assert not resumes(shards, fb.webdataset(f"{local}/shards/s-{{1,0}}.tar"))
    for name in "x", "yy":
        (tmp_path / f"{name}.tar").write_bytes(tar([("0.jpg", name.encode())]))
    assert not resumes(fb.webdataset(f"{tmp_path}/{{x,yy}}.tar"), fb.webdataset(f"{tmp_path}/{{yy,x}}.tar"))


def odd_bucket(keys, page_size=1000, continues=True):
    """An S3 that, unlike SeaweedFS, takes any key and gives no tokens. A file holds its key."""

    def answer(request):
        path, _, query = request.path.partition("?")
        key, query = urllib.parse.unquote(path).removeprefix("/data/"), dict(urllib.parse.parse_qsl(query))
        if "list-type" not in query:
            return served(request, key.encode()) if key in keys else (404, b"", {})
        after = query.get("start-after", "") if continues else ""
        found = sorted(key for key in keys if key.startswith(query["prefix"]) and key > after)
        details = "<Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified>"
        page = "".join(f"<Contents><Key>{key}</Key>{details}</Contents>" for key in found[:page_size])
        truncated = f"<IsTruncated>{str(len(found) > page_size).lower()}</IsTruncated>"
        return 200, f"<ListBucketResult>{truncated}{page}</ListBucketResult>".encode(), {}

    return answer


def test_a_listing_that_is_truncated_without_a_token():
    keys = [f"t/c/{at:02}.jpg" for at in range(25)]
    with Web(odd_bucket(keys, 10)) as bucket:
        paths = columns(fb.image_folder("s3://data/t", **through(bucket)), "path")["path"]
        assert paths == [f"s3://data/{key}" for key in keys]
    with (
        Web(odd_bucket(keys, 10, continues=False)) as bucket,
        pytest.raises(fb.DatasetError, match="cuts the listing"),
    ):
        fb.image_folder("s3://data/t", **through(bucket))
    with (
        Web(lambda _: (200, b"<html></html>", {})) as page,
        pytest.raises(fb.DatasetError, match="not a listing"),
    ):
        fb.image_folder("s3://data/t", **through(page))


def test_keys_that_a_disk_would_spell_otherwise():
    images = ["t/a/1.jpg", "t/a//2.jpg", "t/a/3 .jpg", "t//c /1.jpg"]
    with Web(odd_bucket([*images, "t/b/", "t/a//notes.txt", "t/./notes.txt"])) as bucket:
        dataset = fb.image_folder("s3://data/t", **through(bucket))
        assert dataset.classes == ["a", "b", "c "]
        assert columns(dataset, "image", "label") == {
            "image": [key.encode() for key in images],
            "label": [0, 0, 0, 2],
        }
    for key, cause in [("t/a//1.jpg", "twice"), ("t/./a/2.jpg", "no URL can name")]:
        with Web(odd_bucket(["t/a/1.jpg", key])) as bucket, pytest.raises(fb.DatasetError, match=cause):
            fb.image_folder("s3://data/t", **through(bucket))


def test_a_bucket_in_another_region():
    def answer(request):
        if "/eu-north-1/s3/" in request.headers["Authorization"]:
            return odd_bucket(["t/a/1.jpg"])(request)
        return 301, b"<Error><Code>PermanentRedirect</Code></Error>", {"x-amz-bucket-region": region}

    with Web(answer) as bucket:
        region = "eu-north-1"
        assert columns(fb.image_folder("s3://data/t", **through(bucket)), "image") == {
            "image": [b"t/a/1.jpg"]
        }
        assert sum("/us-east-1/" in request.headers["Authorization"] for request in bucket.requests) == 1
        region = None
        with pytest.raises(fb.DatasetError, match="set the storage option region"):
            fb.image_folder("s3://data/t", **through(bucket))


@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [
        (400, "ExpiredToken", "renew the session token"),
        (404, "NoSuchBucket", "the bucket's name"),
        (403, "AllAccessDisabled", "the bucket's owner"),
        (403, "AccessDenied", "every other file"),
    ],
)
def test_a_refusal_of_the_bucket_is_no_file_s_fault(status, code, advice):
    with Web(odd_bucket(["t/a/1.jpg", "t/a/2.jpg"])) as bucket:
        dataset = fb.image_folder("s3://data/t", **through(bucket))
        bucket.answer = lambda _: (status, f"<Error><Code>{code}</Code></Error>".encode(), {})
        with pytest.raises(fb.StorageError, match=advice):
            columns(dataset, "image", on_error="replace")


def test_options_that_add_headers():
    # The key is 32 zero bytes.
    options = {
        "request_payer": True,
        "server_side_encryption": "sse-c",
        "sse_customer_key_base64": "A" * 43 + "=",
    }
    with Web(odd_bucket(["t/a/1.jpg"])) as bucket:
        columns(fb.image_folder("s3://data/t", **through(bucket, **options)), "image")
    headers = bucket.requests[-1].headers
    assert headers["x-amz-request-payer"] == "requester"
    assert headers["x-amz-server-side-encryption-customer-key-md5"] == "cLyPS3KoaSFGi/joRB3OUQ=="
