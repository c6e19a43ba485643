"""A real engine: Beam's job server, Flink's daemons or Spark, and a pool of Python workers on each machine."""

import contextlib
import os
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import psutil

from beam_pipeline.runners.packaging import build_wheel
from tests.engine.alone import HERE, JARS
from tests.engine.hosts import LAUNCHER, assert_alone

PARALLELISM = 2
_OPENED = ("java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util", "java.util.concurrent", "sun.nio.ch")
_START_SECONDS = 180


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Cluster(contextlib.ExitStack):
    """Within it, `flags` send a run to the engine. Each process has a log in `folder`.

    Each of the `hosts` gets a task manager and its workers. Without any, all is on loopback.
    A worker starts with the `libraries` imported.
    """

    def __init__(self, engine, folder, hosts=(), libraries=("tensorflow_transform.beam", "tensorflow_text")):
        super().__init__()
        self._libraries = libraries
        self.engine, self.folder, self.processes, self._hosts = engine, Path(folder), {}, hosts or [None]
        self._slots = PARALLELISM // len(self._hosts)

    def __enter__(self):
        assert_alone()
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.folder.mkdir(parents=True, exist_ok=True)
            jobs, pool, wheel = free_port(), free_port(), build_wheel(str(self.folder))
            for host in self._hosts:
                self._start_pool(pool, wheel, host)
            server = ["--job-host", "127.0.0.1", "--job-port", jobs, "--artifact-port", 0, "--expansion-port", -1]
            server += ["--artifacts-dir", self.folder / "artifacts"]
            engine_flags = self._start_flink(server) if self.engine == "flink" else self._start_spark(server)
            self._wait_for("job-server", jobs)
            for host in self._hosts:
                self._wait_for("pool", pool, host)
            on_failure.pop_all()
        self.flags = ["--job_endpoint", f"127.0.0.1:{jobs}", "--sdk_worker_parallelism", self._slots, *engine_flags]
        self.flags += ["--environment_type", "EXTERNAL", "--environment_config", f"127.0.0.1:{pool}"]
        return self

    def _start_pool(self, port, wheel, host):
        """Workers have the wheel, and this environment's libraries without its .pth files, which name the checkout."""
        home = (host or self).folder / "worker"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
        install = ["install", "--quiet", "--no-deps", "--no-index", wheel]
        subprocess.run([sys.executable, "-m", "pip", "--python", home / "bin/python", *install], check=True)
        (next(home.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
        path = f"{home}/bin{os.pathsep}{os.environ['PATH']}"
        words = ["python", "-c", (HERE / "pool.py").read_text(), port, *self._libraries]
        self._start("pool", words, host, PATH=path, PYTHONPATH="")

    def _start_flink(self, server):
        rest, manager = free_port(), LAUNCHER if any(self._hosts) else "127.0.0.1"
        settings = {"jobmanager.rpc.port": free_port(), "rest.port": rest}
        settings |= {"jobmanager.rpc.address": manager, "rest.address": "127.0.0.1", "rest.bind-address": "127.0.0.1"}
        # That is how long a lost host goes unnoticed. On two busy cores, one that is there may be slow to answer.
        settings |= {"heartbeat.interval": 1000, "heartbeat.timeout": 25_000 if any(self._hosts) else 300_000}
        settings |= {"taskmanager.numberOfTaskSlots": self._slots, "taskmanager.cpu.cores": self._slots}
        # docs/flink.md asks for these two.
        settings |= {"classloader.resolve-order": "parent-first", "taskmanager.network.sort-shuffle.min-buffers": 64}
        # Flink's start scripts would work these out from one total.
        sizes = {"task.heap.size": 1024, "task.off-heap.size": 256, "managed.size": 512, "jvm-metaspace.size": 512}
        sizes |= dict.fromkeys(["framework.heap.size", "framework.off-heap.size", "network.min", "network.max"], 256)
        sizes |= dict.fromkeys(["jvm-overhead.min", "jvm-overhead.max"], 256)
        settings |= {f"taskmanager.memory.{name}": f"{size}m" for name, size in sizes.items()}
        manager_class = "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint"
        self._java("job-manager", manager_class, _configured(self.folder, settings))
        for host in self._hosts:
            addresses = dict.fromkeys(["taskmanager.host", "taskmanager.bind-host"], host.address if host else manager)
            given = _configured((host or self).folder / "task-manager", settings | addresses)
            self._java("task-manager", "org.apache.flink.runtime.taskexecutor.TaskManagerRunner", given, host)
        server += ["--flink-master", f"127.0.0.1:{rest}"]
        self._java("job-server", "org.apache.beam.runners.flink.FlinkJobServerDriver", server)
        self._wait_for("job-manager", rest)
        return ["--runner", "FlinkRunner", "--parallelism", PARALLELISM]

    def _start_spark(self, server):
        server += ["--spark-master-url", f"local[{PARALLELISM},4]"]  # Each task gets four attempts, as on a cluster.
        self._java("job-server", "org.apache.beam.runners.spark.SparkJobServerDriver", server)
        return ["--runner", "SparkRunner"]

    def _java(self, name, main, arguments, host=None):
        options = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED]
        options += ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        options += [f"-Djava.io.tmpdir={(host or self).folder}", "-Dspark.ui.enabled=false"]
        words = ["java", *options, "-cp", f"{JARS / self.engine}/*", main, *arguments]
        self._start(name, words, host, SPARK_LOCAL_IP="127.0.0.1")

    def _start(self, name, words, host, **more):
        folder = (host or self).folder
        with open(folder / f"{name}.log", "w") as log:
            environment = os.environ | {"NO_GCE_CHECK": "true", "TMPDIR": str(folder), **more}
            process = self.processes[name, host] = subprocess.Popen(
                _on(host, words), stdout=log, stderr=log, env=environment, cwd=folder
            )
        self.callback(_stop, process)

    def _wait_for(self, name, port, host=None):
        deadline, probe = time.monotonic() + _START_SECONDS, _on(host, ["ss", "-Hltn", f"sport = :{port}"])
        while self.processes[name, host].poll() is None and time.monotonic() < deadline:
            if subprocess.run(probe, capture_output=True, check=True).stdout:
                return
            time.sleep(0.2)
        raise RuntimeError(f"The {name} did not start:\n{((host or self).folder / f'{name}.log').read_text()[-3000:]}")

    def workers(self, host=None):
        pool = psutil.Process(self.processes["pool", host].pid)
        return [worker for child in pool.children() for worker in child.children() if worker.status() != "zombie"]

    def lose(self, host):
        """As when its power fails."""
        host.unplug()
        for name in ("pool", "task-manager"):
            _stop(self.processes[name, host])


def _on(host, words):
    return [str(word) for word in (*(host.enter if host else ()), *words)]


def _configured(folder, settings):
    folder.mkdir(exist_ok=True)
    (folder / "config.yaml").write_text("".join(f"{name}: {value}\n" for name, value in settings.items()))
    return ["--configDir", folder]


def _stop(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for child in psutil.Process(process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
    process.kill()
    process.wait()
