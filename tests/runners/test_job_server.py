"""Following a job on an engine, below the engine itself, which tests/engine has."""

import types

import apache_beam as beam
import pytest

import tpuprep
from beam_pipeline.dataset import progress
from beam_pipeline.runners import job_server
from beam_pipeline.runners.base import Watcher
from beam_pipeline.runners.local.runner import wait_for
from beam_pipeline.stages.base import Broadcast, Task
from tpuprep import TpuprepError

TRACE = "java.io.IOException: gone\n\tat org.apache.flink.Task.run(Task.java:575)\n\t... 12 more"


@pytest.mark.parametrize(("state", "attempts"), [("FAILED", 3), ("CANCELLED", 1)])
def test_only_a_failed_job_is_submitted_again_and_its_error_has_no_frames(state, attempts, tmp_path, monkeypatch):
    submitted = []

    def fail():
        raise RuntimeError(f"Pipeline a failed in state {state}: {TRACE}")

    with job_server.JobServer([], Watcher(), analyses=True, runs_model=False) as runner:
        result = types.SimpleNamespace(wait_until_finish=fail)
        monkeypatch.setattr(runner, "_submit", lambda *given: submitted.append(given) or result)
        with pytest.raises(TpuprepError, match="IOException: gone\nSee the engine's logs"):
            runner.run("write", beam.Impulse(), runner.workspace(str(tmp_path), "run"), last=True)
    assert len(submitted) == attempts


class Shown(Watcher):
    def __init__(self):
        self.counts = []

    def progress(self, counts, total):
        self.counts.append(dict(counts))


def test_counts_are_not_written_for_every_batch_and_none_is_left_when_a_bundle_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_NOTES", 1e9)
    monkeypatch.setattr(progress, "_last_written", [-1e9])
    for count in (5, 7, 100):
        progress.note(str(tmp_path), "read", count)
    assert progress.collect(str(tmp_path)) == {"read": 5}
    Task().finish_bundle()
    assert progress.collect(str(tmp_path)) == {"read": 107}


def test_each_attempt_at_a_job_shows_its_own_counts_up_to_its_end(tmp_path, monkeypatch):
    work = iter([("read", 4000, False), ("written", 300, True), ("written", 3700, False)])

    def run_job():
        stage, count, fails = next(work)
        workspace.report(stage, count)
        progress.flush()
        if fails:
            raise RuntimeError("Pipeline a failed in state FAILED")

    with job_server.JobServer([], shown := Shown(), analyses=True, runs_model=False) as runner:
        workspace = runner.workspace(str(tmp_path), "run")
        monkeypatch.setattr(runner, "_submit", lambda *_: types.SimpleNamespace(wait_until_finish=run_job))
        for name in ("index", "write"):
            runner.run(name, beam.Impulse(), workspace)
    assert [counts for counts in shown.counts if counts] == [{"read": 4000}, {"written": 300}, {"written": 3700}]


def test_workers_with_another_version_stop_the_run(monkeypatch):
    pipeline = beam.Pipeline("FnApiRunner")
    pipeline | Broadcast(1)
    monkeypatch.setattr(tpuprep, "__version__", "0.0.1")
    with pytest.raises(TpuprepError, match="The workers have tpuprep 0.0.1"):
        wait_for(pipeline)
