"""Local workers: how bundles are dealt, and what happens to forked processes."""

import contextlib
import os
import subprocess
import sys
import time

import apache_beam as beam
import psutil
import pytest

from beam_pipeline import machine
from beam_pipeline.runners.base import wait_for
from beam_pipeline.runners.dealer import Dealer
from beam_pipeline.runners.forks import Fork
from beam_pipeline.runners.harness import Harness
from beam_pipeline.stages.steps import spread, step
from tests import helpers, samples
from tests.helpers import assert_same_records, prepare, python
from tpuprep.errors import TpuprepError

forks = pytest.mark.skipif(not machine.CAN_FORK, reason="workers are threads here")


@pytest.fixture(params=[Harness, pytest.param(Fork, marks=forks)])
def workers(request):
    with contextlib.closing(Harness()) as first, contextlib.closing(request.param()) as second:
        yield [first, second]


def run(workers, count, function, *arguments):
    """Calls the function on each number below `count` and their sum, in a bundle for each number."""
    pipeline = beam.Pipeline(Dealer(workers))
    numbers = spread(pipeline | beam.Create([(number, number) for number in range(count)], reshuffle=False), "Spread")
    total = pipeline | "Again" >> beam.Create(range(count)) | beam.CombineGlobally(sum)
    numbers | step("Work", function, beam.pvalue.AsSingleton(total), *arguments)
    wait_for(pipeline)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def wait_for_the_rest(number, total, folder):
    """The first call returns only once every other has, and its worker has every core."""
    if number == 0:
        until(lambda: len(list(folder.iterdir())) == 10 and len(machine.allowed_cores()) == int(folder.name))
    (folder / str(number)).write_text(f"{total} {os.getpid()} {machine.allowed_cores()}")
    yield number


def test_a_slow_bundle_holds_up_no_other_and_then_gets_the_idle_cores(workers, tmp_path):
    cores = machine.allowed_cores()
    (folder := tmp_path / str(len(cores))).mkdir()
    run(workers, 11, wait_for_the_rest, folder)
    slow, *rest = ((folder / str(number)).read_text().split(" ", 2) for number in range(11))
    assert {total for total, _, _ in (slow, *rest)} == {"55"}
    assert {int(pid) for _, pid, _ in (slow, *rest)} == {worker.pid for worker in workers}
    halves = [cores[::2], cores[1::2] or cores] if isinstance(workers[1], Fork) else [cores]
    assert {held for _, _, held in rest} <= set(map(str, halves))
    assert machine.allowed_cores() == cores


def fail_in_reverse(number, _, folder):
    if number == 0:
        until((folder / "1").exists)
    (folder / str(number)).touch()
    raise TpuprepError(f'Number {number} is "bad".')
    yield


def test_the_earliest_error_reaches_the_user_and_no_further_bundle_starts(workers, tmp_path):
    with pytest.raises(TpuprepError) as caught:
        run(workers, 9, fail_in_reverse, tmp_path)
    assert str(caught.value) == 'Number 0 is "bad".'
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1"]


@forks
def test_a_message_survives_the_way_back_from_another_process(tmp_path):
    (tmp_path / "1").touch()
    with contextlib.closing(Fork()) as worker, pytest.raises(TpuprepError, match=r'^Number 0 is "bad"\.$'):
        run([worker], 1, fail_in_reverse, tmp_path)


@pytest.mark.parametrize(
    ("job", "options"),
    [("asr", ["--tokenizer", "sentencepiece", "--normalize", "corpus"]), ("translation", ["--tokenizer", "wordpiece"])],
)
def test_the_command_on_three_workers_gives_the_records_of_one(job, options, tmp_path):
    arguments = [*samples.arguments(job, tmp_path / "in"), *options, "--num-shards", 4]
    python("-m", "launch", job, "--output", tmp_path / "three", *arguments, "--local-workers", 3)
    one = prepare(job, tmp_path / "one", *arguments, "--local-workers", 1)
    assert_same_records(tmp_path / "three", one.path, tolerance=1e-5)


@contextlib.contextmanager
def running(folder):
    """The command, just before its first pipeline, and its other worker."""
    arguments = ["--output", folder / "out", *samples.arguments("keywords", folder / "in"), "--local-workers", 2]
    words = list(map(str, [sys.executable, "-m", "launch", "keywords", *arguments]))
    environment = helpers.clean_environment(TMPDIR=str(folder))
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=environment) as process:
        assert "labelled by folder" in process.stderr.readline()
        (worker,) = psutil.Process(process.pid).children()
        yield process, worker


@forks
def test_a_killed_worker_stops_the_run_with_a_remedy(made, tmp_path):
    with running(tmp_path) as (process, worker):
        worker.kill()
        printed = process.stderr.read()
    assert process.returncode == 1 and "Traceback" not in printed and not (tmp_path / "out/dataset.json").exists()
    assert "A worker process ended with signal 9" in printed and "lower --local-workers" in printed
    again = prepare("keywords", tmp_path / "out", *samples.arguments("keywords", tmp_path / "in"))
    assert_same_records(again.path, made("keywords").path)


@forks
def test_no_worker_outlives_a_killed_command(tmp_path):
    def ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    with running(tmp_path) as (process, worker):
        assert not ended()
        process.kill()
        until(ended)


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "1600000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_a_container_gets_a_worker_for_each_core_of_its_quota(files, wanted, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_CONTROL_GROUP", tmp_path)
    monkeypatch.setattr(machine, "allowed_cores", lambda: list(range(8)))
    for name, content in files.items():
        helpers.write(tmp_path / name, content)
    assert machine.cores() == wanted


def test_cores_are_shared_only_when_there_are_too_few(monkeypatch):
    monkeypatch.setattr(machine, "allowed_cores", lambda: [2, 3, 6])
    assert machine.shares_of_cores(2) == [[2, 6], [3]]
    assert machine.shares_of_cores(4) == [[2], [3], [6], [2]]
