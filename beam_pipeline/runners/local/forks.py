"""Workers in processes that are forked once the libraries are imported, and so need not import them again."""

import ctypes
import multiprocessing
import os
import signal
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from beam_pipeline.runners.local.harness import Bundle, Elements, Harness, SideInputs
from tpuprep.errors import Crash, TpuprepError

_PR_SET_PDEATHSIG = 1


class Fork:
    """A `Harness` in another process. Make it on the main thread, before TensorFlow has run anything.

    With a `server`, which is a context of `multiprocessing`, it is forked from that one's process at any time.
    """

    def __init__(self, server: Any = None) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        context = server or multiprocessing.get_context("fork")
        self._process = context.Process(target=_serve, args=(theirs, None if server else os.getpid()), daemon=True)
        self._process.start()
        theirs.close()

    def run(self, bundle: Bundle, side_inputs: SideInputs) -> Elements:
        try:
            self._pipe.send(bundle)
            while isinstance(answer := self._pipe.recv(), bytes):
                self._pipe.send_bytes(side_inputs(answer))
        except (EOFError, OSError):
            raise self._death() from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _death(self) -> TpuprepError:
        self._process.join()
        status = self._process.exitcode or 0
        cause = f"signal {-status}, {signal.strsignal(-status)}" if status < 0 else f"status {status}"
        return Crash(
            f"A worker process ended with {cause}. If memory ran out, lower --local-workers. "
            "The same command resumes from the finished shards."
        )


def _end_with_launcher() -> None:
    launcher = multiprocessing.parent_process()
    assert launcher is not None
    launcher.join()
    os._exit(1)


def _serve(pipe: Connection, parent: int | None) -> None:
    # An orphan would go on writing after the launcher's lock on the output is gone.
    if parent:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    else:
        threading.Thread(target=_end_with_launcher, daemon=True).start()
    for stop in (signal.SIGINT, signal.SIGTERM):  # These reach the whole group, and the parent answers them.
        signal.signal(stop, signal.SIG_IGN)
    harness = Harness()

    def side_input(key: bytes) -> bytes:
        pipe.send(key)
        return pipe.recv_bytes()

    while parent in (None, os.getppid()):
        bundle = pipe.recv()
        try:
            answer: Elements | Exception = harness.run(bundle, side_input)
        except Exception:  # Not every exception can be pickled.
            answer = RuntimeError(traceback.format_exc())
        pipe.send(answer)
