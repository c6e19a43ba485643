"""A run's progress: one line that is redrawn on a terminal, and a line now and then in a log."""

import datetime
import sys
import time
from collections.abc import Mapping

from rich.console import Console
from rich.live import Live
from rich.text import Text

from beam_pipeline.runners.base import Watcher
from tpuprep.errors import one_line

_STAGES = ("unpacked", "read", "checked", "analysed", "shuffled", "scored", "heard", "transcribed", "copied", "written")
_IN_SECONDS = ("heard", "transcribed")
_OF_MODELS = ("scored", "heard")
_LOG_SECONDS = 5


class Progress(Watcher):
    def __init__(self) -> None:
        self._console = Console(file=sys.stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._live = Live(
            console=self._console, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )
        self._stage, self._line = "", ""
        self._began = self._seen = self._logged = time.monotonic()

    def say(self, text: str) -> None:
        self._console.print(one_line(text))

    def progress(self, counts: Mapping[str, int], total: int | None) -> None:
        now, stage = time.monotonic(), next((stage for stage in reversed(_STAGES) if counts.get(stage)), None)
        if stage != self._stage:
            # A model's first count comes only after a whole task, which began with the silence before it.
            self._stage, self._began = (
                stage or "",
                self._began if stage in _OF_MODELS and not self._stage else self._seen,
            )
        self._seen = now
        if stage is None:
            return
        self._line = progress_line(stage, counts, total, now - self._began)
        if self._console.is_terminal:
            self._live.start()
            self._live.update(Text(self._line), refresh=True)
        elif now - self._logged > _LOG_SECONDS:
            self._log()

    def close(self) -> None:
        self._live.stop() if self._console.is_terminal else self._log()

    def _log(self) -> None:
        if self._line:
            self.say(self._line)
        self._logged, self._line = time.monotonic(), ""


def progress_line(stage: str, counts: Mapping[str, int], total: int | None, seconds: float) -> str:
    """'written 500 of 2,000, 250/s, 0:00:06 left; rejected: 3 corrupt'."""
    done, rate = counts[stage], counts[stage] / max(seconds, 0.01)
    if stage == "checked":
        total = counts.get("read")
    elif stage == "copied":
        total = None
    resumed, rejected = (counts.get(name, 0) if stage == "written" else 0 for name in ("resumed", "rejected"))
    resumed += counts.get(f"resumed {stage}", 0)
    line = f"{stage} {done:,} so far, {rate:,.0f}/s"
    if total:
        left = datetime.timedelta(seconds=round(max(total - done - resumed - rejected, 0) / rate))
        unit = " s" if stage in _IN_SECONDS else ""
        line = f"{stage} {done + resumed:,} of {max(total, done):,}{unit}, {rate:,.0f}/s, {left} left"
    reasons = [
        f"{count:,} {name.removeprefix('rejected ')}" for name, count in counts.items() if name.startswith("rejected ")
    ]
    return f"{line}; rejected: {', '.join(reasons)}" if reasons else line
