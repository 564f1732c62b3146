"""A real S3 server, a proxy that delays and fails, and a web server that answers as told. All stay on
loopback."""

import contextlib
import http.server
import json
import os
import shutil
import socket
import socketserver
import subprocess
import threading
import time
import urllib.error
import urllib.request

import pytest

HOST = "127.0.0.1"
KEYS = {"access_key_id": "test-identity", "secret_access_key": "test-very-secret"}
PORTS = ["master.port", "volume.port", "filer.port", "s3.port"]
PORTS += [f"{name}.grpc" for name in PORTS]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


class Seaweed:
    def __init__(self, folder):
        with contextlib.ExitStack() as stack:
            self.ports = {
                name: stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for name in PORTS
            }
        credentials = [{"accessKey": KEYS["access_key_id"], "secretKey": KEYS["secret_access_key"]}]
        identity = {"name": "test", "credentials": credentials, "actions": ["Read", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = {
            **self.ports,
            "dir": folder,
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "master.raftHashicorp": "true",
            "volume.max": 100,
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
        }
        command = [shutil.which("weed"), "server", *(f"-{name}={value}" for name, value in options.items())]
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def url(self, service):
        return f"http://{HOST}:{self.ports[f'{service}.port']}"

    def wait(self):
        for _ in range(600):
            with contextlib.suppress(OSError):
                self.put("ready", b"1" * 5000)
                socket.create_connection((HOST, self.ports["s3.port"])).close()
                return
            time.sleep(0.1)
        raise TimeoutError("the S3 server did not start")

    def put(self, key, content):
        url = f"{self.url('filer')}/buckets/data/{urllib.request.quote(key)}"
        DIRECT.open(
            urllib.request.Request(url, content, {"Content-Type": "application/octet-stream"}, method="PUT")
        ).close()

    def make_folder(self, key):
        DIRECT.open(urllib.request.Request(f"{self.url('filer')}/buckets/data/{key}/", method="POST")).close()

    def stop(self):
        self.process.kill()
        self.process.wait()


class Proxy(socketserver.ThreadingTCPServer):
    """Passes requests on to a port. `fault(number)` gives None, a status, "reset", "cut" or "hang"."""

    daemon_threads, request_queue_size = True, 512

    def __init__(self, port, delay=0.0):
        super().__init__((HOST, 0), Relay)
        self.url = f"http://{HOST}:{self.server_address[1]}"
        self.target, self.delay, self.fault = port, delay, lambda _: None
        self.requests, self.waiting, self.most_waiting, self.lock = [], 0, 0, threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Relay(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def head(self, stream):
        lines = []
        while (line := stream.readline()) not in (b"", b"\r\n"):
            lines.append(line)
        return b"".join(lines) + line

    def body(self, head, stream):
        if b"transfer-encoding: chunked" not in head.lower():
            return stream.read(int(head.lower().partition(b"content-length:")[2].partition(b"\r")[0] or 0))
        parts = []
        while not parts or int(parts[-2], 16):
            parts += [line := stream.readline(), stream.read(int(line, 16) + 2)]
        return b"".join(parts)

    def handle(self):
        proxy = self.server
        with contextlib.suppress(OSError), socket.create_connection((HOST, proxy.target)) as target:
            answers = target.makefile("rb")
            while request := self.head(self.rfile):
                with proxy.lock:
                    proxy.requests.append(request)
                    fault = proxy.fault(len(proxy.requests) - 1)
                    proxy.waiting += 1
                    proxy.most_waiting = max(proxy.most_waiting, proxy.waiting)
                time.sleep(proxy.delay)
                with proxy.lock:
                    proxy.waiting -= 1
                if fault == "hang":
                    self.rfile.read()
                if fault in ("reset", "hang"):
                    return
                if fault and fault.isdigit():
                    # Like S3's own errors, it repeats the request.
                    head = f"HTTP/1.1 {fault} Trouble\r\nContent-Length: {len(request)}\r\n\r\n"
                    self.wfile.write(head.encode() + request)
                    continue
                target.sendall(request)
                body = self.body(head := self.head(answers), answers)
                self.wfile.write(head + (body[: len(body) // 2] if fault == "cut" else body))
                if fault == "cut":
                    return


class Web(http.server.ThreadingHTTPServer):
    """`answer(request)` gives a status, a body and headers. A header that is None is left out."""

    request_queue_size = 256

    def __init__(self, answer):
        super().__init__((HOST, 0), Answering)
        self.url, self.answer, self.requests = f"http://{HOST}:{self.server_port}", answer, []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Answering(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.requests.append(self)
        status, body, headers = self.server.answer(self)
        with contextlib.suppress(OSError):
            self.send_response_only(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    do_PROPFIND = do_HEAD = do_GET


def served(request, content, headers=None):
    """The answer that gives a file, or the range of it that is asked for."""
    if not request.headers["Range"]:
        return 200, content, headers or {}
    first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
    if first >= len(content):
        return 416, b"", {"Content-Range": f"bytes */{len(content)}"}
    extent = f"bytes {first}-{min(last, len(content) - 1)}/{len(content)}"
    return 206, content[first : last + 1], {"Content-Range": extent, **(headers or {})}


@contextlib.contextmanager
def refusing_url():
    """A port that is ours, and where nothing listens."""
    with socket.socket() as bound:
        bound.bind((HOST, 0))
        yield f"http://{HOST}:{bound.getsockname()[1]}"


class Files(Web):
    """Serves a folder with ranges, and counts the bytes. `fault(request)` may answer instead."""

    def __init__(self, folder):
        super().__init__(self.file)
        self.folder, self.sent, self.fault = folder, [], lambda _: None

    def file(self, request):
        path = self.folder / urllib.request.unquote(request.path.lstrip("/"))
        if (answer := self.fault(request)) or not path.is_file():
            return answer or (404, b"", {})
        answer = served(request, path.read_bytes(), {"ETag": f'"{path.stat().st_mtime_ns}"'})
        self.sent.append((path.name, len(answer[1])))
        return answer

    def bytes_sent(self):
        return sum(size for _, size in self.sent)
