"""A server that answers as the Hugging Face Hub does. test_hub.py checks it with `huggingface_hub`."""

import hashlib
import json
import re
from urllib.parse import parse_qs, quote, unquote, urlsplit

from servers import Web, served

REPOSITORY = "owner/name"
PAGE = 2


class Hub(Web):
    """Serves one dataset. Large files are redirected to a second server, with a signature that can expire."""

    def __init__(self):
        super().__init__(self.respond)
        self.commits, self.revisions, self.token, self.fault = {}, {}, None, lambda _: None
        self.signature, self.content_server = 0, Web(self.content)

    def __exit__(self, *_):
        self.content_server.__exit__()
        super().__exit__()

    def push(self, files, revision="main"):
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit], self.revisions[revision], self.revisions[commit] = files, commit, commit
        return commit

    def content(self, request):
        url = urlsplit(request.path)
        if url.query != f"Signature=secret{self.signature}":
            return 403, b"", {}
        commit, _, path = unquote(url.path[1:]).partition("/")
        file = self.commits[commit][path]
        return served(request, file, {"ETag": f'"{hashlib.sha256(file).hexdigest()}"'})

    def respond(self, request):
        if answer := self.fault(request):
            return answer
        url = urlsplit(request.path)
        found = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+)/(resolve|tree)/([^/]+)/?(.*)", url.path)
        if not found:
            return 404, b"", {}
        repository, action, revision, path = map(unquote, found.groups())
        if repository != REPOSITORY or (
            self.token and request.headers["Authorization"] != f"Bearer {self.token}"
        ):
            return 401, str(request.headers).encode(), {"X-Error-Code": "RepoNotFound"}
        if revision not in self.revisions:
            return 404, b"", {"X-Error-Code": "RevisionNotFound"}
        commit = self.revisions[revision]
        return self.tree(url, commit, path) if action == "tree" else self.resolve(request, commit, path)

    def resolve(self, request, commit, path):
        headers, file = {"X-Repo-Commit": commit}, self.commits[commit].get(path)
        if file is None:
            return 404, b"", headers | {"X-Error-Code": "EntryNotFound"}
        tag = f'"{hashlib.sha256(file).hexdigest()}"'
        if path.endswith(".json"):
            return served(request, file, headers | {"ETag": tag})
        target = f"{self.content_server.url}/{commit}/{quote(path)}?Signature=secret{self.signature}"
        return 302, b"", headers | {"Location": target, "X-Linked-Etag": tag, "X-Linked-Size": len(file)}

    def tree(self, url, commit, folder):
        files = {
            path: file
            for path, file in self.commits[commit].items()
            if path.startswith(folder and f"{folder}/")
        }
        if not files:
            return 404, b"", {"X-Error-Code": "EntryNotFound"}
        folders = sorted({path.rpartition("/")[0] for path in files} - {folder})
        items = [{"type": "directory", "path": path, "oid": "0"} for path in folders]
        items += [
            {"type": "file", "path": path, "oid": "0", "size": len(file)} for path, file in files.items()
        ]
        first = int(parse_qs(url.query).get("cursor", [0])[0])
        link = f'<{self.url}{url.path}?recursive=true&cursor={first + PAGE}>; rel="next"'
        return (
            200,
            json.dumps(items[first : first + PAGE]).encode(),
            {"Link": link if items[first + PAGE :] else None},
        )
