import importlib.metadata
import json
import shutil
import socket
import types
import zipfile

import apache_beam as beam
import pytest
import tensorflow as tf
from apache_beam.internal.gcp import auth
from apache_beam.options.pipeline_options import PortableOptions, SetupOptions

from beam_pipeline import KeywordsSettings
from beam_pipeline.files import storage
from beam_pipeline.models.choice import ModelChoice
from beam_pipeline.runners import dataflow, packaging, portable
from beam_pipeline.runners.base import Watcher
from beam_pipeline.runners.choice import choose_runner
from tests import cloud, samples
from tests.helpers import REPOSITORY, assert_same_records, command, prepare, reasons, records, refusal, tone, write
from tests.plugin import install_reader
from tpuprep import gcs
from tpuprep.errors import UsageError

FLAGS = [
    "--runner",
    "DataflowRunner",
    "--project",
    "a-project",
    "--region",
    "a-region1",
    "--temp_location",
    f"{cloud.BUCKET}/temp",
]


@pytest.fixture
def service(tmp_path, monkeypatch):
    with cloud.storage_emulator(monkeypatch) as bucket, cloud.Dataflow(tmp_path / "service") as server:
        server.bucket = bucket
        server.flags = [*FLAGS, "--no_auth", "--dataflow_endpoint", server.address]
        monkeypatch.setattr(dataflow, "_LONGEST_POLL_SECONDS", 1)
        yield server


@pytest.fixture
def local_data(monkeypatch):
    """The stand-in's workers are on this machine, and TensorFlow cannot reach the storage emulator."""
    monkeypatch.setattr(dataflow, "check_visible", lambda paths: None)


def test_an_audio_job_gives_the_records_of_a_local_run(service, local_data, made, tmp_path):
    options = ["--normalize", "corpus", "--num-shards", 2]
    arguments = samples.arguments("keywords", tmp_path / "in")
    write(tmp_path / "in/train/low/bad.wav", b"")
    data = prepare("keywords", tmp_path / "out", *arguments, *options, *service.flags)
    assert_same_records(data.path, made("keywords", *options).path, tolerance=1e-5)
    assert "https://console.cloud.google.com/dataflow/jobs/a-region1/job-2?project=a-project" in data.printed
    assert "written 40 of 41" in data.printed
    assert "rejected: 1 empty" in data.printed
    assert not service.jobs[0]["request"]["environment"]["sdkPipelineOptions"]["options"].get("save_main_session")


def test_a_text_job_finishes_by_itself_after_no_wait(service, local_data, made, tmp_path):
    options, service.holding = ["--target-tokenizer", "sentencepiece", "--max-length", 40, "--dedupe"], "write"
    status, printed = command(
        "translation",
        "--output",
        tmp_path / "out",
        *samples.arguments("translation", tmp_path / "in"),
        *options,
        *service.flags,
        "--no-wait",
    )
    assert status == 0
    assert "ready once" in printed
    assert not (tmp_path / "out/dataset.json").exists()
    service.run(service.jobs[-1])
    assert not service.jobs[-1]["errors"]
    assert_same_records(tmp_path / "out", made("translation", *options).path)
    assert command("verify", tmp_path / "out")[0] == 0
    assert (tmp_path / "out/report.html").exists()


def test_the_users_functions_and_reader_reach_workers_that_lack_their_files(service, local_data, tmp_path, monkeypatch):
    site = install_reader(tmp_path / "site", monkeypatch)
    write(site / "sidecars-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
    write(site / "sidecars-1.dist-info/RECORD", "")
    wheel = shutil.move(shutil.make_archive(site, "zip", site), tmp_path / "sidecars-1-py3-none-any.whl")
    for number in range(3):
        write(tmp_path / f"in/{number}.wav", tone())
        write(tmp_path / f"in/{number}.lab", "take" + " one" * number)
    write(tmp_path / "code/beside.py", "DROPPED = 'take'")
    path = write(
        tmp_path / "code/mine.py",
        "import tensorflow as tf, tensorflow_transform as tft, beside\n"
        "def drop(row): return None if row['transcript'] == beside.DROPPED else row\n"
        "def more(x): return {'from_least': x['target_length'] - tft.min(x['target_length'])}\n",
    )
    run = service.run

    def run_without_the_files(job):
        for folder in ("code", "site"):
            shutil.rmtree(tmp_path / folder, ignore_errors=True)
        run(job)

    monkeypatch.setattr(service, "run", run_without_the_files)
    options = ["--format", "sidecars", "--row-fn", f"{path}:drop", "--preprocessing-fn", f"{path}:more"]
    options += ["--input", tmp_path / "in", *service.flags]
    assert "Send it with --extra_package" in refusal("asr", tmp_path / "out", *options, status=2)
    assert not service.jobs
    data = prepare("asr", tmp_path / "out", *options, "--extra_package", wheel)
    assert {row["target_text"]: row["from_least"] for row in records(data.path)} == {"take one": 0, "take one one": 4}
    assert reasons(data.path) == {"0.wav": "row_fn"}
    assert not path.exists()


def test_a_refused_submission_and_a_failed_job_are_explained(service, local_data, tmp_path):
    options = ["--input", write(tmp_path / "a", "1\n2\n"), "--target", write(tmp_path / "b", "1\n"), *service.flags]
    service.statuses = [429, 429]
    message = refusal("translation", tmp_path / "out", *options)
    assert "job-1 ended as FAILED" in message
    assert "/a has 2 lines but" in message
    assert not service.statuses
    service.statuses, service.holding = [403], "index"
    message = refusal("translation", tmp_path / "out", *options)
    assert "cannot be followed" in message
    assert "jobs cancel job-2" in message
    service.refusing = True
    message = refusal("translation", tmp_path / "out", *options)
    assert "did not accept" in message
    assert "API has not been used" in message


def test_what_would_fail_later_is_caught_before_submitting(service, tmp_path, monkeypatch):
    clip = write(tmp_path / "a.wav", b"")
    for name, content in {"local.csv": f"path,label\n{clip},a\n", "wide.csv": "a,b,c\n", "taken/x": ""}.items():
        storage.write(f"{cloud.BUCKET}/{name}", content.encode())

    def message(source, output="out", flags=service.flags):
        status, printed = command("keywords", "--input", source, "--output", f"{cloud.BUCKET}/{output}", *flags)
        assert status in (1, 2)
        assert not service.jobs
        return printed

    assert "needs --region and --temp_location" in message(f"{cloud.BUCKET}/local.csv", flags=FLAGS[:4])
    assert "workers cannot see" in message(tmp_path)
    assert f"{clip} is on this machine" in message(f"{cloud.BUCKET}/local.csv")
    assert "does not exist" in message(f"{cloud.BUCKET}/nowhere")
    assert "cannot tell which column" in message(f"{cloud.BUCKET}/wide.csv")
    assert "holds something other" in message(f"{cloud.BUCKET}/local.csv", "taken")
    assert "--row-fn mine:f is in a package" in message(f"{cloud.BUCKET}/a", flags=[*FLAGS, "--row-fn", "mine:f"])
    monkeypatch.setattr(packaging, "pins", lambda: ["apache-beam==2.1.0"])
    assert "workers would get 2.1.0" in message(f"{cloud.BUCKET}/local.csv")
    monkeypatch.setattr(packaging, "PYTHONS", ((3, 0),))
    assert "cannot match Python" in message(f"{cloud.BUCKET}/local.csv")


def test_missing_access_is_named_before_submitting(service, tmp_path, monkeypatch):
    storage.write(f"{cloud.BUCKET}/pairs.tsv", b"a cat\tun chat\n")

    def message(*more):
        given = ["--input", f"{cloud.BUCKET}/pairs.tsv", "--output", f"{cloud.BUCKET}/out", *service.flags, *more]
        status, printed = command("translation", *given)
        assert status in (1, 2)
        assert not service.jobs
        return printed

    def refuse(path, mode):
        raise tf.errors.PermissionDeniedError(None, None, "Anonymous caller")

    monkeypatch.setattr(portable.tf.io.gfile, "GFile", refuse)  # TensorFlow must not be given a gs:// path here.
    assert "The bucket of gs://other/temp does not exist" in message("--temp_location", "gs://other/temp")
    service.bucket.failure = lambda method, path: 403 if path.partition("?")[0].endswith("/b/bucket") else None
    assert "needs storage.buckets.get on gs://bucket" in message()
    service.bucket.failure = lambda method, path: None
    assert "does not follow STORAGE_EMULATOR_HOST" in message()
    monkeypatch.setattr(portable, "gcs", types.SimpleNamespace(is_emulated=lambda: False))
    assert f"TensorFlow cannot write to {cloud.BUCKET}/out/.staging/" in message()


def test_our_storage_client_impersonates_as_beams_does(tmp_path, monkeypatch):
    user = {"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(write(tmp_path / "user.json", json.dumps(user))))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "a-project")
    for name in ("_credentials_init", "_credentials"):  # Beam keeps its first credentials.
        monkeypatch.setattr(auth._Credentials, name, None)
    monkeypatch.setattr(socket, "setdefaulttimeout", lambda seconds: None)
    flags = [*FLAGS, "--impersonate_service_account", "first@example.invalid,last@example.invalid"]
    try:
        with choose_runner(KeywordsSettings(input="gs://b/in", output="gs://b/out"), flags, Watcher()):
            assert gcs._client()._credentials.service_account_email == "last@example.invalid"  # No request is made.
    finally:
        gcs.sign_in_with()


def test_the_wheel_requires_the_pins_that_are_tested(tmp_path):
    with zipfile.ZipFile(packaging.build_wheel(str(tmp_path))) as wheel:
        metadata = wheel.read(next(name for name in wheel.namelist() if name.endswith("METADATA"))).decode()
    assert f"Requires-Dist: tensorflow=={importlib.metadata.version('tensorflow')}\n" in metadata
    tested = (REPOSITORY / "requirements-dev.txt").read_text().splitlines()
    # A tool may need a package on more systems than tpuprep does, so only the versions are compared.
    assert {pin.partition(" ;")[0] for pin in packaging.pins()} <= {pin.partition(" ;")[0] for pin in tested}
    assert "//" not in (REPOSITORY / "requirements-dev.txt").read_text()


def test_other_runners_get_their_options_and_an_image_needs_no_wheel():
    settings = KeywordsSettings(input="gs://b/in", output="gs://b/out")
    for name in ("FlinkRunner", "SparkRunner"):
        with choose_runner(settings, ["--runner", name, "--environment_type", "LOOPBACK"], Watcher()) as runner:
            pipeline = runner.pipeline("index", beam.Impulse(), runner.workspace("/shared/out", "run"))
            assert type(pipeline.runner).__name__ == name
            assert runner.options("index").view_as(PortableOptions).environment_type == "LOOPBACK"
            assert runner.options("index").view_as(SetupOptions).extra_packages[0].endswith(".whl")
    with choose_runner(settings, [*FLAGS, "--sdk_container_image", "an/image"], Watcher()) as runner:
        assert not runner.options("index").view_as(SetupOptions).extra_packages
    assert importlib.metadata.version("apache-beam") in (REPOSITORY / "Dockerfile").read_text()


def test_only_the_job_that_runs_a_model_gets_the_gpu_and_shares_one_copy(monkeypatch):
    monkeypatch.setattr(packaging, "OF_MODELS", ("rapidfuzz",))  # This environment has no PyTorch.
    gpu, settings = (
        "worker_accelerator=type:nvidia-l4;count:1",
        KeywordsSettings(input="gs://b/in", output="gs://b/out"),
    )
    with choose_runner(settings, [*FLAGS, "--dataflow_service_options", gpu], Watcher(), runs_model=True) as runner:
        given = {
            name: runner.options(name).get_all_options()["dataflow_service_options"] for name in ("index", "score")
        }
        assert given == {"index": None, "score": [gpu]}
        assert runner.placed(ModelChoice("whisper", "openai/whisper-small")).is_shared
        with pytest.raises(UsageError, match="/models/mine"):
            runner.placed(ModelChoice("whisper", "/models/mine"))
        with zipfile.ZipFile(runner.options("score").view_as(SetupOptions).extra_packages[0]) as wheel:
            metadata = wheel.read(next(name for name in wheel.namelist() if name.endswith("METADATA"))).decode()
    assert f"Requires-Dist: rapidfuzz=={importlib.metadata.version('rapidfuzz')}\n" in metadata
