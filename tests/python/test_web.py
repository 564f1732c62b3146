"""Datasets on web servers, all of them on loopback."""

import base64
import email.utils
import gzip
import itertools
import json
import os
import time
import urllib.parse

import pytest
from servers import HOST, Web, no_settings, refusing_url, served  # noqa: F401
from support import columns, needs_unix, script, tar

import forebay as fb

NAMES = ["a é+%/0.jpg", "b/1.jpg", "b/b/2.jpg", "b/b/b/3.jpg", "train/4.jpg"]
SHARD = tar([("a.cls", b"1"), ("b.cls", b"2")])


@pytest.fixture
def local(tmp_path):
    contents = {f"train/{name}": name.encode() for name in NAMES}
    contents["list.txt"] = "".join(f"train/{name} {len(name)}\n" for name in NAMES).encode()
    contents |= {"shards/s-0.tar": SHARD, "shards/s-1.tar": tar([("c.cls", b"3")], "w:gz")}
    for name, content in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "train/an empty class").mkdir()
    return tmp_path


def folder_server(root, prefix=""):
    """Serves a folder with ranges and WebDAV. Its listings put `prefix` before each path."""

    def resource(path):
        href = prefix + urllib.parse.quote(f"/{path.relative_to(root).as_posix()}") + "/" * path.is_dir()
        details = (
            f"<D:resourcetype>{'<D:collection/>' * path.is_dir()}</D:resourcetype>"
            f"<D:getcontentlength>{path.stat().st_size}</D:getcontentlength>"
            "<D:getlastmodified>Fri, 25 Dec 2026 00:00:00 GMT</D:getlastmodified>"
        )
        found = f"<D:propstat><D:prop>{details}</D:prop><D:status>HTTP/1.1 200 OK</D:status></D:propstat>"
        return f"<D:response><D:href>{href}</D:href>{found}</D:response>"

    def answer(request):
        path = root / urllib.parse.unquote(request.path.partition("?")[0][1:])
        if not path.exists():
            return 404, b"", {}
        if request.command == "GET":
            return served(request, path.read_bytes())
        resources = "".join(map(resource, [path, *path.iterdir()]))
        return 207, f'<D:multistatus xmlns:D="DAV:">{resources}</D:multistatus>'.encode(), {}

    return answer


@pytest.fixture
def guarded(local):
    """Gives the URL of a path on a server that wants a password and a token."""

    def answer(request):
        password = f"Basic {base64.b64encode(b'me:pass@word').decode()}"
        if (request.headers["Authorization"], request.path.partition("?")[2]) != (
            password,
            "token=top-secret",
        ):
            return 403, request.path.encode(), {}
        return folder_server(local)(request)

    with Web(answer) as web:
        yield (
            lambda path, token="top-secret": (
                f"http://me:pass%40word@{HOST}:{web.server_port}/{path}?token={token}"
            )
        )


def same(remote, local, *names):
    assert columns(remote, *names) == columns(local, *names) and remote.classes == local.classes


def test_http_equals_local_files(guarded, local):
    same(fb.image_folder(guarded("train")), fb.image_folder(local / "train"), "image", "label")
    same(fb.file_list(guarded("list.txt")), fb.file_list(local / "list.txt"), "image", "label")
    for pattern in "s-{0..1}.tar", "*.tar":
        same(fb.webdataset(guarded(f"shards/{pattern}")), fb.webdataset(local / "shards"), "key", "cls")
    (local / "urls.csv").write_text(f"url,label\n{guarded('train/b/1.jpg')},1\n")
    assert columns(fb.file_list(local / "urls.csv"), "image") == {"image": [b"b/1.jpg"]}


@pytest.mark.parametrize("prefix", ["/behind/a/proxy", f"http://{HOST}"])
def test_webdav_listings_with_other_paths(local, prefix):
    with Web(folder_server(local, prefix)) as web:
        same(fb.image_folder(f"{web.url}/train"), fb.image_folder(local / "train"), "image", "label")


@needs_unix
def test_a_loop_on_a_webdav_server_is_refused(local):
    (local / "train/b/again").symlink_to(local / "train/b")
    with Web(folder_server(local)) as web, pytest.raises(fb.DatasetError, match="forms a loop"):
        fb.image_folder(f"{web.url}/train")


def test_http_credentials_are_never_shown(guarded, cache):
    with pytest.raises(fb.DatasetError, match="403") as caught:
        fb.webdataset(guarded("shards/s-0.tar", "also-secret"))
    paths = columns(fb.image_folder(guarded("train")), "path")["path"]
    fb.webdataset(guarded("shards/s-0.tar"))
    shown = f"{caught.value} {paths} {[file.read_bytes() for file in cache.iterdir()]}"
    assert "secret" not in shown and "pass" not in shown and paths[0].endswith("/train/a é+%/0.jpg")


def test_a_relative_entry_may_have_its_own_query(guarded, local):
    (local / "signed.txt").write_text("train/b/1.jpg?token=top-secret\ntrain/b/1.jpg?token=wrong-secret\n")
    dataset = fb.file_list(guarded("signed.txt"))
    assert columns(dataset.subset([0]), "image") == {"image": [b"b/1.jpg"]}
    with pytest.raises(fb.SampleError, match="403") as caught:
        columns(dataset, "image")
    assert "wrong-secret" not in str(caught.value)


def test_a_signed_query_still_chooses_the_shard():
    def answer(request):
        return served(request, tar([(f"{request.path.partition('id=')[2][0]}.cls", b"1")]), {"ETag": '"1"'})

    with Web(answer) as web:
        for name in "ab":
            assert columns(fb.webdataset(f"{web.url}/get?id={name}&signature={name}"), "key") == {
                "key": [name]
            }


def test_a_renewed_azure_signature_keeps_the_index(cache):
    with Web(lambda request: served(request, SHARD, {"ETag": '"1"'})) as web:
        for day in 1, 2:
            fb.webdataset(f"{web.url}/a.tar?sp=r&st=2026-01-0{day}&se=2026-02-0{day}&sv=2024&sr=b&sig={day}")
    assert len(list(cache.glob("*.index"))) == 1


@pytest.mark.parametrize(
    "headers",
    [
        lambda _: {"Content-Disposition": 'attachment; filename="café.tar"'},
        lambda _: {"Last-Modified": "2026-01-01 10:00"},
        lambda count: {"ETag": f'W/"{count}"'},
    ],
    ids=["accents", "an odd time", "weak tags"],
)
def test_odd_headers_do_no_harm(headers, cache):
    counter = itertools.count()
    with Web(lambda request: served(request, SHARD, headers(next(counter)))) as web:
        for _ in range(2):
            assert columns(fb.webdataset(f"{web.url}/a.tar"), "cls") == {"cls": [1, 2]}
        assert columns(fb.file_list(links(cache, f"{web.url}/a.jpg")), "image") == {"image": [SHARD]}
    assert len(list(cache.glob("*.index"))) == 1


def links(folder, *urls):
    (folder / "links.txt").write_text("".join(f"{url}\n" for url in urls))
    return folder / "links.txt"


def test_a_shard_that_is_served_without_a_validator():
    with Web(lambda request: served(request, content)) as web:
        content = SHARD
        opened = fb.webdataset(f"{web.url}/a.tar")
        content = tar([("b.cls", b"2"), ("a.cls", b"1")])
        assert columns(fb.webdataset(f"{web.url}/a.tar")) == {"cls": [2, 1], "key": ["b", "a"]}
        with pytest.raises(fb.SampleError, match="has changed"):
            columns(opened)


def test_what_a_server_lacks_is_named(tmp_path):
    with Web(lambda _: (200, SHARD, {})) as web:
        with pytest.raises(fb.DatasetError, match="does not serve ranges"):
            fb.webdataset(f"{web.url}/a.tar")
        with pytest.raises(fb.DatasetError, match="WebDAV"):
            fb.image_folder(f"{web.url}/train")
        web.answer = lambda _: (200, b"a.jpg", {"Content-Length": None})
        with pytest.raises(fb.DatasetError, match="states no length"):
            fb.file_list(f"{web.url}/list.txt")
        web.answer = lambda request: served(request, b"")
        with pytest.raises(fb.DatasetError, match="the file is empty"):
            fb.webdataset(f"{web.url}/a.tar")


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(as_date):
    def answer(_):
        times.append(time.monotonic())
        if times[-1] >= times[0] + 1:
            return 200, b"a.jpg\n", {}
        date, later = (email.utils.formatdate(seconds, usegmt=True) for seconds in (0, 1))
        return 429, b"", {"Date": date, "Retry-After": later if as_date else 1}

    times = []
    with Web(answer) as web:
        assert len(fb.file_list(f"{web.url}/list.txt")) == 1 and len(web.requests) == 2
        web.answer = lambda _: (503, b"", {"Retry-After": 3600})
        with pytest.raises(fb.StorageError, match="asks to wait 3600 s"):
            fb.file_list(f"{web.url}/list.txt")


def test_a_dead_link_is_a_bad_sample_once_any_file_was_read(tmp_path):
    options = {"storage_options": {"max_retries": 0}}
    with Web(lambda _: (200, b"1", {})) as web, refusing_url() as gone:
        with pytest.raises(fb.StorageError):
            columns(fb.file_list(links(tmp_path, f"{gone}/a.jpg", f"{gone}/b.jpg"), **options), "image")
        dataset = fb.file_list(links(tmp_path, f"{gone}/a.jpg", f"{web.url}/b.jpg"), **options)
        assert columns(dataset, "image", "valid", on_error="replace", max_error_rate=1)["valid"] == [
            False,
            True,
        ]


def test_headers_are_sent_but_do_not_follow_a_redirect_elsewhere(local):
    def answer(request):
        if request.headers["Authorization"] != "Bearer top-secret":
            return 401, b"", {}
        if request.path.startswith("/moved/"):
            return 302, b"", {"Location": request.path.removeprefix("/moved")}
        return 307, b"", {"Location": store.url + request.path.partition("?")[0]}

    headers = {"Authorization": "Bearer top-secret", "X-Api-Key": "also-secret"}
    with Web(folder_server(local)) as store, Web(answer) as gate:
        for opened, path, field in [
            (fb.image_folder, "train", "image"),
            (fb.file_list, "list.txt", "image"),
            (fb.webdataset, "shards/s-0.tar", "cls"),
        ]:
            same(opened(f"{gate.url}/moved/{path}?sig=secret", headers=headers), opened(local / path), field)
        assert not any("secret" in f"{request.path} {request.headers}" for request in store.requests)
        for given, advice in [
            (None, "can be sent with headers="),
            ({"Authorization": "old-secret"}, "renew"),
        ]:
            with pytest.raises(fb.DatasetError, match=advice):
                fb.webdataset(f"{gate.url}/a.tar", headers=given)
        for wrong in (
            {"Authorization: Bearer secret": ""},
            {"Authorization": "secret\nsecret"},
            {"a": b"secret"},
        ):
            with pytest.raises(fb.Error, match="header's") as caught:
                fb.webdataset(f"{gate.url}/a.tar", headers=wrong)
            assert "secret" not in str(caught.value)


def test_a_signed_url_is_not_sent_on_as_the_referer():
    with (
        Web(lambda request: served(request, SHARD)) as store,
        Web(lambda _: (302, b"", {"Location": f"{store.url}/a.tar"})) as gate,
    ):
        assert len(fb.webdataset(f"{gate.url}/a.tar?signature=secret")) == 2
    assert not any("secret" in str(request.headers) for request in store.requests)


@pytest.mark.parametrize(
    "text",
    [
        "pipe:curl -H 'Authorization: Bearer SECRET' host/{0..3}.tar",
        "https//host/a.tar?token=SECRET",
        "https:host/a.tar?token=SECRET",
        "host/a.tar?token=SECRET",
        '"https://me:SECRET@host/a.tar"',
        "git+https://me:SECRET@host/a.tar",
        "https://me:SECRET/more@host/a.tar",
    ],
)
def test_a_token_in_what_is_no_url_is_not_shown(text, tmp_path):
    with refusing_url() as url:
        text = text.replace("host", url.removeprefix("http://"))
        for opened in fb.webdataset, fb.image_folder, fb.file_list:
            with pytest.raises(fb.Error, match="pipe: cannot be read" if "pipe:" in text else None) as caught:
                opened(text)
            assert "SECRET" not in str(caught.value)
        (tmp_path / "list.jsonl").write_text(json.dumps({"path": text}))
        with pytest.raises(fb.Error) as caught:
            columns(fb.file_list(tmp_path / "list.jsonl"), "image")
        assert "SECRET" not in f"{caught.value} {caught.value.__dict__}"


def test_a_signature_in_an_s3_url_is_not_shown():
    with Web(lambda _: (404, b"", {})) as web, pytest.raises(fb.ArgumentError, match="BUCKET/KEY") as caught:
        options = {"endpoint": web.url, "skip_signature": True}
        fb.file_list("s3://data/list.txt?X-Amz-Signature=SECRET", storage_options=options)
    assert "SECRET" not in str(caught.value)


@needs_unix
def test_control_characters_in_a_path_are_escaped(tmp_path):
    folder = tmp_path / "a\x1b[2J\nb"
    (folder / "class").mkdir(parents=True)
    messages = []
    for wrong in (
        lambda: fb.image_folder(folder / "absent"),
        lambda: fb.image_folder(folder),
        lambda: fb.image_folder(folder / "class"),
        lambda: fb.image_folder(folder, classes=["other"]),
        lambda: (
            os.symlink(folder / "gone", folder / "class/1.jpg") or columns(fb.image_folder(folder), "image")
        ),
    ):
        with pytest.raises(fb.Error) as caught:
            wrong()
        messages.append(str(caught.value))
    assert all(message.isprintable() and r"a\u{1b}[2J\nb" in message for message in messages), messages
    assert caught.value.path == str(folder / "class/1.jpg")


def test_a_file_that_declares_a_terabyte_is_refused():
    # In another process, as trying to allocate for it would abort this one.
    code = """
        import sys, forebay as fb
        for opened in fb.file_list, lambda url: fb.coco(url, url):
            try:
                opened(sys.argv[1])
            except fb.DatasetError as error:
                print(error)
    """
    with Web(lambda _: (200, b"a.jpg\n" * 100_000, {"Content-Length": 2**40})) as web:
        assert script(code, f"{web.url}/list").count(f"it has {2**40} bytes, above the limit of {2**34}") == 2


@pytest.mark.parametrize("status", [400, 403, 404, None])
def test_a_shard_that_is_out_of_reach_is_no_sample_s_fault(status, tmp_path):
    (tmp_path / "b.tar").write_bytes(SHARD)
    with Web(lambda request: served(request, SHARD)) as web:
        dataset = fb.webdataset([f"{web.url}/a.tar", f"{web.url}/b.tar" if status else tmp_path / "b.tar"])
        (tmp_path / "b.tar").unlink()
        web.answer = lambda request: (status, b"", {}) if "b.tar" in request.path else served(request, SHARD)
        with pytest.raises(fb.StorageError, match=r"b\.tar.*whole shard"):
            columns(dataset, "cls", on_error="replace", max_error_rate=1)


def test_a_refusal_of_every_file_is_no_sample_s_fault(tmp_path):
    def answer(request):
        return (200, b"1", {}) if int(request.path[1:-4]) in allowed else (403, b"", {})

    options = {"batch_size": 1, "on_error": "replace", "max_error_rate": 1}
    with Web(answer) as web:
        dataset = fb.file_list(links(tmp_path, *(f"{web.url}/{at}.jpg" for at in range(20))))
        allowed = range(1, 20)
        assert columns(dataset, "image", "valid", **options)["valid"] == [False] + [True] * 19
        # Only the file that was read last shows that the credentials are good.
        allowed, dataset = [19], fb.file_list(tmp_path / "links.txt")
        columns(dataset.subset([19]), "image")
        with pytest.raises(fb.SampleError, match="403"):
            columns(dataset.subset([1]), "image")
        allowed = []
        with pytest.raises(fb.StorageError, match=r"403.*every other file.*renew"):
            columns(dataset, "image", **options)


def test_two_colons_in_a_query_join_only_urls():
    with Web(lambda request: served(request, SHARD)) as web:
        assert len(fb.webdataset(f"{web.url}/a.tar?t=a::SECRET::{web.url}/b.tar?t=b")) == 4
    side_files = {f"/{name}.json?t=a::SECRET" for name in ("sizes", "_info", "a_stats")}
    assert {request.path for request in web.requests} == {"/a.tar?t=a::SECRET", "/b.tar?t=b", *side_files}


@pytest.mark.parametrize(
    ("body", "headers", "cause"),
    [
        (b"<html>Sign in</html>", {}, "HTML"),
        (b'\n<!DOCTYPE html>\n<img src="logo.png">', {}, "HTML"),
        (gzip.compress(b"a.jpg 1\n"), {"Content-Encoding": "gzip"}, "gzip.*Content-Encoding"),
    ],
    ids=["html", "doctype", "gzip"],
)
def test_what_is_served_in_place_of_a_manifest_is_named(body, headers, cause):
    with Web(lambda _: (200, body, headers)) as web, pytest.raises(fb.DatasetError, match=cause):
        fb.file_list(f"{web.url}/list.txt")
