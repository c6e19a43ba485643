"""gs:// against the storage emulator. TensorFlow's own file access is never given such a path."""

import concurrent.futures
import functools
import random
import re
import tarfile
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from google.cloud.storage import Client
from google.oauth2.credentials import Credentials

import tpuprep
from beam_pipeline.files import archives, storage
from beam_pipeline.stages import commit
from tests import cloud, layouts, samples
from tests.changing import assert_catalog_is_true, done, files_that_hold
from tests.helpers import assert_same_records, command, copy_tree, prepare, python, records, refusal, rejects, write
from tpuprep import audio, gcs


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setattr(gcs, "RETRY", gcs.RETRY.with_delay(initial=0.001, maximum=0.01).with_timeout(3))
    with cloud.storage_emulator(monkeypatch) as proxy:
        yield proxy


def fail_now_and_then(bucket):
    draws = random.Random(0)
    bucket.failure = lambda method, path: draws.choice([429, 503]) if draws.random() < 0.15 else None


@pytest.mark.long
@pytest.mark.parametrize("job", ["keywords", "asr", "translation", "arrays"])
def test_a_run_from_and_to_a_failing_bucket_equals_a_local_one(job, bucket, made, tmp_path, monkeypatch):
    local = made(job)
    copy_tree(made.root / job, f"{cloud.BUCKET}/in [1]")
    arguments = [
        str(word).replace(str(made.root / job), f"{cloud.BUCKET}/in [1]")
        for word in samples.arguments(job, made.root / job)
    ]
    monkeypatch.setattr(gcs, "_WHOLE_FILE", 20_000)  # So that ranged reads are tried too.
    fail_now_and_then(bucket)
    status, printed = command(job, *arguments, "--output", f"{cloud.BUCKET}/out")
    assert status == 0, printed
    assert {429, 503} <= set(bucket.failed)
    assert bucket.most_at_once > 2
    assert command("verify", f"{cloud.BUCKET}/out")[0] == 0
    copy_tree(f"{cloud.BUCKET}/out", tmp_path)
    assert_same_records(tmp_path, local.path)
    assert not rejects(tmp_path)
    assert not (tmp_path / ".staging").exists()


def test_an_archive_in_a_bucket(bucket, made, tmp_path):
    local = made("asr")
    with tarfile.open(tmp_path / "corpus.tgz", "w:gz") as archive:
        archive.add(made.root / "asr", "corpus")
    storage.copy(f"{tmp_path}/corpus.tgz", f"{cloud.BUCKET}/corpus.tgz")
    assert_same_records(prepare("asr", tmp_path / "out", "--input", f"{cloud.BUCKET}/corpus.tgz").path, local.path)


@pytest.mark.long
def test_containers_in_a_bucket(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(gcs, "_WHOLE_FILE", 2000)
    some, given = [layouts.Utterance(number, number % 2, "train", "ab"[number % 2]) for number in range(6)], []
    for kind in (layouts.hub_parquet, layouts.saved_arrow, layouts.lhotse_shar, layouts.scattered_wenet_shards):
        kind(random.Random(1), tmp_path / "in" / kind.__name__, some)
        given += ["--input", f"{kind.__name__.replace('hub_parquet', 'train')}=ROOT/{kind.__name__}"]
    copy_tree(tmp_path / "in", f"{cloud.BUCKET}/in")
    local = prepare("asr", tmp_path / "local", *(word.replace("ROOT", f"{tmp_path}/in") for word in given))
    remote = [word.replace("ROOT", f"{cloud.BUCKET}/in") for word in given]
    status, printed = command("asr", *remote, "--output", f"{cloud.BUCKET}/out")
    assert status == 0, printed
    assert set(local.splits.values()) == {6}, printed
    copy_tree(f"{cloud.BUCKET}/out", tmp_path / "fetched")
    assert_same_records(tmp_path / "fetched", local.path)
    assert not (tmp_path / "fetched/.staging").exists()


def test_a_link_in_an_archive_becomes_a_copy_in_a_bucket(bucket, tmp_path):
    write(tmp_path / "in/data/a.txt", "here")
    (tmp_path / "in/link").symlink_to("data")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(tmp_path / "in", "in")
    archives.unpack(storage.stat(f"{tmp_path}/a.tar"), f"{cloud.BUCKET}/to", lambda _: None)
    assert storage.read(f"{cloud.BUCKET}/to/in/link/a.txt") == b"here"


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(("status", "words"), [(503, "keeps failing"), (403, "was refused")])
def test_a_lasting_storage_error_stops_the_run_and_is_no_corrupt_clip(status, words, bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(gcs, "_WHOLE_FILE", 1000)
    monkeypatch.setattr(gcs, "_FIRST_REQUEST", 1024)
    monkeypatch.setattr(gcs, "RETRY", gcs.RETRY.with_timeout(0.05))
    clip = write(tmp_path / "a.flac", np.random.default_rng(0).uniform(-1, 1, 16_000))
    storage.copy(str(clip), f"{cloud.BUCKET}/in/yes/a.flac")
    reads = iter(range(10_000))
    # The clip takes two requests, so this strikes in the middle of it.
    bucket.failure = lambda method, path: status if "alt=media" in path and next(reads) > 0 else None
    found, printed = command(
        "keywords", "--input", f"{cloud.BUCKET}/in", "--output", tmp_path / "out", "--max-reject-rate", 1
    )
    assert found == 1
    assert words in printed
    assert "corrupt" not in printed


@pytest.mark.long
def test_the_command_s_own_forked_workers_reach_a_bucket(bucket, tmp_path):
    pq.write_table(pa.table({"source": ["a b", "c"], "target": ["d", "e f"]}), tmp_path / "pairs.parquet")
    storage.copy(str(tmp_path / "pairs.parquet"), source := f"{cloud.BUCKET}/pairs.parquet")
    python("-m", "launch", "translation", "--input", source, "--output", f"{cloud.BUCKET}/own")
    copy_tree(f"{cloud.BUCKET}/own", tmp_path / "fetched")
    assert {row["source_text"]: row["target_text"] for row in records(tmp_path / "fetched")} == {"a b": "d", "c": "e f"}


@pytest.mark.long
def test_a_dataset_in_a_bucket_is_appended_to_removed_from_and_exported(bucket, made, tmp_path):
    copy_tree(made("keywords").path, f"{cloud.BUCKET}/out")
    copy_tree(made.root / "keywords/test", f"{cloud.BUCKET}/in/test")
    storage.copy(str(write(tmp_path / "new.wav", samples.voice(99, 1))), f"{cloud.BUCKET}/in/train/low/new.wav")
    status, printed = command(
        "keywords", "--input", f"{cloud.BUCKET}/in", "--output", f"{cloud.BUCKET}/out", "--append"
    )
    assert status == 0, printed
    assert "Added 1 input; the dataset held 10" in printed, printed
    assert command("verify", f"{cloud.BUCKET}/out")[0] == 0

    done("remove", f"{cloud.BUCKET}/out", "--where", "label = 'mid'")
    done("subset", f"{cloud.BUCKET}/out", "--where", "audio LIKE 'gs://%'", "--output", f"{cloud.BUCKET}/some")
    done("export", f"{cloud.BUCKET}/some", "--format", "parquet", "--output", f"{cloud.BUCKET}/export")
    for name in ("out", "some", "export"):
        copy_tree(f"{cloud.BUCKET}/{name}", tmp_path / name)
    assert_catalog_is_true(tmp_path / "out")
    assert_catalog_is_true(tmp_path / "some")
    assert not files_that_hold(tmp_path / "out", "/mid/")
    (row,) = pq.read_table(tmp_path / "export/data").to_pylist()
    assert (row["label"], row["audio"]["bytes"]) == ("low", (tmp_path / "new.wav").read_bytes())


def downloads(bucket):
    found = [size for _, path, size in bucket.requests if "alt=media" in path]
    bucket.requests.clear()
    return found


def test_a_long_flac_and_a_long_file_take_few_requests(bucket, tmp_path):
    clip = write(tmp_path / "a.flac", np.random.default_rng(0).uniform(-1, 1, 200 * 16_000))
    storage.copy(str(clip), path := f"{cloud.BUCKET}/a.flac")
    size, expected = clip.stat().st_size, soundfile.read(clip, dtype="float32")[0]
    with storage.reading(path, size) as file:
        np.testing.assert_array_equal(audio.decode(file, size, 16_000).samples, expected)
    assert size > 6e6
    assert len(whole := downloads(bucket)) <= 5
    assert sum(whole) < 1.1 * size
    with storage.reading(path, size) as file:
        found = audio.decode(file, size, 16_000, span=audio.Span(100, 2)).samples
    np.testing.assert_array_equal(found, expected[1_600_000:1_632_000])
    assert len(segment := downloads(bucket)) <= 5
    assert sum(segment) < size / 3

    storage.write(path, content := np.random.default_rng(0).bytes(50 << 20))
    with storage.reading(path) as file:
        assert b"".join(iter(lambda: file.read(10_000), b"")) == content
    assert len(downloads(bucket)) <= 6


def test_reads_at_random_places_give_the_files_bytes(bucket, monkeypatch):
    for name, size in (("_WHOLE_FILE", 10), ("_FIRST_REQUEST", 9000), ("_LARGEST_REQUEST", 50_000)):
        monkeypatch.setattr(gcs, name, size)
    draws = random.Random(0)
    storage.write(f"{cloud.BUCKET}/a", content := draws.randbytes(200_000))
    with storage.reading(f"{cloud.BUCKET}/a") as file:
        for _ in range(100):
            place, length = file.seek(draws.choice([file.tell(), draws.randrange(210_000)])), draws.randrange(30_000)
            assert file.read(length) == content[place : place + length]


def test_no_connection_is_dropped_for_want_of_room_in_the_pool(bucket, caplog):
    together = threading.Barrier(64)
    answer, bucket.answer = bucket.answer, lambda *asked: ("/o/a" in asked[1] and together.wait(20), answer(*asked))[1]
    gcs._client()
    with concurrent.futures.ThreadPoolExecutor(64) as threads:
        assert list(threads.map(storage.stat, [f"{cloud.BUCKET}/a"] * 64)) == [None] * 64
    assert "pool is full" not in caplog.text


@pytest.mark.long
@pytest.mark.parametrize("can_move", [True, False])
def test_the_commit_moves_where_it_can_and_its_workers_share_the_files(can_move, bucket, made, tmp_path, monkeypatch):
    bucket.can_move, batches, move_files = can_move, [], commit.move_files
    monkeypatch.setattr(commit, "FILES_AT_ONCE", 5)
    monkeypatch.setattr(commit, "move_files", lambda output, some: batches.append(some) or move_files(output, some))
    given = [*samples.arguments("arrays", tmp_path / "in"), "--output", f"{cloud.BUCKET}/out"]
    for more in (["--num-shards", 4], ["--overwrite"]):
        assert command("arrays", *given, *more)[0] == 0
    copy_tree(f"{cloud.BUCKET}/out", tmp_path / "out")
    assert_same_records(tmp_path / "out", made("arrays").path)
    assert len(list(tmp_path.glob("out/train/*"))) == len(made("arrays").manifest["splits"]["train"]["shards"]) < 4
    assert any("/rewriteTo/" in path for _, path, _ in bucket.requests) != can_move
    shared = {path for some in batches for path in some}
    assert max(map(len, batches)) == 5
    assert {"train/part-00003-of-00004.tfrecord", "report.html"} < shared
    assert any(path.startswith(".staging/scratch/") for path in shared)
    assert not gcs.objects_below(f"{cloud.BUCKET}/out/.staging")


def test_placeholders_for_folders_are_no_files(bucket):
    for name in ("in/", "in/yes/", "in/no_$folder$", "in/up", "in/empty.wav"):
        storage.write(f"{cloud.BUCKET}/{name}", b"")
    storage.write(f"{cloud.BUCKET}/in/up/a.wav", b"a")
    assert storage.children(folder := f"{cloud.BUCKET}/in") == (["up", "yes"], ["empty.wav"])
    assert sorted(storage.names_below(folder)) == [f"{folder}/empty.wav", f"{folder}/up/a.wav"]
    assert not any(storage.stat(f"{folder}/{name}") for name in ("up", "yes/"))
    assert storage.stat(f"{folder}/empty.wav")
    storage.remove_if_empty(f"{folder}/yes")
    assert not storage.is_folder(f"{folder}/yes")
    storage.remove_tree(folder)
    assert not storage.is_folder(folder)


@pytest.mark.parametrize("whole_file", [1000, 4 << 20])
def test_an_object_with_gzip_transcoding_has_its_own_size_and_content(whole_file, bucket, monkeypatch):
    monkeypatch.setattr(gcs, "_WHOLE_FILE", whole_file)
    content, path = random.Random(whole_file).randbytes(3000) * 10, f"{cloud.BUCKET}/in/{whole_file}.bin"
    bucket.upload_transcoded(path, content)
    assert storage.stat(path).size == len(content)
    assert [entry.size for entry in storage.walk(f"{cloud.BUCKET}/in")] == [len(content)]
    assert storage.read(path) == content
    assert storage.read(path, 25_000, 10) == content[25_000:25_010]
    with storage.reading(path) as file:
        assert file.read() == content


def test_a_corpus_and_a_dataset_that_were_uploaded_with_gzip_transcoding(bucket, made, tmp_path):
    local = made("keywords")
    for name, folder in (("in", made.root / "keywords"), ("copy", local.path)):
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            bucket.upload_transcoded(f"{cloud.BUCKET}/{name}/{path.relative_to(folder)}", path.read_bytes())
    assert_same_records(prepare("keywords", tmp_path / "out", "--input", f"{cloud.BUCKET}/in").path, local.path)
    assert tpuprep.load(f"{cloud.BUCKET}/copy").references("test") == local.references("test")


def test_expired_credentials_are_a_message_in_a_run_and_in_the_loader(bucket, tmp_path, monkeypatch):
    expired = (400, {"Content-Type": "application/json"}, b'{"error": "invalid_grant"}')
    monkeypatch.setattr(bucket, "answer", lambda *_: expired)
    user = Credentials(None, "refresh", token_uri=f"{bucket.address}/token", client_id="a", client_secret="b")
    client = Client("a-project", user, client_options={"api_endpoint": bucket.address})
    monkeypatch.setattr(gcs, "_client", functools.cache(lambda: client))
    message = refusal("keywords", tmp_path / "out", "--input", f"{cloud.BUCKET}/in")
    assert re.search("have expired.*invalid_grant.*gcloud auth application-default login", message)
    with pytest.raises(tpuprep.TpuprepError, match="have expired"):
        tpuprep.load(f"{cloud.BUCKET}/out")
