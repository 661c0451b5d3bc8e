"""A registry on loopback that serves npm packages, wheels and plain files, and fails on request.

with Registry() as registry:
    registry.add_npm("tool", "1.0.0", {"cli": "#!/bin/sh\\necho hi\\n"}, bin="cli")
    registry.fail("cut", 500)          # the next two requests
    run(env=os.environ | registry.env)
"""

import base64
import gzip
import hashlib
import http.server
import io
import json
import tarfile
import threading
import zipfile
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


class Seen(NamedTuple):
    path: str
    target: str  # a whole URL when the registry was used as a proxy
    headers: dict


def entry(name, kind=tarfile.REGTYPE, *, to="", mode=0o644):
    member = tarfile.TarInfo(name)
    member.type, member.linkname, member.mode = kind, to, mode
    return member


def tarball(files):
    """A .tar.gz of {name or entry(): content}. Content that starts with `#!` is executable."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            data = _as_bytes(content)
            mode = 0o755 if data.startswith(b"#!") else 0o644
            member = entry(name, mode=mode) if isinstance(name, str) else name
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return gzip.compress(packed.getvalue(), mtime=0)


def zipped(files):
    """A .zip of {name or ZipInfo: content}."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as bundle:
        for name, content in files.items():
            bundle.writestr(name, content)
    return packed.getvalue()


def sha256(content):
    return hashlib.sha256(_as_bytes(content)).hexdigest()


def integrity(content):
    return "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()


class Registry(http.server.ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.env = {
            "npm_config_registry": f"{self.url}/npm/",
            "UV_DEFAULT_INDEX": f"{self.url}/simple/",
        }
        self.files = {}  # by path; a test may replace one behind its digest
        self.headers = {}  # added to every answer
        self.seen = []
        self.faults = []
        self.stalled = threading.Event()
        self.released = threading.Event()  # set it to let stalled answers finish

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.released.set()
        self.shutdown()
        self.server_close()

    def fail(self, *faults):
        """One for each coming request: a status, (status, headers), "silent" (no headers),
        "stall" or "cut" (both halfway through the body), or None for a good answer."""
        self.faults.extend(faults)

    @property
    def paths(self):
        return [request.path for request in self.seen]

    def add_file(self, path, content):
        """Serve `content` at `path`, and return its URL."""
        self.files[path] = _as_bytes(content)
        return self.url + path

    def add_npm(self, name, version, files, *, listed_at=None, **manifest):
        """Publish a package, and return its tarball's path. `listed_at` is the registry that the
        listing names for it, if not this one."""
        manifest |= {"name": name, "version": version}
        files = {"package.json": json.dumps(manifest)} | files
        content = tarball({f"package/{file}": text for file, text in files.items()})
        file = f"{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        self.add_file(f"/npm/{file}", content)
        address = (listed_at or self.env["npm_config_registry"]) + file
        listing = json.loads(self.files.get(f"/npm/{name}", '{"versions": {}}'))
        dist = {"tarball": address, "integrity": integrity(content)}
        listing["versions"][version] = manifest | {"dist": dist}
        listing |= {"name": name, "dist-tags": {"latest": version}}
        self.add_file(f"/npm/{name}", json.dumps(listing))
        return f"/npm/{file}"

    def add_wheel(self, name, version, source, *, command=None):
        """Publish one module whose `main` is a command, and return the wheel's path."""
        module = name.replace("-", "_")
        info = f"{module}-{version}.dist-info"
        files = {
            f"{module}.py": source,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{command or name} = {module}:main\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
        wheel, content = f"{module}-{version}-py3-none-any.whl", zipped(files)
        self.add_file(f"/wheels/{wheel}", content)
        link = f'<a href="/wheels/{wheel}#sha256={sha256(content)}">{wheel}</a>\n'.encode()
        self.add_file(f"/simple/{name}/", self.files.get(f"/simple/{name}/", b"") + link)
        return f"/wheels/{wheel}"

    def handle_error(self, request, client_address):
        """Clients that leave midway are the point of many tests."""


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server
        path = unquote(urlsplit(self.path).path)
        registry.seen.append(Seen(path, self.path, dict(self.headers)))
        fault = registry.faults.pop(0) if registry.faults else None
        body = registry.files.get(path, b"")
        status, headers = (200 if path in registry.files else 404), {}
        if isinstance(fault, int | tuple):
            body, (status, headers) = b"", fault if isinstance(fault, tuple) else (fault, {})
        if fault == "silent":
            self._stall()
        kind = "text/html" if path.startswith("/simple/") else "application/octet-stream"
        headers = {"Content-Length": len(body), "Content-Type": kind} | registry.headers | headers
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        self.wfile.write(body[: len(body) // 2])
        if fault == "stall":
            self._stall()
        if fault != "cut":
            self.wfile.write(body[len(body) // 2 :])

    do_HEAD = do_GET

    def _stall(self):
        self.server.stalled.set()
        self.server.released.wait()

    def log_message(self, *arguments):
        pass


def _as_bytes(content):
    return content.encode() if isinstance(content, str) else content
