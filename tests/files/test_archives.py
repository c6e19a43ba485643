import io
import shutil
import tarfile
import zipfile

import pytest

from beam_pipeline.files import archives
from tests.helpers import assert_same_records, prepare, refusal, rejects, write


def test_an_archive_gives_what_its_folder_does(made, tmp_path):
    plain = made("keywords")
    shutil.copytree(made.root / "keywords", tmp_path / "wrapper/corpus")
    write(tmp_path / "wrapper/corpus/train/low/bad.wav", b"")
    archive = shutil.make_archive(tmp_path / "corpus", "gztar", tmp_path / "wrapper")
    data = prepare("keywords", tmp_path / "out", "--input", archive)
    assert_same_records(data.path, plain.path)
    assert rejects(data.path)[0]["location"] == f"{archive}/corpus/train/low/bad.wav"
    assert "Nothing has changed" in prepare("keywords", data.path, "--input", archive).printed


def test_a_zip_of_text_and_paths_into_it(tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "fra-eng.zip", "w") as files:
        files.writestr("_about.txt", "Sentences from somewhere")
        files.writestr("fra.txt", "Go.\tVa !\n")
        files.writestr("raw\\a.en", "one\n")
        files.writestr("raw\\a.de", "eins\n")
    data = prepare(
        "translation",
        tmp_path / "out",
        "--input",
        archive,
        "--input",
        f"test={archive}/raw/a.en",
        "--target",
        f"test={archive}/raw/a.de",
    )
    assert (data.references("train"), data.references("test")) == (["Va !"], ["eins"])
    assert "holds no b.en" in refusal("translation", tmp_path / "other", "--input", f"{archive}/b.en")


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("a/../../../../../escaped.wav", tarfile.REGTYPE, "leads out of it"),
        ("{tmp_path}/escaped.wav", tarfile.REGTYPE, "leads out of it"),
        ("link", tarfile.SYMTYPE, "leads out of it"),
        ("pipe", tarfile.FIFOTYPE, "never unpacked"),
        ("a/big.wav", tarfile.REGTYPE, "past its limit"),
    ],
)
def test_nothing_leaves_the_working_folder(name, kind, words, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "LEAST_LIMIT", 1_000_000)
    member = tarfile.TarInfo(name.format(tmp_path=tmp_path))
    member.type, member.linkname, member.size = kind, str(tmp_path), 2_000_000 if kind == tarfile.REGTYPE else 0
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as archive:
        archive.addfile(member, io.BytesIO(bytes(member.size)))
    assert words in refusal("keywords", tmp_path / "out", "--input", tmp_path / "a.tgz")
    assert [path.name for path in tmp_path.rglob("*")] == ["a.tgz"]


def test_a_download_that_was_cut_short_is_no_smaller_corpus(made, tmp_path):
    made("keywords")
    whole = shutil.make_archive(tmp_path / "whole", "gztar", made.root / "keywords")
    with open(whole, "rb") as file:
        cut = write(tmp_path / "cut.tgz", file.read()[:-20])
    assert "cannot be unpacked" in refusal("keywords", tmp_path / "out", "--input", cut)
