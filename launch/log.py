"""The log file that takes what TensorFlow and Beam print, so that the terminal has only our own lines."""

import contextlib
import faulthandler
import logging
import os
import subprocess
import sys
import tempfile

# A process that crashes cannot say where its log is. This waits apart for a line from it, and speaks if none comes.
_WATCHER = r"""
trap '' INT TERM
exec 3<&0
{
    read -r _ <&3 && exit
    [ -s "$1" ] || exec rm -f "$1"
    printf 'tpuprep: the run ended abruptly. Its log, %s, ends:\n' "$1"
    tail -n 15 "$1"
} >&2 &
"""


class Log:
    """From its making on, all that is written to descriptor 2 goes to a temporary file, and `sys.stderr` to the user.

    TensorFlow's C++ writes there before any setting can stop it. The file is kept only if it may explain a failure.
    """

    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="tpuprep-", suffix=".log")
        sys.stderr = open(os.dup(2), "w", buffering=1, errors="backslashreplace")  # noqa: SIM115
        theirs, self._watcher = os.pipe()
        subprocess.run(["sh", "-c", _WATCHER, "sh", self.path], stdin=theirs, stdout=subprocess.DEVNULL, check=False)
        os.close(theirs)
        os.dup2(descriptor, 2)
        faulthandler.enable(descriptor)
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")
        logging.basicConfig(level=logging.WARNING, stream=open(descriptor, "w", buffering=1, errors="backslashreplace"))  # noqa: SIM115
        logging.captureWarnings(True)

    def close(self, keep: bool) -> None:
        with contextlib.suppress(OSError):
            os.write(self._watcher, b"\n")
        with contextlib.suppress(OSError):
            if not keep:
                os.remove(self.path)
