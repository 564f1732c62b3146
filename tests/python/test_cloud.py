"""Datasets behind URLs. Every test gives a loopback endpoint and keys, so no credential is looked up."""

import base64
import http.server
import os
import shutil
import threading
import urllib.parse

import pytest
from servers import HOST, KEYS, Proxy, Seaweed
from support import absent, columns, script, tar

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


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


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
    dataset = fb.image_folder("s3://data/images", **through(proxy, timeout=0.5, max_retries=2)).subset([0])
    proxy.fault, before = lambda _: fault, len(proxy.requests)
    loader = fb.Loader(dataset, batch_size=1, prefetch=1, device="cpu")
    with pytest.raises(fb.SampleError, match="503" if fault == "503" else "timed out") as caught:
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


class Web(http.server.BaseHTTPRequestHandler):
    """Serves a folder with ranges and WebDAV listings, to those who know the password and the token."""

    def log_message(self, *_):
        pass

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def target(self):
        path, _, query = self.path.partition("?")
        if (self.headers["Authorization"], query) != (
            f"Basic {base64.b64encode(b'me:pass@word').decode()}",
            "token=top-secret",
        ):
            return self.answer(403, self.path.encode())
        path = self.server.root / urllib.parse.unquote(path[1:])
        return path if path.exists() else self.answer(404, b"")

    def do_GET(self):
        if path := self.target():
            content = path.read_bytes()
            if not self.headers["Range"]:
                return self.answer(200, content)
            first, last = map(int, self.headers["Range"][6:].split("-"))
            self.answer(206, content[first : last + 1], Content_Range=f"bytes {first}-{last}/{len(content)}")

    def do_PROPFIND(self):
        def entry(path):
            href = (
                urllib.parse.quote(f"/{path.relative_to(self.server.root).as_posix()}") + "/" * path.is_dir()
            )
            details = (
                f"<resourcetype>{'<collection/>' * path.is_dir()}</resourcetype>"
                f"<getcontentlength>{path.stat().st_size}</getcontentlength>"
                "<getlastmodified>Fri, 25 Dec 2026 00:00:00 GMT</getlastmodified>"
            )
            found = f"<propstat><prop>{details}</prop><status>HTTP/1.1 200 OK</status></propstat>"
            return f"<response><href>{href}</href>{found}</response>"

        if path := self.target():
            entries = "".join(map(entry, [path, *path.iterdir()]))
            self.answer(207, f'<multistatus xmlns="DAV:">{entries}</multistatus>'.encode())


@pytest.fixture
def web(local):
    class Server(http.server.ThreadingHTTPServer):
        request_queue_size, root = 256, local

    with Server((HOST, 0), Web) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield (
            lambda path, token="top-secret": (
                f"http://me:pass%40word@{HOST}:{server.server_port}/{path}?token={token}"
            )
        )
        server.shutdown()


def test_http_equals_local_files(web, local, tmp_path):
    same(fb.image_folder(web("images")), fb.image_folder(local / "images"), "image", "label")
    same(fb.file_list(web("list.txt")), fb.file_list(local / "list.txt"), "image", "label")
    for pattern in "s-{0..1}.tar", "*.tar":
        same(fb.webdataset(web(f"shards/{pattern}")), fb.webdataset(local / "shards"), "jpg", "cls")
    (tmp_path / "urls.csv").write_text(f"url,label\n{web('images/b/1.jpg')},1\n")
    assert columns(fb.file_list(tmp_path / "urls.csv"), "image") == {"image": [FILES["b/1.jpg"]]}


def test_http_credentials_are_never_shown(web, cache):
    with pytest.raises(fb.DatasetError, match="403") as caught:
        fb.webdataset(web("shards/s-0.tar", "also-secret"))
    paths = columns(fb.image_folder(web("images")), "path")["path"]
    fb.webdataset(web("shards/s-0.tar"))
    shown = f"{caught.value} {paths} {[file.read_bytes() for file in cache.iterdir()]}"
    assert "secret" not in shown and "pass" not in shown and paths[0].endswith("/images/a é+%/0.jpg")


def test_a_relative_entry_may_have_its_own_query(web, local):
    name = next(iter(FILES))
    (local / "signed.txt").write_text(f"images/{name}?token=top-secret\nimages/{name}?token=wrong-secret\n")
    dataset = fb.file_list(web("signed.txt"))
    assert columns(dataset.subset([0]), "image") == {"image": [FILES[name]]}
    with pytest.raises(fb.SampleError, match="403") as caught:
        columns(dataset, "image")
    assert "wrong-secret" not in str(caught.value)


def test_a_signed_query_still_chooses_the_shard():
    class Choosing(Web):
        def do_GET(self):
            content = tar([(f"{self.path.partition('id=')[2][0]}.cls", b"1")])
            first, last = map(int, self.headers["Range"][6:].split("-"))
            self.answer(206, content[first : last + 1], Content_Range=f"bytes {first}-{last}/{len(content)}")

    with http.server.ThreadingHTTPServer((HOST, 0), Choosing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            for name in "ab":
                url = f"http://{HOST}:{server.server_port}/get?id={name}&signature={name}"
                assert columns(fb.webdataset(url), "key") == {"key": [name]}
        finally:
            server.shutdown()


def test_a_folder_of_shards_needs_no_last_slash(proxy):
    assert len(fb.webdataset("s3://data/shards", **through(proxy))) == 30


@pytest.mark.parametrize("wrong", [{"endpoint": f"{HOST}:9"}, {"access_key_id": "a\n"}, {"token": "a\n"}])
def test_malformed_settings_are_named(proxy, wrong):
    with pytest.raises(fb.DatasetError, match=next(iter(wrong))):
        fb.image_folder("s3://data/images", **through(proxy, **wrong))
