"""Test hosts: network namespaces on a bridge in this process's own, which `tests.engine.alone` has made."""

import contextlib
import subprocess
from pathlib import Path

import psutil

LAUNCHER = "10.77.0.1"
_BRIDGE, _CABLE = "test-hosts", "to-test-host"
# An empty disk goes over the first folder. The working directory is then put back in its place.
_HIDE = 'mount -t tmpfs hidden "$0" && mkdir -p "$PWD" && mount --no-canonicalize --bind . "$PWD" && echo && exec cat'


def _ip(words, host=None):
    subprocess.run([*(host.enter if host else ()), "ip", *words.split()], check=True)


def assert_alone():
    names = [name for name, interface in psutil.net_if_stats().items() if interface.isup]
    others = [name for name in names if name not in ("lo", _BRIDGE) and not name.startswith(_CABLE)]
    assert not others, "Start this through tests.engine.alone, as `make test-engine` does."


@contextlib.contextmanager
def network():
    """Within it, this process has the address LAUNCHER, and hosts can be made."""
    assert_alone()
    _ip(f"link add name {_BRIDGE} type bridge")
    try:
        _ip(f"address add {LAUNCHER}/24 dev {_BRIDGE}")
        _ip(f"link set dev {_BRIDGE} up")
        yield
    finally:
        _ip(f"link delete dev {_BRIDGE}")


class Host:
    """Of all that is below `hidden`, it sees only its `folder`. A command runs on it after the words `enter`."""

    def __init__(self, number, folder, hidden):
        self.address, self.folder, self._cable = f"10.77.0.{number + 1}", Path(folder), f"{_CABLE}{number}"
        self.folder.mkdir(parents=True)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holder = subprocess.Popen(["unshare", "--net", "--mount", "sh", "-c", _HIDE, hidden], cwd=folder, **pipes)
        assert self._holder.stdout.readline(), "The host's namespaces could not be made."
        self.enter = ["nsenter", f"--target={self._holder.pid}", "--net", "--mount", "--wd"]
        _ip(f"link add name {self._cable} type veth peer name eth0 netns {self._holder.pid}")
        _ip(f"link set dev {self._cable} master {_BRIDGE} up")
        for words in (f"address add {self.address}/24 dev eth0", "link set dev eth0 up", "link set dev lo up"):
            _ip(words, self)

    def mount(self, shared, path):
        """The folder `shared` appears at `path`, but only on this host."""
        subprocess.run([*self.enter, "mount", "--mkdir", "--bind", shared, path], check=True)

    def sees(self, path):
        return subprocess.run([*self.enter, "test", "-e", path]).returncode == 0

    def unplug(self):
        """Nothing that it sends arrives any more, not even word that its connections have closed."""
        _ip(f"link set dev {self._cable} down")

    def close(self):
        self._holder.communicate()
