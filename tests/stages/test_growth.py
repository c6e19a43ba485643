"""What a run holds and does must grow no faster than its input. These count bytes and pieces of work, not seconds."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_pipeline import AsrSettings, KeywordsSettings, TranslationSettings
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.readers.rows import in_groups
from beam_pipeline.rows import spill
from tests import samples
from tests.helpers import assert_same_records, by_id, opened, pairs_in, prepare, rows_of, write
from tests.media import decoded, sweep, through_ffmpeg
from tests.references import librosa_logmel
from tpuprep import TpuprepError
from tpuprep.audio import mp3
from tpuprep.audio.ffmpeg import FfmpegDecoder


def test_an_mp3_is_gone_through_once_for_all_its_segments(tmp_path, monkeypatch):
    content, passes = through_ffmpeg(sweep(44_100, 60), "mp3", "libmp3lame", 44_100), []
    whole = decoded(content)
    monkeypatch.setattr(mp3, "READ_BYTES", 100_000)  # So that it counts as a long file.
    seek_points, parts = FfmpegDecoder._seek_points, mp3._parts
    monkeypatch.setattr(FfmpegDecoder, "_seek_points", lambda self: passes.append(1) or seek_points(self))
    monkeypatch.setattr(mp3, "_parts", lambda *given: passes.append(1) or parts(*given))
    write(tmp_path / "talk.mp3", content)
    table = write(
        tmp_path / "t.csv", "key,path,start,end,text\n" + "".join(f"{n},talk.mp3,{n},{n + 0.5},a\n" for n in range(59))
    )
    rows = by_id(prepare("asr", tmp_path / "out", "--input", table, "--local-workers", 1).path)
    assert len(passes) == 1
    assert len(rows) == 59
    for start in (0, 30, 58):
        expected = librosa_logmel(whole[start * 16_000 :][:8000])
        np.testing.assert_allclose(np.exp(rows[str(start)]["spectrogram"]), np.exp(expected), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("with_tables", [False, True])
def test_many_small_folders_are_few_pieces_of_work(with_tables, tmp_path):
    for number in range(500):
        write(tmp_path / f"{number}/a.wav", b"")
        if with_tables:
            write(tmp_path / f"{number}/metadata.csv", f"file_name,label\na.wav,{number}\n")
    job, (reader,) = opened(KeywordsSettings(input=tmp_path))
    tables = [read.rows for group in in_groups(reader.sections()) for read in job.reading.read(reader, group)]
    assert len(tables) <= 33
    assert sum(map(len, tables)) == 500


def test_a_reader_does_not_take_its_sample_to_the_workers(tmp_path):
    path = write(tmp_path / "t.tsv", "".join(f"{n} {'word ' * 12_000}\t{'mot ' * 15_000}\n" for n in range(200)))
    assert len(pickle.dumps(opened(TranslationSettings(input=path)))) < 20_000
    assert len(pairs_in(path)) == 200


def repeated(path, length, count, **options):
    cells = pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), ["x" * length])
    pq.write_table(
        pa.table({"source": cells, "target": cells}), path, compression="zstd", store_schema=False, **options
    )
    return path


def test_parquet_that_stands_for_gigabytes_is_read_in_small_pieces_and_refused(tmp_path):
    job, (reader,) = opened(TranslationSettings(input=repeated(tmp_path / "t.parquet", 200_000, 30_000)))
    sizes = []
    with pytest.raises(TpuprepError, match="more text than its limit of 1.0 GB"):
        for read in job.reading.read(reader, list(reader.sections())):
            sizes.append(read.rows.nbytes)
    assert (tmp_path / "t.parquet").stat().st_size < 2000
    assert max(sizes) < 40e6


def test_the_limit_on_a_field_holds_for_parquet(tmp_path):
    assert len(pairs_in(repeated(tmp_path / "t.parquet", 1_000_000, 3))) == 3
    with pytest.raises(TpuprepError, match="t.parquet:1 has a field longer than the limit of 1.0 MB"):
        pairs_in(repeated(tmp_path / "t.parquet", 1_000_001, 30_000))


@pytest.mark.long
@pytest.mark.parametrize("keyed", [False, True])
def test_json_on_one_long_line(keyed, tmp_path):
    write(tmp_path / "a.wav", b"")
    rows = [{"path": "a.wav", "text": f"é {number} {'word ' * 20}"} for number in range(50_000)]
    text = json.dumps({f"u{number}": row for number, row in enumerate(rows)} if keyed else rows)
    found = rows_of(AsrSettings(input=write(tmp_path / "t.json", text)))
    assert len(text) > 5e6
    assert [row["transcript"] for row in found] == [row["text"] for row in rows]
    with pytest.raises(TpuprepError, match="cut short after object 49,999"):
        rows_of(AsrSettings(input=write(tmp_path / "t.json", text[: text.rindex("}, ") + 1])))


def test_many_shards_put_no_rows_and_few_pieces_into_a_local_shuffle(made, tmp_path, monkeypatch):
    pieces, scatter = [], Workspace.scatter

    def watched(self, rows, keys):
        found = list(scatter(self, rows, keys))
        pieces.append([piece for _, piece in found])
        return found

    monkeypatch.setattr(Workspace, "scatter", watched)
    data = prepare(
        "translation", tmp_path / "out", *samples.arguments("translation", tmp_path / "in"), "--num-shards", 1024
    )
    assert len(data.manifest["splits"]["train"]["shards"]) > 100
    assert 0 < max(map(len, pieces)) <= 40
    assert not any(piece.inline for some in pieces for piece in some)
    assert_same_records(data.path, made("translation").path)


def test_small_pieces_travel_inline_only_when_asked(tmp_path):
    rows = pa.table({"n": np.arange(10)})
    for inline in (True, False):
        pieces = dict(spill.scatter(rows, np.arange(10) % 2, f"{tmp_path}/rows", inline))
        assert (tmp_path / "rows").exists() != inline
        assert spill.load([pieces[1]])["n"].to_pylist() == [1, 3, 5, 7, 9]
