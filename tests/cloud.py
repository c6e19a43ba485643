"""Stand-ins on loopback: Cloud Storage behind a proxy that can fail, Dataflow's API, and a mirror of the hub."""

import contextlib
import gzip
import hashlib
import http.client
import http.server
import json
import socket
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

from gcp_storage_emulator.server import create_server

from beam_pipeline.files import storage
from tests.helpers import clean_environment
from tpuprep import gcs

BUCKET = "gs://bucket"


class _Handler(http.server.BaseHTTPRequestHandler):
    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.server.arrived(self.client_address[0], self.path, body)
        status, headers, content = self.server.answer(self.command, self.path, self.headers, body)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_HEAD = do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

    def log_message(self, *_):
        pass


class _Server(http.server.ThreadingHTTPServer):
    """`arrived(address, path, body)` hears of each request before it is answered."""

    request_queue_size = 128
    arrived = staticmethod(lambda address, path, body: None)

    def __init__(self, host="localhost"):
        super().__init__((host, 0), _Handler)
        self.address = f"http://{host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def _json(status, value):
    return status, {"Content-Type": "application/json"}, json.dumps(value).encode()


class Storage(_Server):
    """`failure(method, path)` gives a status to answer with instead of the emulator, or None.

    `requests` has each one's method, path and bytes either way. The emulator cannot move an object, so this does.
    """

    def __init__(self, port, host):
        super().__init__(host)
        self.failure, self.failed, self.most_at_once = lambda method, path: None, [], 0
        self.requests, self.can_move, self.transcoded = [], True, False
        self._port, self._lock, self._waiting = port, threading.Lock(), []

    def answer(self, method, path, headers, body):
        self._waiting.append(path)
        self.most_at_once = max(self.most_at_once, len(self._waiting))
        with self._lock:
            self._waiting.pop()
            if status := self.failure(method, path):
                self.failed.append(status)
                return _json(status, {"error": {"code": status, "message": "injected"}})
            reply = self._move(path) if "/moveTo/o/" in path else self._emulated(method, path, headers, body)
            if "alt=media" in path and reply[0] < 300 and self.transcoded and self._is_transcoded(path):
                reply[1]["Content-Encoding"] = "gzip"
            self.requests.append((method, path, len(body) + len(reply[2])))
            return reply

    def _is_transcoded(self, path):
        described = self._emulated("GET", path.removeprefix("/download").partition("?")[0], {}, b"")
        return json.loads(described[2]).get("contentEncoding") == "gzip"

    def upload_transcoded(self, path, content):
        """As `gcloud storage cp --gzip-local-all` does."""
        self.transcoded, blob = True, gcs._blob(path)
        blob.content_encoding = "gzip"
        blob.upload_from_string(gzip.compress(content))

    def _move(self, path):
        if not self.can_move:
            return _json(400, {"error": {"code": 400, "message": "This bucket cannot move objects."}})
        source, _, target = path.partition("?")[0].partition("/moveTo/o/")
        reply = self._emulated("POST", f"{source}/copyTo/b/bucket/o/{target}", {}, b"")
        if reply[0] == 200:
            self._emulated("DELETE", source, {}, b"")
        return reply

    def _emulated(self, method, path, headers, body):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request(method, path, body, dict(headers))
            reply = connection.getresponse()
            passed = {name: value for name, value in reply.getheaders() if name.lower() != "content-length"}
            return reply.status, passed, reply.read()


@contextlib.contextmanager
def storage_emulator(monkeypatch, host="localhost"):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    emulator = create_server("127.0.0.1", port, in_memory=True, default_bucket="bucket")
    emulator.start()
    try:
        with Storage(port, host) as proxy:
            monkeypatch.setenv("STORAGE_EMULATOR_HOST", proxy.address)
            monkeypatch.setattr(gcs, "_cannot_move", set())
            gcs._client.cache_clear()
            yield proxy
    finally:
        emulator.stop()
        gcs._client.cache_clear()


class HubMirror(_Server):
    """Serves a folder's files as those of any model, and answers no other question."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def answer(self, method, path, headers, body):
        if "/resolve/" not in path:
            return _json(403, {"error": "not served"})
        file, commit = self._folder / path.rpartition("/")[2], {"X-Repo-Commit": "a" * 40}
        if not file.exists():  # The hub itself would say which kind of thing is missing.
            return 404, {}, b""
        return 200, commit | {"ETag": hashlib.sha1(file.read_bytes()).hexdigest()}, file.read_bytes()


class Dataflow(_Server):
    """Runs each job's staged pipeline on its staged package, in processes that cannot import the checkout."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.jobs, self.refusing, self.holding = folder, [], False, None
        self.statuses = []  # What the next questions about a job get, in place of an answer.

    def answer(self, method, path, headers, body):
        if method == "POST":
            if self.refusing:
                return _json(403, {"error": {"code": 403, "message": "Dataflow API has not been used in project"}})
            self.jobs.append({"request": json.loads(body), "state": "JOB_STATE_RUNNING", "errors": [], "counters": {}})
            if not self.jobs[-1]["request"]["name"].endswith(self.holding or "\0"):
                threading.Thread(target=self.run, args=(self.jobs[-1],), daemon=True).start()
            return _json(200, {"id": f"job-{len(self.jobs)}", "currentState": "JOB_STATE_PENDING"})
        name, _, asked = path.partition("?")[0].partition("/jobs/")[2].partition("/")
        job = self.jobs[int(name.removeprefix("job-")) - 1]
        if asked != "metrics" and self.statuses:
            return _json(status := self.statuses.pop(0), {"error": {"code": status, "message": "injected"}})
        if asked == "messages":
            return _json(200, {"jobMessages": [{"messageText": text} for text in job["errors"]]})
        if asked == "metrics":
            contexts = [{"namespace": "tpuprep", "tentative": "true"}, {"namespace": "tpuprep"}]
            metrics = [
                {"name": {"name": n, "context": c}, "scalar": v} for n, v in job["counters"].items() for c in contexts
            ]
            return _json(200, {"metrics": metrics})
        return _json(200, {"id": name, "currentState": job["state"]})

    def run(self, job):
        try:
            folder = self.folder / job["request"]["name"]
            folder.mkdir(parents=True)
            environment = job["request"]["environment"]
            storage.copy(environment["sdkPipelineOptions"]["options"]["pipelineUrl"], f"{folder}/pipeline.pb")
            wheels = [
                package for package in environment["workerPools"][0]["packages"] if package["name"].endswith(".whl")
            ]
            for wheel in wheels:
                storage.copy(wheel["location"].replace("storage.googleapis.com/", "gs://"), f"{folder}/{wheel['name']}")
            install = ["-m", "pip", "install", "--no-deps", "--no-index", "--target", "site"]
            install += [wheel["name"] for wheel in wheels]
            subprocess.run([sys.executable, *install], cwd=folder, check=True, capture_output=True)
            # -S leaves out the .pth file of the editable install.
            env = clean_environment(PYTHONPATH=f"{folder}/site:{sysconfig.get_path('purelib')}")
            worker = (Path(__file__).parent / "cloud_worker.py").read_text()
            done = subprocess.run(
                [sys.executable, "-S", "-c", worker], cwd=folder, env=env, capture_output=True, text=True
            )
            if done.returncode:
                raise RuntimeError(done.stderr[-6000:])
            job["counters"], job["state"] = json.loads((folder / "counters.json").read_text()), "JOB_STATE_DONE"
        except Exception as error:
            job["errors"], job["state"] = [str(error)], "JOB_STATE_FAILED"
