"""Corpora as they ship: random ones in every layout, the traps of each, and real files."""

import json
import random
import shutil
import tarfile
import zipfile

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_pipeline import AsrSettings, KeywordsSettings, SpeechPairsSettings, TranslationSettings, check_reader
from beam_pipeline.files import archives, storage
from beam_pipeline.jobs.steps.base import Corpus, fold
from beam_pipeline.jobs.steps.clips import FitClipsToLength, LocateClips, ProbeClips
from beam_pipeline.readers.audio.hub_dataset import HubDataset
from beam_pipeline.readers.audio.lhotse import Lhotse
from beam_pipeline.readers.tables import shard
from tests import layouts
from tests.helpers import RATE, opened, prepare, rows_of, tone, write
from tests.layouts import SPLITS, WORDS, Utterance, lines, tar
from tpuprep import TpuprepError

SOME = [Utterance(n, n % 2, "test" if n == 5 else "train", f"Clip {n}.") for n in range(6)]


def written(layout, root, utterances=SOME, seed=0):
    layout(random.Random(seed), root, utterances)
    return root


def found(settings, *names):
    return [tuple(row[name] for name in names) for row in rows_of(settings)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("layout", layouts.SPEECH, ids=lambda layout: layout.__name__)
def test_what_was_written_is_detected_and_comes_back(layout, seed, tmp_path):
    draw, (name, subsets) = random.Random(f"{layout.__name__} {seed}"), layouts.SPEECH[layout]
    chosen = ["train", *draw.sample(subsets, draw.randint(1, len(subsets)))]
    utterances = [
        Utterance(
            n, draw.randrange(3), draw.choice(chosen) if n else "train", f"Said {' '.join(draw.sample(WORDS, 3))} {n}."
        )
        for n in range([1, 4, 12, 30][seed])
    ]
    layout(draw, tmp_path / "corpus", utterances)
    settings = AsrSettings(input=tmp_path / "corpus")
    (reader,) = opened(settings).readers
    assert reader.name == name
    expected = [
        {"transcript": utterance.text, "split": SPLITS[utterance.subset], "waveform": utterance.sound}
        for utterance in utterances
    ]
    if name in ("covost", "must-c"):
        expected = [example | {"column:translation": example["transcript"].upper()} for example in expected]
    check_reader(type(reader), settings, expected)


@pytest.mark.parametrize(
    ("layout", "pattern"),
    [(layouts.ted_lium, "*/stm/*"), (layouts.subtitles, "*/*.[sv][rt]t"), (layouts.mls, "*/*/transcripts.txt")],
)
def test_lines_that_end_in_cr_alone(layout, pattern, tmp_path):
    wanted = rows_of(settings := AsrSettings(input=written(layout, tmp_path)))
    for path in tmp_path.glob(pattern):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r"))
    assert rows_of(settings) == wanted


def test_class_labels_have_their_names_and_a_row_without_bytes_its_file(tmp_path):
    labels = [0, 1, 1, -1], datasets.ClassLabel(names=["yes", "no"])
    table = layouts.hub_dataset(SOME[:4], label=labels).data.table
    audio = table["audio"].to_pylist()
    audio[1:3] = [{"bytes": None, "path": write(tmp_path / "b.flac", SOME[1].flac).name}, None]
    table = table.set_column(1, table.field(1), [audio])
    pq.write_table(table, tmp_path / "train.parquet")
    rows = found(KeywordsSettings(input=tmp_path), "id", "label", "reason")
    assert [row[1:] for row in rows] == [("yes", None), ("no", None), ("no", "missing"), (None, None)]
    assert [row[0] for row in rows[:2]] == ["0.flac", "b.flac"]


def test_translation_structs_of_both_kinds(tmp_path):
    fixed = datasets.Features({"translation": datasets.Translation(["en", "de"])})
    datasets.Dataset.from_dict({"translation": [{"de": "Hund", "en": "dog"}]}, fixed).save_to_disk(tmp_path / "fixed")
    varied = datasets.Features({"translation": datasets.TranslationVariableLanguages(["en", "de", "fr"])})
    rows = [{"en": "dog", "de": "Hund", "fr": "chien"}, {"en": "cat", "de": ["Katze", "Kater"]}]
    datasets.Dataset.from_dict({"translation": rows}, varied).to_parquet(tmp_path / "varied.parquet")
    for name, more in (("fixed", []), ("varied.parquet", ["malformed_row"])):
        settings = TranslationSettings(input=tmp_path / name, source_column="en", target_column="de")
        first, *others = rows_of(settings)
        assert (first["source"], first["target"], [row["reason"] for row in others]) == ("dog", "Hund", more)


def test_no_message_shows_bytes_and_two_clips_need_a_choice(tmp_path):
    noisy = [{"bytes": utterance.flac, "path": None} for utterance in SOME], datasets.Audio(decode=False)
    made = layouts.hub_dataset(SOME, noisy=noisy).rename_column("audio", "clean")
    made.to_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(TpuprepError, match="cannot tell which column holds the audio") as refused:
        rows_of(AsrSettings(input=path))
    assert "fLaC" not in str(refused.value)
    assert found(AsrSettings(input=path, audio_column="noisy"), "id")[0] == ("a.parquet:1",)
    row = rows_of(SpeechPairsSettings(input=path, source_column="noisy"))[0]
    assert row["source_audio"] != row["target_audio"]
    assert row["reason"] is None
    with pytest.raises(TpuprepError, match="that is audio"):
        rows_of(AsrSettings(input=path, audio_column="noisy", keep="clean"))


@pytest.mark.parametrize(
    ("layout", "pattern", "keep"),
    [
        (layouts.saved_arrow, "train/data-*.arrow", -8),
        (layouts.hub_parquet, "data/train*", -100),
        (layouts.nemo_tarred, "train/audio_0.tar", 600),
        (layouts.lhotse_shar, "train/recording*0.tar", 512 + -(-len(SOME[0].flac) // 512) * 512),
        (layouts.gigaspeech, "GigaSpeech.json", -3),
    ],
)
def test_a_container_that_is_cut_short_is_no_smaller_corpus(layout, pattern, keep, tmp_path):
    path = min(written(layout, tmp_path / "corpus").glob(pattern))
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(TpuprepError, match=f"{path.name}.*(cut short|cannot be read)"):
        rows_of(AsrSettings(input=tmp_path / "corpus"))


def test_a_gap_among_numbered_files_stops_the_run(tmp_path):
    for number in (0, 2):
        layouts.hub_dataset(SOME).to_parquet(tmp_path / f"train-0000{number}-of-00004.parquet")
    with pytest.raises(TpuprepError, match="train-00001-of-... is missing"):
        rows_of(AsrSettings(input=tmp_path))
    (tmp_path / "train-00000-of-00004.parquet").unlink()
    with pytest.raises(TpuprepError, match="train-00000-of-... is missing"):
        rows_of(AsrSettings(input=tmp_path))


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_every_sample_of_a_shard_is_accounted_for(name, tmp_path):
    clip = SOME[0].flac
    members = [("__meta__/x.json", "{"), ("ok.wav", clip), ("ok.txt", "fine\n"), ("ok.npy", b"\x93"), ("mute.txt", "a")]
    members += [("twice.wav", clip), ("twice.txt", "a"), ("twice.txt", "b"), ("odd.wav", clip), ("odd.txt", b"\xe9")]
    path = tar(tmp_path / name, [*members, ("bare.mp3", clip)])
    rows = {
        row["location"].removeprefix(f"{path}/"): (row["transcript"], row["reason"])
        for row in rows_of(AsrSettings(input=path))
    }
    assert rows == {"ok": ("fine", None), "bare": (None, None), "mute": ("a", "missing")} | dict.fromkeys(
        ("twice", "odd"), (None, "malformed_row")
    )


def test_shards_of_labels_and_of_pairs_and_a_list_of_shards(tmp_path):
    clip = SOME[0].flac
    labelled = tar(tmp_path / "labels.tar", [("x/a.wav", clip), ("x/a.cls", "3")])
    assert found(KeywordsSettings(input=labelled), "id", "label") == [("x/a", "3")]
    pairs = tar(tmp_path / "pairs.tar", [("a.tgt.wav", clip + b"t"), ("a.src.wav", clip)])
    ((source, target),) = found(SpeechPairsSettings(input=pairs), "source_audio", "target_audio")
    assert (storage.stat(source).size, storage.stat(target).size) == (len(clip), len(clip) + 1)
    tar(tmp_path / "shards/a.tar", [("a.wav", clip), ("a.words.txt", "one")])
    listed = AsrSettings(input=lines(tmp_path / "data.list", ["shards/a.tar"]), text_column="words.txt")
    assert found(listed, "transcript") == [("one",)]
    with pytest.raises(TpuprepError, match="fetches no URL"):
        rows_of(AsrSettings(input=lines(tmp_path / "data.list", ["https://127.0.0.1/a.tar"])))


def samples_in(*keys):
    return [(f"{key}.{kind}", content) for key in keys for kind, content in (("wav", SOME[0].flac), ("txt", key))]


def test_held_out_samples_stay_so_wherever_that_is_said(tmp_path):
    def splits(path):
        return [split for (split,) in found(AsrSettings(input=path), "split")]

    assert splits(tar(tmp_path / "whole.tar.gz", samples_in("c/train/a", "c/test/b"))) == ["train", "test"]
    for number, name in enumerate(("train/s_000.tar", "test/s_000.tar", "named/train-000.tar", "named/unseen-001.tar")):
        tar(tmp_path / name, samples_in(f"{number}"))
    assert splits(lines(tmp_path / "data.list", ["train/s_000.tar", "test/s_000.tar"])) == ["train", "test"]
    assert splits(tmp_path / "named") == ["train", "unseen"]
    for number, key in enumerate(("test/a", "train/b")):
        tar(tmp_path / f"mixed/{number:06}.tar", samples_in(key))
    with pytest.raises(TpuprepError, match="lie in test/"):
        splits(tmp_path / "mixed")

    for name in ("train", "dev"):
        write(tmp_path / f"stm/audio/{name}_talk.wav", tone())
        lines(tmp_path / f"stm/{name}.stm", [f"{name}_talk 1 s 0 1 <laugh> a"])
        write(tmp_path / f"subtitles/audio/{name}/{name[0]}.wav", tone())
        lines(tmp_path / f"subtitles/text/{name[0]}.en-US.srt", ["1", "00:00:00,000 --> 00:00:01,000", "a"])
        write(tmp_path / "cuts/audio/a.flac", tone())
        lines(tmp_path / f"cuts/{name}_cuts_trimmed.jsonl", [json.dumps(layouts._cut("a", [(1, SOME[0])]))])
    assert [splits(tmp_path / name) for name in ("stm", "subtitles", "cuts")] == [["validation", "train"]] * 3
    assert found(AsrSettings(input=tmp_path / "stm"), "transcript")[0] == ("<laugh> a",)
    assert len(rows_of(AsrSettings(input=tmp_path / "subtitles", text_column="en"))) == 2


def test_a_manifest_wins_over_what_lies_beside_it(tmp_path):
    many = samples_in(*(f"c/{number}" for number in range(120)))
    for name in ("metadata.csv", "manifest.json"):
        assert not shard.is_shard(str(tar(tmp_path / "c.tar.gz", [*many, (f"c/{name}", "")])), False)
    assert shard.is_shard(str(tar(tmp_path / "c.tar.gz", [*many, *samples_in("test_1")])), False)
    write(tmp_path / "in/w/a.wav", tone())
    lines(tmp_path / "in/train.csv.gz", ["path,text", "w/a.wav,right"])
    lines(tmp_path / "in/w/a.srt", ["1", "00:00:00,000 --> 00:00:01,000", "wrong"])
    tar(tmp_path / "in/old/backup.tar", samples_in("wrong"))
    assert found(AsrSettings(input=tmp_path / "in"), "transcript") == [("right",)]


def test_a_split_that_only_a_later_shard_has_is_not_trained_on(tmp_path):
    for number, more in enumerate(({}, {"split": "test"})):
        tar(tmp_path / f"{number:06}.tar", [("a.wav", SOME[0].flac), ("a.json", json.dumps({"text": "a"} | more))])
    with pytest.raises(TpuprepError, match="000001.tar have a split"):
        rows_of(AsrSettings(input=tmp_path))


def test_a_member_that_nemo_has_cut_already_is_read_whole(tmp_path):
    tar(tmp_path / "audio_0.tar", [("a.wav", SOME[0].flac)])
    row = {
        "audio_filepath": "a.wav",
        "offset": 7,
        "duration": 0.1,
        "text": "a",
        "shard_id": 0,
        "source_audio_offset": 7,
    }
    others = [row | {"audio_filepath": "b.wav"}, row | {"shard_id": 1}]
    lines(tmp_path / "tarred_audio_manifest.json", map(json.dumps, [row, *others]))
    assert found(AsrSettings(input=tmp_path), "reason") == [(None,), ("missing",), ("missing",)]
    assert found(AsrSettings(input=tmp_path), "start")[0] == (None,)


def test_what_lhotse_can_describe_and_no_file_holds_is_rejected_with_its_reason(tmp_path):
    write(tmp_path / "audio/a.flac", np.stack([tone(3), tone(3, 200)], 1))
    plain = layouts._cut("a", [(1, SOME[0])]) | {"recording": layouts._recording("a", [4, 5]), "channel": 5}
    plain["supervisions"][0] |= {"channel": 5, "custom": {"mood": "calm"}}

    def recorded(**changes):
        return plain | {"recording": plain["recording"] | changes}

    def sourced(kind, source):
        return recorded(sources=[{"type": kind, "channels": [5], "source": source}])

    cuts = {
        None: recorded(transforms=[{"name": "Resample"}]),
        "transformed": recorded(transforms=[{"name": "Speed"}]),
        "shell_command": sourced("command", f"touch {tmp_path}/ran"),
        "missing": sourced("url", "http://127.0.0.1/a.wav"),
        "no_channel": recorded(sources=[]),
        "bad_segment": plain | {"duration": 0.05},
        "no_transcript": plain | {"supervisions": []},
        "mixed_cut": {"id": "m", "tracks": [], "type": "MixedCut"},
        "malformed_row": {"supervisions": []},
    }
    settings = AsrSettings(input=lines(tmp_path / "cuts.jsonl", map(json.dumps, cuts.values())), keep="mood")
    assert [row["reason"] for row in rows_of(settings)] == list(cuts)
    assert not (tmp_path / "ran").exists()
    assert found(settings, "channel", "start", "column:mood")[0] == (2, 1, "calm")


def test_ted_lium_3_is_read_through_the_links_in_its_archive(tmp_path):
    root = written(layouts.ted_lium, tmp_path / "TEDLIUM_release-3/legacy")
    shutil.move(root / "train", root.parent / "data")
    (root / "train").mkdir()
    for name in ("sph", "stm"):
        (root / "train" / name).symlink_to(f"../../data/{name}")
    with tarfile.open(tmp_path / "ted.tgz", "w:gz") as archive:
        archive.add(root.parent, root.parent.name)
    archives.unpack(storage.stat(f"{tmp_path}/ted.tgz"), f"{tmp_path}/unpacked", lambda _: None)
    rows = found(AsrSettings(input=tmp_path / "unpacked/TEDLIUM_release-3"), "transcript", "split", "reason")
    assert sorted(rows) == [(utterance.text, utterance.subset, None) for utterance in SOME]


@pytest.mark.parametrize(
    "links", [{"a": ".."}, {"d/a": "..", "b": "d/a/../.."}, {"a": "b", "b": "a"}, {"a": ".", "a/b/c": "../../x"}]
)
def test_no_chain_of_links_leads_out_of_an_archive(links, tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name, target in links.items():
            (info := tarfile.TarInfo(name)).type, info.linkname = tarfile.SYMTYPE, target
            archive.addfile(info)
    try:
        archives.unpack(storage.stat(f"{tmp_path}/a.tar"), f"{tmp_path}/in", lambda _: None)
    except TpuprepError as error:
        assert "link" in str(error)
    assert all(path.resolve().is_relative_to(tmp_path / "in") for path in tmp_path.glob("in/**/*"))


def test_the_sizes_of_gigaspeech_and_mls_are_asked_for_by_name(tmp_path):
    root = written(layouts.gigaspeech, tmp_path / "giga")
    content = json.loads((root / "GigaSpeech.json").read_text())
    first, second, third = content["audios"][0]["segments"]
    first["subsets"], second["text_tn"], third["text_tn"] = ["{XL}"], "<MUSIC>", "SO <COMMA> NO <QUESTIONMARK>"
    write(root / "GigaSpeech.json", json.dumps(content))
    assert found(AsrSettings(input=root, splits="train-xs"), "id", "reason")[:2] == [("S2", "markup"), ("S4", None)]
    assert found(AsrSettings(input=root, splits="train"), "transcript", "speaker")[2] == ("SO, NO?", None)

    root = written(layouts.mls, tmp_path / "mls") / "mls_polish"
    lines(root / "train/limited_supervision/1hr/0/handles.txt", ["1_7_000003"])
    assert found(AsrSettings(input=root, splits="train-1hr", keep="language"), "id", "column:language") == [
        ("1_7_000003", "polish")
    ]


def test_subtitles_as_people_have_them(tmp_path):
    write(tmp_path / "talk.mp4", tone(9), format="WAV")
    cues = ["00:00:01,000 --> 00:00:02,000", "{\\an8}1 < 2", "2", "00:00:02.5 --> 00:00:03,000", "[Music]", ""]
    lines(tmp_path / "talk.en.srt", [*cues, "00:00 --> soon", "lost", "", "00:00:05,000 --> 00:00:04,000", "1999"])
    rows = found(AsrSettings(input=tmp_path), "line", "transcript", "reason")
    assert rows == [
        (1, "1 < 2", None),
        (4, "[Music]", "markup"),
        (7, None, "malformed_row"),
        (10, "1999", "bad_segment"),
    ]
    lines(tmp_path / "talk.de.vtt", ["WEBVTT", "", "00:01.000 --> 00:02.500 line:0", " ", "<v Ann>Ja &amp; nein"])
    with pytest.raises(TpuprepError, match="--text-column de or --text-column en"):
        rows_of(AsrSettings(input=tmp_path))
    assert found(AsrSettings(input=tmp_path, text_column="de"), "transcript", "speaker", "duration") == [
        ("Ja & nein", "Ann", 1.5)
    ]


def test_what_cannot_be_read_in_one_way_says_why(tmp_path):
    root = written(layouts.must_c, tmp_path / "mustc")
    lines(root / "de-en/data/train/txt/train.en", ["one"])
    with pytest.raises(TpuprepError, match="train.en has 1 line, and .*train.yaml has 5 segments"):
        rows_of(AsrSettings(input=root))
    shutil.copytree(root / "de-en", root / "de-fr")
    with pytest.raises(TpuprepError, match="one pair of languages.*de-en, de-fr"):
        rows_of(AsrSettings(input=root))
    raw = lines(tmp_path / "asr_en.tsv.gz", ["id_|session_id|speaker_id|vad|split|is_gold_transcript"])
    with pytest.raises(TpuprepError, match="get_asr_data"):
        rows_of(AsrSettings(input=raw))


def test_a_spontaneous_answer_that_nobody_has_transcribed_is_no_loss(tmp_path):
    settings = AsrSettings(input=written(layouts.spontaneous, tmp_path, [SOME[0], Utterance(1, 0, "unassigned", "")]))
    assert found(settings, "reason")[1][0] in opened(settings).job.filters


def test_cvss_takes_its_source_from_common_voice(tmp_path):
    for utterance in SOME:
        write(tmp_path / f"fr/clips/{utterance.number}.mp3", utterance.flac)
        write(tmp_path / f"cvss/{utterance.subset}/{utterance.number}.mp3.wav", tone(0.1))
    for subset in ("train", "test"):
        lines(
            tmp_path / f"cvss/{subset}.tsv",
            (f"{utterance.number}.mp3\t{utterance.text}" for utterance in SOME if utterance.subset == subset),
        )
    settings = SpeechPairsSettings(input=tmp_path / "fr", target=tmp_path / "cvss")
    expected = [
        {
            "split": utterance.subset,
            "waveform": utterance.sound,
            "target_audio": f"{tmp_path}/cvss/{utterance.subset}/{utterance.number}.mp3.wav",
        }
        for utterance in SOME
    ]
    check_reader(type(opened(settings).readers[0]), settings, expected)
    with pytest.raises(TpuprepError, match="only the target speech"):
        rows_of(SpeechPairsSettings(input=tmp_path / "cvss"))


def conforms(name, settings, pairs):
    (reader,) = opened(settings).readers
    assert reader.name == name
    check_reader(
        type(reader),
        settings,
        [dict(zip(("split", "source", "target", "reason"), pair, strict=False)) for pair in pairs],
    )


def test_iwslt_wmt_and_flores_as_folders(tmp_path):
    def seg(text):
        return f'<mteval><srcset><doc docid="1"><seg id="1"> {text} </seg></doc></srcset></mteval>'

    for language, (first, second) in {"de": ("eins", "zwei & drei"), "en": ("one", "two & three")}.items():
        lines(tmp_path / f"iwslt/de-en/train.tags.de-en.{language}", ["<url>x</url>", first])
        write(tmp_path / f"iwslt/de-en/IWSLT17.TED.tst2010.de-en.{language}.xml", seg(second))
    pairs = [
        ("train", "<url>x</url>", None, "markup"),
        ("train", "eins", "one"),
        ("tst2010", "zwei & drei", "two & three"),
    ]
    conforms("iwslt", TranslationSettings(input=tmp_path / "iwslt"), pairs)
    assert ("one", "eins") in found(
        TranslationSettings(input=tmp_path / "iwslt", source_column="en"), "source", "target"
    )

    for name in ("csen-src.cs", "csen-ref.en", "csen-src.en", "csen-ref.cs", "deen-src.en", "deen-ref.de"):
        write(tmp_path / f"wmt/newstest2014-{name}.sgm", seg(name))
    settings = TranslationSettings(input=tmp_path / "wmt", source_column="cs", target_column="English")
    conforms("wmt-sgm", settings, [("newstest2014", "csen-src.cs", "csen-ref.en")])

    for name in ("eng_Latn", "zho_Hans", "zho_Hant"):
        for split in ("dev", "devtest"):
            lines(tmp_path / f"flores/{split}/{name}.{split}", [f"{name} {split}"])
    settings = TranslationSettings(input=tmp_path / "flores", source_column="en", target_column="zho_Hant")
    conforms(
        "flores",
        settings,
        [("validation", "eng_Latn dev", "zho_Hant dev"), ("devtest", "eng_Latn devtest", "zho_Hant devtest")],
    )
    (tmp_path / "flores/dev/zho_Hant.dev").unlink()
    assert "eng_Latn.dev has no partner" in opened(settings).job.warnings[0]
    for options, message in (({"target_column": "zh"}, "zho_Hans, zho_Hant"), ({}, "Name two")):
        with pytest.raises(TpuprepError, match=message):
            rows_of(TranslationSettings(input=tmp_path / "flores", **options))


def test_wmt_xml(tmp_path):
    def text(tag, attributes, *segments):
        inner = "".join(f'<seg id="{number}">{text}</seg>' for number, text in segments)
        return f"<{tag} {attributes}><p>{inner}</p></{tag}>"

    source = text("src", 'lang="en"', (1, "a &amp; b"), (2, "c"))
    references = text("ref", 'lang="de" translator="A"', (2, "C"), (1, "A")) + text(
        "ref", 'lang="de" translator="B"', (1, "X")
    )
    others = text("hyp", 'system="s"', (1, "no")) + f"<supplemental>{source}</supplemental>"
    documents = f'<doc id="d">{source}{references}{others}</doc>\n<doc id="e" testsuite="t">{source}</doc>'
    path = write(
        tmp_path / "wmttest.xml",
        f'<?xml version="1.0"?>\n<dataset id="t"><collection>{documents}</collection></dataset>',
    )
    with pytest.raises(TpuprepError, match="references by A, B"):
        rows_of(TranslationSettings(input=path))
    suite = [("train", text, None, "no_reference") for text in ("a & b", "c")]
    conforms(
        "wmt-xml",
        TranslationSettings(input=path, target_column="A"),
        [("train", "a & b", "A"), ("train", "c", "C"), *suite],
    )
    assert ("c", "no_partner") in found(TranslationSettings(input=path, target_column="B"), "source", "reason")


# Real files.


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("libri/cuts.json", [("EXAMPLE OF TEXT", 0, 10, None)]),
        ("libri/cuts_no_feats.json", [(None, None, None, "no_transcript")]),
        ("ami", [("I'M ABIGAIL CLAFLIN", 1.46, 1.36, None), ("YOU CAN CALL ME ABBIE", 3.36, 1, None)]),
        ("mix_cut_test/overlayed_audio_cut_manifest.json", [(None, None, None, "mixed_cut")]),
    ],
)
def test_real_cuts(path, expected, corpora):
    settings = AsrSettings(input=corpora / "layouts/lhotse/test/fixtures" / path)
    assert found(settings, "transcript", "start", "duration", "reason") == expected


def test_other_real_files_give_their_rows_or_a_true_reason(corpora, tmp_path):
    def of(path, *names, kind=AsrSettings, **options):
        settings = kind(input=corpora / "layouts" / path, **options)
        job, _ = opened(settings)

        steps = [step for step in job.steps if isinstance(step, LocateClips | ProbeClips | FitClipsToLength)]
        rows = fold(steps, pa.Table.from_pylist(rows_of(settings), job.schema), Corpus())
        return list(zip(*(rows[name].to_pylist() for name in names), strict=True))

    assert set(of("lhotse/test/fixtures/mini_librispeech", "reason")) == {("shell_command",)}
    assert of("lhotse/test/fixtures/ljspeech", "transcript", "reason")[0] == ("IN EIGHTEEN THIRTEEN", None)
    with tarfile.open(corpora / "layouts/wenet_shard/shards_000000000.tar") as shard:
        texts = [shard.extractfile(member).read().decode().strip() for member in shard if member.name.endswith(".txt")]
    assert of("wenet_shard", "transcript", "reason") == [(text, None) for text in texts]
    assert len(texts) == 2
    assert set(of("cvss/covost2", "reason", kind=SpeechPairsSettings, target=corpora / "layouts/cvss/cvss_c")) == {
        (None,)
    }
    for name in ("ASR_train.json", "ASR_dev.json"):
        options = {
            "audio_root": corpora / "layouts/speechbrain/tests/samples/ASR",
            "audio_column": "wav",
            "text_column": "wrd",
        }
        assert set(of(f"speechbrain/tests/samples/annotation/{name}", "reason", **options)) == {(None,)}

    for name in ("covost2", "mls"):
        zipfile.ZipFile(corpora / f"layouts/{name}/dummy_data.zip").extractall(tmp_path / name)
    rows = of(tmp_path / "covost2/dummy_data", "split", "transcript", "column:translation", "reason")
    assert rows[0] == ("train", "Madame la baronne Pfeffers.", "Madam Pfeffers the baroness.", "missing")
    assert [row[0] for row in rows] == ["train"] * 2 + ["validation"] * 2 + ["test"] * 2
    assert rows[2][1].startswith('"Une')
    rows = of(tmp_path / "mls/dummy_data", "split", "speaker", "reason")
    assert len(rows) == 12
    assert set(rows) >= {("validation", "12710", "missing")}

    rows = of("stm/src/asclite/testfiles/basic.stm", "speaker", "channel", "start", "duration", "transcript", "reason")
    assert rows[:2] == [
        ("CHRIS", 1, 1, 5, "JAVA WILL RULES THE WORLD", "missing"),
        ("JEROME", 2, 3, 2, "OR NOT", "missing"),
    ]
    for path in corpora.glob("layouts/stm/**/*.stm"):
        assert of(path, "reason") == [("missing",)] * sum(line[:1].isalnum() for line in path.read_text().splitlines())


def test_real_subtitles(corpora, tmp_path):
    texts = {}
    for path in sorted(corpora.glob("layouts/subtitles/*/*.[sv][rt]t")):
        write(tmp_path / path.name / f"{path.stem}.wav", np.zeros(RATE))
        shutil.copy(path, tmp_path / path.name)
        settings = AsrSettings(input=tmp_path / path.name, encoding="gb2312" if path.stem == "gb2312" else None)
        rows = rows_of(settings)
        repeats = path.name == "youtube_dl.vtt"  # Its last cue only holds the one before.
        assert len(rows) + repeats == path.read_bytes().count(b"-->")
        assert {row["reason"] for row in rows} <= {
            None,
            "markup",
        }
        texts[path.name] = [row["transcript"] for row in rows if not row["reason"]]
    assert texts["youtube_dl.vtt"] == ["yeah", "what", "this will happen is I'm telling"]
    assert texts["cue_tags.vtt"][2] == "That's amore"
    assert texts["using_identifiers.vtt"][:2] == [
        "Caption text #1",
        "Caption text #2",
    ]
    assert texts["comments.vtt"][1] == "- Har en kopp te. - Det smakar som te."
    assert texts["ascii.srt"][1] == "oh look"


QUOTED = {
    '"""Come in,"" he said."': '"Come in," he said.',
    '"Come in," she said.': '"Come in," she said.',
    '"Come in."': '"Come in."',
    '"Open': '"Open',
}


@pytest.mark.parametrize("layout", ["common-voice", "fleurs"])
def test_each_cell_shows_by_itself_whether_a_csv_writer_quoted_it(layout, tmp_path):
    for number in range(len(QUOTED)):
        write(tmp_path / f"{'audio/train' if layout == 'fleurs' else 'clips'}/{number}.wav", tone(0.1))
    rows = [f"7\t{number}.wav\t{cell}\tx\tx\t1600\tMALE" for number, cell in enumerate(QUOTED)]
    header = ["client_id\tpath\tsentence\tup_votes\ta\tb\tc"] * (layout == "common-voice")
    lines(tmp_path / "train.tsv", [*header, *rows])
    assert [row["transcript"] for row in rows_of(AsrSettings(input=tmp_path))] == list(QUOTED.values())
    assert [row["transcript"] for row in rows_of(AsrSettings(input=tmp_path, quotes="text"))] == list(QUOTED)


def trimmed_cuts(spans, context=0):
    """As `trim_to_supervisions` leaves them: a cut for each supervision, with all those that overlap it."""
    source = {"type": "file", "channels": [0], "source": "a.wav"}
    for name, (start, end) in spans.items():
        start, end = max(start - context, 0), end + context
        overlapping = [
            {"id": other, "recording_id": "a", "start": first - start, "duration": last - first, "text": other}
            for other, (first, last) in spans.items()
            if first < end and last > start
        ]
        cut = {"id": f"cut-{name}", "start": start, "duration": end - start, "supervisions": overlapping}
        yield json.dumps(cut | {"recording": {"id": "a", "sources": [source]}, "type": "MonoCut"})


@pytest.mark.parametrize("context", [0, 1])
def test_supervisions_that_overlap_are_each_one_example(context, tmp_path):
    write(tmp_path / "a.wav", tone(9))
    spans = {"long": (0, 4), "inside": (1, 2), "across": (3, 5), "twin": (3, 5), "alone": (7, 8)}
    cuts = list(trimmed_cuts(spans, context))
    lines(tmp_path / "cuts.000000.jsonl.gz", cuts[::2])
    lines(tmp_path / "cuts.000001.jsonl.gz", cuts[1::2])
    expected = [(name, start, end - start, None) for name, (start, end) in sorted(spans.items())]
    assert sorted(found(AsrSettings(input=tmp_path), "transcript", "start", "duration", "reason")) == expected


def test_shar_without_shards(tmp_path):
    cut = json.loads(next(trimmed_cuts({"said": (5, 5 + layouts.SECONDS)})))
    cut["recording"]["sources"] = [{"type": "shar", "channels": [0], "source": ""}]
    lines(tmp_path / "cuts.jsonl.gz", [json.dumps(cut)])
    tar(tmp_path / "recording.tar", [("cut-said.flac", SOME[0].flac), ("cut-said.json", "{}")])
    check_reader(Lhotse, AsrSettings(input=tmp_path), [{"transcript": "said", "waveform": SOME[0].sound}])


@pytest.mark.parametrize("form", ["floats", "integers", "stereo"])
@pytest.mark.parametrize("saved", [False, True])
def test_audio_that_is_stored_as_arrays(form, saved, tmp_path):
    shaped = {"floats": np.array, "integers": lambda x: (x * 32768).astype(int), "stereo": lambda x: np.stack([x, x])}
    clips = [
        {"array": shaped[form](utterance.sound).tolist(), "sampling_rate": RATE, "path": None} for utterance in SOME
    ]
    dataset = datasets.Dataset.from_dict(
        {"audio": [*clips, None], "text": [*(utterance.text for utterance in SOME), "Gone."]}
    )
    dataset.save_to_disk(tmp_path / "in") if saved else dataset.to_parquet(
        tmp_path / "in/data/train-00000-of-00001.parquet"
    )
    expected = [{"transcript": utterance.text, "waveform": utterance.sound} for utterance in SOME]
    check_reader(HubDataset, AsrSettings(input=tmp_path / "in"), [*expected, {"reason": "missing"}])


@pytest.mark.parametrize(
    ("options", "pair"), [([], ("A cat.", "Um gato.")), (["--source-column", "pt_br"], ("Um gato.", "A cat."))]
)
def test_a_moses_zip_of_opus(options, pair, tmp_path):
    with zipfile.ZipFile(tmp_path / "en-pt_br.txt.zip", "w") as archive:
        for name, text in {"en": "A cat.\n", "pt_br": "Um gato.\n", "ids": "a.xml\tb.xml\t1\t1\n"}.items():
            archive.writestr(f"Books.en-pt_br.{name}", text)
        archive.writestr("README", "Books")
    data = prepare("translation", tmp_path / "out", "--input", tmp_path / "en-pt_br.txt.zip", *options)
    assert (*data.references("train", "source_text"), *data.references("train")) == pair
    assert ("only the order of its files' names" in data.printed) == (not options)


def test_moses_files_that_are_named_for_splits(tmp_path):
    for name in ("train", "valid", "Books"):
        for language in ("de", "en"):
            write(tmp_path / f"{name}.de-en.{language}", f"{name} {language}\n")
    expected = [("Books de", "train"), ("train de", "train"), ("valid de", "validation")]
    assert sorted(found(TranslationSettings(input=tmp_path), "source", "split")) == expected
