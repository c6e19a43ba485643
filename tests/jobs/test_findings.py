"""Each kind of finding is planted in real data, and must be found there and nowhere else."""

import base64
import collections
import io
import shlex
import shutil

import numpy as np
import pytest
import soundfile
import soxr

from beam_pipeline import TranslationSettings
from benchmarks.false_alarms import CORPORA, found_in
from tests import samples
from tests.helpers import RATE, Page, assert_same_records, by_id, command, findings, prepare, reasons, refusal, write
from tpuprep import audio

PLANTED = {
    "silence.wav": "silent",
    "late.wav": "silent",
    "loud.wav": "clipped",
    "flat.flac": "clipped",
    "telephone.wav": "low_sample_rate",
    "yes.wav": "speaking_rate",
    "hurried.wav": "speaking_rate",
    "leak.wav": "leaked_audio",
    "twin.wav": "duplicate_audio",
}


def kinds_by_id(lines):
    found = collections.defaultdict(set)
    for line in (line for line in lines if line["id"]):
        found[line["id"]].add(line["kind"])
    return dict(found)


@pytest.fixture(scope="module")
def faulty(corpora, tmp_path_factory):
    """Thirty utterances of LibriSpeech, and some more that have been spoilt."""
    folder, source = tmp_path_factory.mktemp("faulty"), corpora / "LibriSpeech"
    texts = dict(line.split(" ", 1) for path in source.rglob("*.trans.txt") for line in path.read_text().splitlines())
    real = [(soundfile.read(path)[0], texts[path.stem]) for path in sorted(source.rglob("*.flac"))]
    real = [line for line in real if len(line[0]) > 10 * RATE]
    rows = []

    def add(name, clip, text, split="train", rate=RATE):
        write(folder / name, clip, rate)
        rows.append(f"{name},{text},{split},{'ann' if split == 'train' else 'bo'}\n")

    for number, (clip, text) in enumerate(real[:30]):
        add(f"{number}.flac", clip, text, "test" if number > 26 else "train")
    clips, said = zip(*real[30:], strict=False)
    add("silence.wav", np.random.default_rng(0).normal(0.01, 1e-4, 13 * RATE), said[0])
    add("late.wav", np.r_[np.zeros(13 * RATE), clips[1][: 3 * RATE]], said[1][:45])
    add("loud.wav", np.clip(30 * clips[2], -1, 1), said[2])
    add("flat.flac", 0.4 * np.clip(30 * clips[3], -1, 1), said[3])
    add("telephone.wav", soxr.resample(clips[4], RATE, 8000), said[4], rate=8000)
    add("studio.wav", soxr.resample(clips[5], RATE, 48_000), said[5], rate=48_000)
    add("yes.wav", clips[6], "YES")
    add("hurried.wav", clips[7][: 3 * RATE], said[7])
    add("leak.wav", real[29][0], said[8])
    add("twin.wav", real[0][0], real[0][1])
    add("quiet-test.wav", np.zeros(5 * RATE), said[9][:60], "test")
    write(folder / "all.csv", "path,text,split,speaker\n" + "".join(rows))
    return folder


@pytest.fixture(scope="module")
def heard(faulty, tmp_path_factory):
    return prepare("asr", tmp_path_factory.mktemp("heard") / "out", "--input", faulty / "all.csv")


def test_faults_in_speech_are_found_and_nothing_is_dropped(heard, faulty):
    lines = {line["id"]: line for line in findings(heard.path)}
    expected = {name: {kind} for name, kind in PLANTED.items()} | {"quiet-test.wav": {"silent"}}
    found = kinds_by_id(findings(heard.path))
    found["silence.wav"].discard("speaking_rate")
    assert found == expected
    assert heard.splits == {"train": 37, "test": 4}
    assert (lines["leak.wav"]["other_id"], lines["leak.wav"]["other_split"]) == ("29.flac", "test")
    assert lines["twin.wav"]["other_id"] == "0.flac"
    assert heard.manifest["leaks"]["clips"] == 1
    assert lines["telephone.wav"]["value"] == 8000
    loud, yes = (soundfile.read(faulty / name)[0] for name in ("loud.wav", "yes.wav"))
    assert lines["loud.wav"]["value"] == pytest.approx(np.mean(np.abs(loud) > 0.98), abs=1e-4)
    assert lines["yes.wav"]["value"] == pytest.approx(3 * RATE / len(yes), abs=0.01)
    for kind in PLANTED.values():
        assert f"Found {kind} in " in heard.printed
    assert command("verify", heard.path)[0] == 0


def test_the_report_opens_with_the_findings_and_plays_the_worst(heard, faulty):
    page = Page(heard.path / "report.html")
    headings = ["What needs attention", "The same audio in two splits", "Splits", "Speakers", "wav at 8000 Hz"]
    places = [page.text.index(heading) for heading in headings]
    assert places == sorted(places)
    assert "holds some of the corpus's audio" in page.text
    assert "script" not in page.tags
    sounds = [link.partition(",")[2] for link in page.links if link.startswith("data:audio")]
    played = [soundfile.read(io.BytesIO(base64.b64decode(sound)))[0][:RATE] for sound in sounds]
    assert any(np.allclose(samples, soundfile.read(faulty / "yes.wav")[0][:RATE], atol=1e-4) for samples in played)
    seconds = sum(soundfile.info(faulty / name).duration for name in by_id(heard.path))
    assert heard.manifest["splits"]["train"]["audio"]["waveform"]["seconds"] == pytest.approx(seconds, abs=0.01)
    assert f"{seconds / 60:.1f} min" in page.text
    assert f"{seconds / 3600:.2f}" in heard.printed


def test_dropping_is_a_filter_that_spares_evaluation(faulty, tmp_path):
    given = ["--input", faulty / "all.csv", "--drop-findings", ",".join(sorted(set(PLANTED.values())))]
    data = prepare("asr", tmp_path / "out", *given, "--no-report-audio")
    assert reasons(data.path) == PLANTED
    assert data.splits == {"train": 28, "test": 4}
    assert kinds_by_id(findings(data.path)) == {"quiet-test.wav": {"silent"}}
    assert not [link for link in Page(data.path / "report.html").links if "audio" in link[:20]]
    assert "Nothing has changed" in prepare("asr", data.path, *given, "--no-report-audio").printed
    data = prepare("asr", tmp_path / "all", *given[:3], "silent", "--filter-eval")
    assert set(reasons(data.path)) == {"silence.wav", "late.wav", "quiet-test.wav"}
    assert kinds_by_id(findings(data.path))["loud.wav"] == {"clipped"}


def test_an_append_keeps_the_earlier_findings(heard, faulty, tmp_path):
    shutil.copytree(heard.path, tmp_path / "out")
    write(tmp_path / "more/new.wav", np.zeros(2 * RATE))
    table = write(tmp_path / "more/more.csv", "path,text\nnew.wav,NOTHING IS HEARD AT ALL\n")
    data = prepare("asr", tmp_path / "out", "--input", table, "--append")
    assert kinds_by_id(findings(data.path)) == kinds_by_id(findings(heard.path)) | {"new.wav": {"silent"}}
    assert data.manifest["findings"]["silent"]["splits"] == {"train": 3, "test": 1}
    seconds = [dataset.manifest["splits"]["train"]["audio"]["waveform"]["seconds"] for dataset in (heard, data)]
    assert seconds[1] == pytest.approx(seconds[0] + 2)
    assert "--append" in Page(data.path / "report.html").text


def test_labels_and_the_reports_command_and_one_decode_of_each_clip(corpora, tmp_path, monkeypatch):
    folder = tmp_path / "it's $(here)"
    for digit, split, count in ((0, "train", 30), (1, "train", 5), (1, "test", 2), (2, "test", 2)):
        (folder / split / str(digit)).mkdir(parents=True)
        for path in sorted((corpora / "fsdd").rglob(f"{digit}_{'theo' if split == 'test' else 'george'}*"))[:count]:
            shutil.copy(path, folder / split / str(digit))
    decoded, decode = [], audio.decode_with_source
    monkeypatch.setattr(audio, "decode_with_source", lambda *given: decoded.append(1) or decode(*given))
    data = prepare("keywords", tmp_path / "out", "--input", folder, "--features", "mfcc", "--seed", 3)
    assert len(decoded) == 39 + 6  # The report decodes its samples.
    found = {line["kind"]: (line["split"], line["value"]) for line in findings(data.path)}
    assert found == {"unbalanced_labels": ("train", 6), "unseen_labels": ("test", 1)}
    words = shlex.split(Page(data.path / "report.html").text.rpartition("To make it again")[2])
    data.path.rename(tmp_path / "first")
    assert words[0] == "tpuprep"
    assert command(*words[1:])[0] == 0
    assert_same_records(tmp_path / "first", data.path)


@pytest.fixture(scope="module")
def news(corpora):
    names = {"en": "src.eng", "fr": "ref.fra", "de": "ref.deu", "ru": "ref.rus", "zh": "ref.zho-CN"}
    return {code: (corpora / f"ntrex/newstest2019-{name}.txt").read_text().splitlines() for code, name in names.items()}


def pairs(folder, sources, targets):
    paths = [write(folder / name, "\n".join(lines) + "\n") for name, lines in (("a.en", sources), ("a.xx", targets))]
    return {"input": [paths[0]], "target": [paths[1]]}


def test_faults_in_text_are_found_and_can_be_dropped(news, tmp_path):
    sources, targets = news["en"][700:1900], news["fr"][700:1900]
    targets[10] = sources[10]
    targets[20] = " ".join(targets[20:28])
    targets[30], targets[40] = news["ru"][730], news["de"][740]
    targets[50] = targets[50].encode().decode("cp1252", "replace")
    targets[60], sources[70] = f"<p>{targets[60]}</p>", sources[70].replace(" ", "&nbsp;", 1)
    targets[500:700] = targets[502:702]
    files = pairs(tmp_path, sources, targets)
    given = ["--input", *files["input"], "--target", *files["target"], "--max-length", 400]
    data = prepare("translation", tmp_path / "out", *given)
    found = {int(name.split(":")[1]) - 1: kinds for name, kinds in kinds_by_id(findings(data.path)).items()}
    assert {row: kinds for row, kinds in found.items() if not 495 < row < 705} == {
        **{10: {"copied_source", "other_language"}, 20: {"length_ratio"}, 30: {"other_script"}},
        **{40: {"other_language"}, 50: {"garbled"}, 60: {"markup"}, 70: {"markup"}},
    }
    drifted = [line for line in findings(data.path) if line["kind"] == "drift"]
    (start, offset), *others = {(line["starts_at"], line["value"]) for line in drifted}
    assert not others
    assert offset == -2
    assert abs(int(start.rpartition(":")[2]) - 501) <= 3
    assert start in data.printed
    assert abs(len(drifted) - 200) <= 6

    more = ["--drop-findings", "drift,garbled", "--remove-tags", "--replace", "&nbsp;=> "]
    data = prepare("translation", tmp_path / "less", *given, *more)
    assert collections.Counter(reasons(data.path).values()) == {"drift": len(drifted), "garbled": 1}
    assert not {"markup", "drift", "garbled"} & data.manifest["findings"].keys()


@pytest.mark.parametrize(
    ("language", "foreign", "kind"), [("zh", "de", "other_script"), ("de", "fr", "other_language")]
)
def test_a_foreign_tenth_is_found(news, tmp_path, language, foreign, kind):
    targets = list(news[language])
    targets[::10] = news[foreign][::10]
    count, found = found_in(TranslationSettings(**pairs(tmp_path, news["en"], targets)))
    flagged = {row for row, finding in found if finding.kind == kind and row % 10 == 0}
    assert count == 1997
    assert len(flagged) > 190


def test_each_pair_of_languages_has_its_own_norms(news, tmp_path):
    files = [pairs(tmp_path / code, news["en"][:400], news[code][:400]) for code in ("zh", "ru")]
    both = {name: files[0][name] + files[1][name] for name in files[0]}
    count, found = found_in(TranslationSettings(**both, languages="en-zh,en-ru", both_directions=True))
    assert count == 1600
    assert len(found) < 16


@pytest.mark.parametrize("name", CORPORA)
def test_no_kind_flags_one_in_a_hundred_of_a_clean_corpus(corpora, name):
    count, found = found_in(CORPORA[name](corpora))
    assert max(collections.Counter(finding.kind for _, finding in found).values(), default=0) < count / 100


def test_characters_and_tokens_that_train_lacks(tmp_path):
    write(tmp_path / "train.tsv", "a cat\tein Tier\nthe cat\tdas Tier\n")
    write(tmp_path / "test.tsv", "A CAT\tein Tür\n")
    given = ["--input", tmp_path / "train.tsv", "--input", f"test={tmp_path}/test.tsv", "--lowercase"]
    lines = {line["kind"]: line for line in findings(prepare("translation", tmp_path / "out", *given).path)}
    assert lines["unseen_characters"]["detail"].endswith("1 character that train lacks: 'ü'")
    assert (lines["unseen_characters"]["characters"], lines["unknown_tokens"]["tokens"]) == (["ü"], ["tür"])
    data = prepare("translation", tmp_path / "off", *given, "--no-findings")
    assert not findings(data.path)
    assert "not looked for" in Page(data.path / "report.html").text


def test_the_report_is_bounded_however_long_the_clips_are(tmp_path):
    random = np.random.default_rng(0)
    for number in range(9):
        for side in ("from", "to"):
            noise = random.uniform(-1, 1, 48_000 * 20)
            write(tmp_path / f"{side}/{number}.wav", np.clip(noise * (1 + number % 2) * 0.9, -1, 1), 48_000)
    given = ["--input", tmp_path / "from", "--target", tmp_path / "to", "--sample-rate", 48_000]
    data = prepare("speech-pairs", tmp_path / "out", *given)
    assert len(findings(data.path)) == 4
    assert 5e6 < (data.path / "report.html").stat().st_size < 10e6


def test_a_kind_that_cannot_be_dropped_is_refused(tmp_path):
    given = [*samples.arguments("keywords", tmp_path / "in", 4), "--drop-findings"]
    assert "Did you mean silent" in refusal("keywords", tmp_path / "out", *given, "silence", status=2)
    assert "whole corpus" in refusal("keywords", tmp_path / "out", *given, "unbalanced_labels", status=2)


def test_dropping_markup_from_evaluation_is_warned_of_and_a_corpus_s_own_tag_lines_are_not(tmp_path):
    lines = [f"the word {'abcdefghij'[number]} is here" for number in range(10)]
    for side in ("a", "b"):
        write(tmp_path / f"train.{side}", "\n".join(f"{side} {line}" for line in lines))
        write(tmp_path / f"test.{side}", "\n".join(["<p>", f"<b>bold {side}</b> text", f"{side} one", f"{side} two"]))
    given = ["--input", tmp_path / "train.a", "--target", tmp_path / "train.b"]
    given += ["--input", f"test={tmp_path}/test.a", "--target", f"test={tmp_path}/test.b"]
    data = prepare("translation", tmp_path / "out", *given, "--drop-findings", "markup", "--filter-eval")
    assert data.manifest["splits"]["test"]["rejected_by_reason"] == {"markup": 2}
    assert "test lost 1 of 3 inputs" in data.printed
