"""Headers, quoting, text and times are known or asked for, wherever in a table the evidence stands."""

import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_pipeline import AsrSettings, KeywordsSettings, TranslationSettings
from beam_pipeline.jobs.fields.label import _with_several_labels
from tests.helpers import admitted, opened, pairs_in, prepare, rows_of, tone, write
from tpuprep import TpuprepError, UsageError

PAIRS = [(f"The door {number} is open.", f"La porte {number} est ouverte.") for number in range(30)]
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)


@pytest.mark.parametrize("header", ["text_a\ttext_b", "sentence1\tsentence2", "en_text\tfr_text", "srcText\ttgtText"])
def test_names_that_only_a_header_has(header, tmp_path):
    assert pairs_in(write(tmp_path / "t.tsv", f"{header}\n{TSV}")) == PAIRS


@pytest.mark.parametrize(
    "first", ["Question\tAnswer", "complex\tsimple", "English\tTwi", "ours_v2\tTheirs", "原文\t译文"]
)
def test_a_first_row_that_could_be_either_is_asked_about(first, tmp_path):
    path = write(tmp_path / "t.tsv", f"{first}\n{TSV}")
    with pytest.raises(TpuprepError, match="t.tsv:1 may be a header or a pair.*--header yes or --header no"):
        pairs_in(path)
    assert pairs_in(path, header="yes") == PAIRS
    assert pairs_in(path, header="no") == [tuple(first.split("\t")), *PAIRS]


@pytest.mark.parametrize("text", [f"Hello\tBonjour\n{TSV}", "answer\tréponse\ntea\tthé\ncat\tchat\n"])
def test_a_short_first_pair_needs_no_flag(text, tmp_path):
    assert len(pairs_in(write(tmp_path / "t.tsv", text))) == text.count("\n")


@pytest.mark.parametrize("place", [0, 3, 6000])
@pytest.mark.parametrize(
    ("lines", "wanted"),
    [
        (['"He said ""go""."\tIl dit.', '"Well, no."\tNon.'], ['He said "go".', "Well, no."]),
        (['He said "go".\tIl dit.', '"Well, no."\tNon.'], ['He said "go".', '"Well, no."']),
        (['"Two\nlines."\tDeux.'], ["Two\nlines."]),
    ],
)
def test_quoting_does_not_depend_on_where_its_evidence_stands(lines, wanted, place, tmp_path):
    rows = ["Yes, yes.\tOui."] * 6000
    rows[place:place] = lines[:1]
    found = pairs_in(write(tmp_path / "t.tsv", "\n".join(rows + lines[1:])))
    assert [source for source, _ in found if source != "Yes, yes."] == wanted


def test_signs_of_both_kinds_of_quoting_are_asked_about(tmp_path):
    path = write(tmp_path / "t.tsv", f'"A ""b""."\tC.\n{TSV}A 5" nail.\tUn clou.\n')
    with pytest.raises(TpuprepError, match="(?s)--quotes csv or --quotes text.*line 1: .*line 32: "):
        pairs_in(path)
    assert [pairs_in(path, quotes=quotes)[0][0] for quotes in ("csv", "text")] == ['A "b".', '"A ""b""."']


@pytest.mark.parametrize("origin", [lambda n: ["web", "books"][n % 2], lambda n: f"https://example.org/{n}", str])
def test_a_column_called_source_may_only_say_where_a_pair_came_from(origin, tmp_path):
    rows = "".join(f"{origin(n)}\t{source}\t{target}\n" for n, (source, target) in enumerate(PAIRS))
    path = write(tmp_path / "t.tsv", f"source\tsentence_text\ttarget\n{rows}")
    with pytest.raises(TpuprepError, match="which column holds the source.*--source-column"):
        pairs_in(path)
    assert pairs_in(path, source_column="sentence_text") == PAIRS


def test_named_sides_need_no_flag_beside_notes(tmp_path):
    rows = "".join(f"{source}\t{target}\tChecked on day {n}.\n" for n, (source, target) in enumerate(PAIRS))
    assert pairs_in(write(tmp_path / "t.tsv", f"source\ttarget\tcomment\n{rows}")) == PAIRS


def test_placeholders_are_rejected_and_words_like_them_are_text(tmp_path):
    path = write(tmp_path / "t.tsv", "A.\t__NULL__\n\\N\tB.\nC.\t#N/A \nD.\tnull\nNA\tE.\n")
    assert [row["reason"] for row in admitted(TranslationSettings(input=path))] == ["placeholder"] * 3 + [None] * 2
    path = write(tmp_path / "t.jsonl", json.dumps({"en": "A.", "fr": float("nan")}))
    assert [row["reason"] for row in admitted(TranslationSettings(input=path))] == ["empty_text"]


def test_inputs_in_opposite_order_are_found_in_real_text(corpora, tmp_path):
    text = {
        name: (corpora / f"ntrex/newstest2019-{file}.txt").read_text().split("\n")
        for name, file in {"en": "src.eng", "fr": "ref.fra", "de": "ref.deu", "zh": "ref.zho-CN"}.items()
    }

    def inputs(*directions, size):
        starts = random.Random(size).sample(range(0, 1700, 200), len(directions))
        tables = [
            "".join(f"{text[a][n]}\t{text[b][n]}\n" for n in range(start, start + size))
            for (a, b), start in zip(directions, starts, strict=True)
        ]
        return TranslationSettings(input=[write(tmp_path / f"{n}.tsv", content) for n, content in enumerate(tables)])

    for size in (10, 30, 200):
        for other in ("fr", "de", "zh"):
            with pytest.raises(TpuprepError, match="opposite order"):
                opened(settings := inputs(("en", other), (other, "en"), size=size))
            assert "opposite order" in opened(settings.changed(source_column="1", target_column="2")).job.warnings[0]
        for directions in (
            [("en", "fr")] * 3,
            [("de", "en"), ("en", "fr")],
            [("en", "fr"), ("en", "zh"), ("de", "fr")],
        ):
            assert not opened(inputs(*directions, size=size)).job.warnings


def test_talks_lose_their_tags_even_where_one_side_has_more(tmp_path):
    source = write(tmp_path / "a", '<doc docid="1">\n<url>u</url>\n<title>T</title>\nOne.\n<b>Two.</b>\n</doc>\n')
    target = write(
        tmp_path / "b",
        '<doc docid="1">\n<url>u</url>\n<title>T</title>\n<reviewer href="x">R</reviewer>\nUn.\n<b>Deux.</b>\n</doc>\n',
    )
    assert pairs_in(source, target=target) == [
        *["markup"] * 3,
        ("One.", "Un."),
        ("<b>Two.</b>", "<b>Deux.</b>"),
        "markup",
    ]


def test_sgm_segments_are_paired_by_id_and_all_accounted_for(tmp_path):
    source = write(
        tmp_path / "a", '<srcset><doc docid=a>\n<seg id="1">R&D &amp; 1<2\nmore</seg>\n<seg id="2">Alone</seg></doc>'
    )
    target = write(tmp_path / "b", "<refset><doc docid='a'>\n<seg id=3>Seul</seg><seg id=1>Un</seg>\n</doc>")
    assert pairs_in(source, target=target) == [("R&D & 1<2 more", "Un"), "no_partner", "no_partner"]


def test_a_tmx_region_is_obeyed_and_a_control_character_is_text(tmp_path):
    def unit(tag, text):
        return f'<tu><tuv xml:lang="en"><seg>Door</seg></tuv><tuv xml:lang="{tag}"><seg>{text}</seg></tuv></tu>'

    path = write(tmp_path / "m.tmx", "<tmx>" + unit("pt-PT", "a\x0bb&#x1;") * 300 + unit("pt-BR", "c") + "</tmx>")
    assert [target for _, target in pairs_in(path, target_column="pt-BR")] == [None] * 300 + ["c"]
    assert pairs_in(path, target_column="pt_PT")[299:] == [("Door", "a\x0bb\x01"), ("Door", None)]
    assert "mixes pt-pt and pt-br" in opened(TranslationSettings(input=path)).job.warnings[0]


def test_a_tmx_is_in_the_encoding_that_it_declares(tmp_path):
    units = '<tu><tuv lang="en"><seg>Cat</seg></tuv><tuv lang="ja"><seg>猫</seg></tuv></tu>'
    content = f'<?xml version="1.0" encoding="Shift_JIS"?><tmx>{units}</tmx>'.encode("shift_jis")
    assert pairs_in(write(tmp_path / "m.tmx", content)) == [("Cat", "猫")]


# The user's word.


def test_an_encoding_is_obeyed_or_refused(tmp_path):
    assert "é".encode().decode("gbk") == "茅"
    assert pairs_in(write(tmp_path / "t.tsv", "thatch\t茅\n".encode("gbk")), encoding="gbk") == [("thatch", "茅")]
    with pytest.raises(TpuprepError, match=f"starts as UTF-16 does.*--encoding-of {tmp_path}/t.tsv=utf-16"):
        pairs_in(write(tmp_path / "t.tsv", "tea\tthé\n".encode("utf-16")), encoding="cp1252")


def test_a_separator_is_obeyed_over_the_files_own_hint(tmp_path):
    assert pairs_in(write(tmp_path / "t.csv", "sep=,\nA, a.;B, b.\n"), separator="semicolon") == [("A, a.", "B, b.")]


@pytest.mark.parametrize(
    "given", [{"source_column": "en"}, {"header": "yes"}, {"quotes": "csv"}, {"split_column": "3"}, {"format": "tsv"}]
)
def test_a_flag_that_no_reader_acts_on_is_refused(given, tmp_path):
    with pytest.raises(UsageError, match="has no effect"):
        pairs_in(write(tmp_path / "a", TSV), target=write(tmp_path / "b", TSV), **given)


# Audio tables.


@pytest.fixture
def talk(tmp_path):
    """A folder with talk.wav, 8 s at 8 kHz, and three clips of a second."""
    write(tmp_path / "talk.wav", tone(8, rate=8000), 8000)
    for number in range(3):
        write(tmp_path / f"wavs/c{number}.wav", tone(1))
    return tmp_path


def spans(folder, table, name="t.csv", **settings):
    rows = rows_of(AsrSettings(input=write(folder / name, table), **settings))
    return [row["reason"] or (row["start"], row["duration"]) for row in rows]


@pytest.mark.parametrize(
    ("names", "first", "second"),
    [
        ("begin_time,end_time", "0,1.5", "2,4"),
        ("Start (ms),End (ms)", "0,1500", "2000,4000"),
        ("start_sample,end_sample", "0,12000", "16000,32000"),
        ("onset,offset", "0,1.5", "2,4"),
        ("tmin,tmax", "0,1.5", "2,4"),
        ("segStart,segEnd", "0:00.0,0:01.5", "00:00:02,00:00:04"),
        ("start_offset,end_offset", "0,1.5", "2,4"),
        ("offset,dur", ",1.5", "2,2"),
        ("start,length", "0,1.5", "2,2"),
        ("ID,duration,start,stop", "a,8.0,0,12000", "b,8.0,16000,32000"),
    ],
)
def test_times_by_their_names(names, first, second, talk):
    table = f"wav,{names},text\ntalk.wav,{first},one\ntalk.wav,{second},two\n"
    assert spans(talk, table) == [(0, 1.5), (2, 2)]
    assert spans(talk, table, start_column="none") == [(None, None)] * 2


def test_speechbrain_s_json_has_times_in_samples_inside_wav(talk):
    entries = {
        "a": {"wav": {"file": "{data_root}/talk.wav", "start": 8000, "stop": 12_000}, "wrd": "one"},
        "b": {"wav": {"file": "$data_root/talk.wav", "start": 16_000, "stop": 16_000}, "wrd": "two"},
    }
    rows = rows_of(AsrSettings(input=write(talk / "t.json", json.dumps(entries))))
    assert [(row["id"], row["start"], row["duration"], row["transcript"]) for row in rows] == [
        ("a", 1, 0.5, "one"),
        ("b", 2, None, "two"),
    ]


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_an_offset_that_first_shows_far_down_makes_every_row_a_segment(kind, talk):
    rows = [{"path": "talk.wav", "duration": 2, "text": "a"}] * 300 + [
        {"path": "talk.wav", "duration": 1, "text": "b", "start": 5}
    ]
    table = "path,duration,text,start\n" + "".join(
        f"talk.wav,{r['duration']},{r['text']},{r.get('start', '')}\n" for r in rows
    )
    assert spans(talk, table if kind == "csv" else "\n".join(map(json.dumps, rows)), f"t.{kind}") == [(0, 2)] * 300 + [
        (5, 1)
    ]


def test_times_in_another_unit_are_asked_about(talk):
    table = "path,start,end,text\ntalk.wav,500,1500,one\ntalk.wav,6000,7000,two\n"
    with pytest.raises(TpuprepError, match="do not fit as seconds.*lasts 8 s.*--time-unit ms"):
        spans(talk, table)
    assert spans(talk, table, time_unit="ms") == [(0.5, 1), (6, 1)]


@pytest.mark.parametrize("header", ["path,t_in,t_out,text\n", ""])
def test_rows_that_share_a_recording_and_have_unknown_times_are_asked_about(header, talk):
    table = f"{header}talk.wav,0.5,1.5,one\ntalk.wav,6,7,two\n"
    start, end = ("t_in", "t_out") if header else ("2", "3")
    with pytest.raises(TpuprepError, match=f"2 rows name talk.wav.*--start-column {start} --end-column {end}"):
        spans(talk, table)
    assert spans(talk, table, start_column=start, end_column=end) == [(0.5, 1), (6, 1)]


def test_a_start_that_is_blank_or_infinite_is_not_zero(talk):
    assert spans(talk, "path,start,end,text\ntalk.wav,1,2,a\ntalk.wav,,4,b\n") == [(1, 1), "bad_segment"]
    rows = [{"path": "talk.wav", "offset": start, "duration": 1, "text": "a"} for start in (1, 2, float("inf"))]
    assert spans(talk, "\n".join(map(json.dumps, rows))) == [(1, 1), (2, 1), "bad_segment"]


def test_columns_that_are_copies_need_no_flag_unless_a_late_row_differs(talk):
    table = "wav,path,text,transcript\n" + "talk.wav,talk.wav,a,a\n" * 3000
    assert len(spans(talk, table)) == 3000
    with pytest.raises(TpuprepError, match="which column holds the transcripts"):
        spans(talk, table + "talk.wav,talk.wav,a,b\n")


def test_an_end_and_a_duration_that_disagree(talk):
    table = "path,start,end,duration,text\ntalk.wav,1,2,8,one\n"
    assert spans(talk, table) == ["bad_segment"]
    assert spans(talk, table, duration_column="none") == [(1, 1)]
    with pytest.raises(TpuprepError, match="which column holds the start"):
        spans(talk, "path,start,begin_time,end,text\ntalk.wav,1,2,3,one\n")


@pytest.mark.parametrize("times", [["0,1", "0.3,1.3", "70,71"], ["0,1000", "300,1300", "70000,71000"]])
def test_clips_that_are_cut_already_are_read_whole_and_a_long_one_among_them_is_not(times, talk):
    table = "path,begin_time,end_time,text\n" + "".join(f"c{n}.wav,{span},take\n" for n, span in enumerate(times))
    assert spans(talk, table) == [(None, None)] * 3
    assert "read whole" in opened(AsrSettings(input=talk / "t.csv")).job.warnings[0]
    for number in range(3, 210):
        (talk / f"wavs/c{number}.wav").symlink_to("c0.wav")
    table += "".join(f"c{n}.wav,{times[1]},take\n" for n in range(3, 210)) + f"../talk.wav,{times[1]},take\n"
    assert spans(talk, table)[-2:] == [(None, None), "bad_segment"]


@pytest.mark.parametrize(
    ("row", "wanted"),
    [
        ("{text}|1.{n}", "text"),
        ("{text}|speaker{n}", "text"),
        ("ann|{text}", "text"),
        ("{text}|{text}!", "text!"),
        ("{text}|", "text"),
    ],
)
def test_the_third_column_of_ljspeech_is_the_text_only_if_it_is_text(row, wanted, talk):
    table = "".join(f"c{n}|{row.format(text=f'the clip {n}', n=n)}\n" for n in range(3))
    rows = rows_of(AsrSettings(input=write(talk / "metadata.csv", table).parent))
    assert [row["transcript"] for row in rows] == [wanted.replace("text", f"the clip {n}") for n in range(3)]


def test_transcripts_in_files_of_their_own(talk):
    write(talk / "txt/0.txt", "one\ntwo\n")
    rows = [{"audio_filepath": f"wavs/c{n}.wav", "text_filepath": f"txt/{n}.txt"} for n in range(2)]
    rows.append({"audio_filepath": "wavs/c2.wav", "text": "three"})
    for some, wanted in ((rows[:2], ["one two", "no_transcript"]), (rows, ["one two", "no_transcript", "three"])):
        found = rows_of(AsrSettings(input=write(talk / "m.json", "\n".join(map(json.dumps, some)))))
        assert [row["reason"] or row["transcript"] for row in found] == wanted


def test_the_column_flags_and_none(talk):
    path = write(talk / "t.csv", "who,utt_id,clip_no,part,speaker,path,text\nann,u1,7,dev,bob,c0.wav,hi\n")
    (row,) = rows_of(AsrSettings(input=path, id_column="clip_no", speaker_column="who", split_column="4"))
    assert (row["id"], row["speaker"], row["split"]) == ("7", "ann", "validation")
    (row,) = rows_of(AsrSettings(input=path, id_column="none", speaker_column="none", split_column="none"))
    assert (row["id"], row["speaker"], row["split"]) == ("wavs/c0.wav", None, "train")


def test_an_audio_root_wins_over_a_clip_of_the_same_name_beside_the_manifest(talk):
    write(talk / "lists/c0.wav", tone(0.1))
    (row,) = rows_of(AsrSettings(input=write(talk / "lists/t.csv", "c0.wav,hi\n"), audio_root=talk / "wavs"))
    assert (row["id"], row["audio"]) == ("c0.wav", f"{talk}/wavs/c0.wav")


def test_a_manifest_whose_first_files_are_all_missing_still_finds_the_rest(talk):
    rows = rows_of(AsrSettings(input=write(talk / "t.csv", "gone.wav,a\n" * 250 + "c1.wav,a\n" * 9)))
    assert rows[-1]["audio"] == f"{talk}/wavs/c1.wav"


@pytest.mark.parametrize("channel", [1, 2])
def test_kaldi_s_channels(channel, tmp_path):
    write(tmp_path / "a.sph", np.stack([tone(), tone(hz=900)], 1), format="NIST")
    write(tmp_path / "wav.scp", f"a sph2pipe -f wav -p -c {channel} a.sph |\nb a.sph\n")
    write(tmp_path / "segments", f"u a 0 1\nv b 0 1 {channel - 1}\n")
    write(tmp_path / "text", "u one\nv two\n")
    assert [row["channel"] for row in rows_of(AsrSettings(input=tmp_path))] == [channel] * 2
    assert {row["reason"] for row in admitted(AsrSettings(input=tmp_path, channel=1))} == {
        None if channel == 1 else "no_channel"
    }


@pytest.mark.parametrize(
    ("table", "is_asked"),
    [
        ("name,fold,class\n0.wav,1,dog\n1.wav,1,cat\n2.wav,2,dog\n", True),
        ("0,dog\n1,cat\n2,dog\n", True),
        ("name,class\n0.wav,{0}\n1.wav,{0}\n2.wav,{1}\n", False),
    ],
)
def test_a_table_that_labels_the_clips_otherwise_than_their_folders(table, is_asked, tmp_path):
    for number, folder in enumerate(("fold1", "fold1", "fold2")):
        write(tmp_path / f"audio/{folder}/{number}.wav", b"")
    path = write(tmp_path / "meta/clips.csv", table.format("fold1", "fold2"))
    if is_asked:
        with pytest.raises(TpuprepError, match=f"0.wav is in the folder fold1.*--input {path} --audio-root {tmp_path}"):
            opened(KeywordsSettings(input=tmp_path))
        rows = rows_of(KeywordsSettings(input=path, audio_root=tmp_path, audio_column="1"))
        assert [(row["id"], row["label"]) for row in rows][1:] == [
            ("audio/fold1/1.wav", "cat"),
            ("audio/fold2/2.wav", "dog"),
        ]
    rows = rows_of(KeywordsSettings(input=tmp_path, format="folders" if is_asked else None))
    assert [row["label"] for row in rows] == ["fold1", "fold1", "fold2"]


def test_a_table_of_other_facts_beside_label_folders_needs_no_flag(tmp_path):
    for number, folder in enumerate(("yes", "yes", "no")):
        write(tmp_path / f"{folder}/{number}.wav", b"")
    write(tmp_path / "info.csv", "file,speaker,gender,seconds\nyes/0.wav,a,f,1\nyes/1.wav,b,m,1\nno/2.wav,a,f,2\n")
    assert [row["label"] for row in rows_of(KeywordsSettings(input=tmp_path))] == ["no", "yes", "yes"]


PAIR = {"en": "A cat.", "fr": "Un chat."}


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (
            "id,translation\n" + "".join(f'{n},"{PAIR}"\n' for n in range(3)),
            "printed lists",
        ),
        ("source,target\n" + "".join(f"A cat {n}.,\"['Un chat.', 'Le chat.']\"\n" for n in range(3)), "printed lists"),
        ("source,target\n" + "en,fr\n" * 5, "codes of languages"),
        (
            "source,target,french\n" + "".join(f"A cat {n}.,{n % 2},Un chat {n}.\n" for n in range(3)),
            "numbers|cannot tell",
        ),
        ("id,translation\n" + "".join(f"{n},Un chat {n}.\n" for n in range(3)), "cannot tell"),
    ],
)
def test_a_side_that_does_not_hold_what_its_name_promises_is_a_question(table, kind, tmp_path):
    with pytest.raises(TpuprepError, match=kind):
        opened(TranslationSettings(input=write(tmp_path / "a.csv", table)))


@pytest.mark.parametrize(("cell", "kind"), [("{n}", "numbers"), ("S00{n}", "ids"), ("txt/{n}.txt", "paths")])
def test_a_transcript_that_does_not_is_a_question_that_the_flag_settles(cell, kind, tmp_path):
    write(tmp_path / "a.wav", tone(0.1))
    path = write(
        tmp_path / "a.csv", "path,sentence,said\n" + "".join(f"a.wav,{cell.format(n=n)},a cat {n}\n" for n in range(3))
    )
    with pytest.raises(TpuprepError, match=f"2 \\(sentence\\) would be the transcripts, but it holds {kind}"):
        opened(AsrSettings(input=path))
    assert rows_of(AsrSettings(input=path, text_column="said"))[0]["transcript"] == "a cat 0"


def test_a_column_called_file_is_not_taken_for_the_audio_beside_one_of_paths(tmp_path):
    for name in ("book", "a"):
        write(tmp_path / f"{name}.wav", tone(0.1))
    with pytest.raises(TpuprepError, match="which column holds the audio paths"):
        opened(AsrSettings(input=write(tmp_path / "a.csv", "file,segment,text\nbook,a.wav,a cat\n")))


def test_no_other_column_stands_in_for_one_of_lists(tmp_path):
    write(tmp_path / "a.wav", tone(0.1))
    pq.write_table(pa.table({"path": ["a.wav"], "labels": [["cat", "dog"]], "site": ["farm"]}), tmp_path / "a.parquet")
    with pytest.raises(TpuprepError, match="its column labels holds lists"):
        opened(KeywordsSettings(input=tmp_path / "a.parquet"))


@pytest.mark.parametrize(
    ("labels", "several"),
    [
        (["cat,dog", "dog, hen", "cat;hen"], 3),
        (["cat", "dog", "cat dog"], 1),
        (["cat", "dog", "cat+dog"], 1),
        (["['cat']", "['cat', 'dog']", "[1 2]"], 3),
        (["lights on", "lights off", "music on", "music off"], 0),
        (["Chewing, mastication", "Dog, small", "Dog, large"], 0),
    ],
)
def test_cells_with_several_labels_are_told_from_labels_of_several_words(labels, several):
    assert len(_with_several_labels(labels)) == several


def test_several_labels_and_printed_objects_are_warned_of_in_columns_that_the_user_has_named(tmp_path):
    write(tmp_path / "a.wav", tone(0.5))
    path = write(tmp_path / "a.tsv", "path\ttags\na.wav\tcat\na.wav\tdog\na.wav\tcat,dog\n")
    assert (
        "such as 'cat,dog', look like several"
        in prepare("keywords", tmp_path / "a", "--input", path, "--label-column", "tags").printed
    )
    path = write(
        tmp_path / "b.tsv",
        "source\ttarget\nA cat.\t[Music] Un chat.\nA dog.\t{'fr': 'Un chien.'}\nA hen.\tUne poule.\n",
    )
    assert "1 target may be a printed list or dict" in prepare("translation", tmp_path / "b", "--input", path).printed
