"""An error's advice works: each case takes the options that the message itself offers, and runs again with them.

The errors of choosing columns, encodings and layouts are followed at the readers' level, in test_columns.py and
test_tables.py, and those of the output folder in test_faults.py.
"""

import re
import shlex

import numpy as np
import pytest

from beam_pipeline import TranslationSettings
from tests.helpers import command, opened, prepare, reasons, records, refusal, tone, write


def transcripts(folder, *texts, header="path,text"):
    for number in range(len(texts)):
        write(folder / f"{number}.wav", tone(0.5 + number / 10))
    rows = "".join(f"{number}.wav,{text}\n" for number, text in enumerate(texts))
    return ["asr", "--input", write(folder / "t.csv", f"{header}\n{rows}")]


def text(folder, content, name="t.tsv"):
    return ["translation", "--input", write(folder / name, content)]


def a_long_test_clip(folder):
    return [*transcripts(folder, "a,train", "b,test", header="path,text,split"), "--max-seconds", 0.55]


def a_long_test_pair(folder):
    return [
        *text(folder, "source\ttarget\tsplit\nA.\tB.\ttrain\nA.\tB.\ttest\na b c d e\tB.\ttest\n"),
        "--max-length",
        4,
    ]


def many_rejects(folder):
    return text(folder, "A.\tB.\nC.\t\nD.\tE.\n")


def blank_splits(folder):
    return text(folder, "source\ttarget\tsplit\nA.\tB.\t\n")


def splits_that_are_none(folder):
    return text(folder, "source\ttarget\tsplit\nA.\tB.\t0\nC.\tD.\t1\n")


def too_fast_for_ctc(folder):
    return transcripts(folder, "a long transcript " * 9)


def channels_that_cancel(folder):
    write(folder / "in/yes/a.wav", np.stack([tone(), -tone()], 1))
    return ["keywords", "--input", folder / "in"]


def no_label_folders(folder):
    write(folder / "in/yes_1.wav", tone(0.1))
    return ["keywords", "--input", folder / "in"]


def durations_as_transcripts(folder):
    return transcripts(folder, "0.5,one", "0.6,two", header="path,text,said")


def lower_case_text_and_an_upper_case_vocabulary(folder):
    vocabulary = write(folder / "tokens.txt", "\n".join(["<pad>", "<unk>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ"]))
    return [*transcripts(folder, "a red hen", "see me"), "--target-vocab", vocabulary]


def upper_case_text_and_a_lower_case_vocabulary(folder):
    return [*text(folder, "A.\tRED HEN\n"), "--target-vocab", write(folder / "words.txt", "red\nhen\n")]


def characters_taken_for_words(folder):
    return [*text(folder, "A cat.\t一只猫\n"), "--target-vocab", write(folder / "words.txt", "一\n只\n猫\n")]


def a_small_vocabulary(folder):
    return [*text(folder, "abcdefghijklmnopqrstuvwxyz.\tB.\n"), "--tokenizer", "sentencepiece", "--vocab-size", 10]


def huge_one_hots(folder):
    words = write(folder / "words.txt", "".join(f"w{number}\n" for number in range(9000)))
    return [*text(folder, "A.\tw1\n"), "--target-vocab", words, "--one-hot", "stored"]


# Each case, with a pattern for every piece of advice that its message must hold.
CASES = {
    a_long_test_clip: [r"--max-seconds [\d.]+\d"],
    a_long_test_pair: [r"--max-length \d+", "--filter-eval"],
    many_rejects: [r"--max-reject-rate [\d.]+\d"],
    blank_splits: ["--split-column none"],
    splits_that_are_none: ["--split-column none"],
    too_fast_for_ctc: ["--no-ctc"],
    channels_that_cancel: [r"--channel \d"],
    no_label_folders: [r"--label-pattern '.*?'"],
    lower_case_text_and_an_upper_case_vocabulary: ["--uppercase", r"--max-unknown-rate \d"],
    upper_case_text_and_a_lower_case_vocabulary: ["--lowercase"],
    characters_taken_for_words: [r"--target-tokenizer \w+"],
    a_small_vocabulary: [r"--vocab-size \d+(?=\.)"],
    huge_one_hots: [r"--one-hot on-load"],
}


@pytest.mark.long
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_the_advice_works(case, tmp_path):
    job, *options = case(tmp_path)
    message = refusal(job, tmp_path / "out", *options)
    for pattern in CASES[case]:
        advice = shlex.split(re.search(pattern, message)[0])
        data = prepare(job, tmp_path / "out", *options, *advice, "--overwrite")
        assert data.splits["train"]
        assert "rate" in pattern or "in train are unknown" not in data.printed


def test_unknown_tokens_are_named_and_the_right_case_gives_the_right_ids(tmp_path):
    job, *options = lower_case_text_and_an_upper_case_vocabulary(tmp_path)
    message = refusal(job, tmp_path / "out", *options)
    assert "80% of the target tokens" in message
    assert "most often 'e'" in message
    assert "--lowercase" not in message
    data = prepare(job, tmp_path / "out", *options, "--uppercase")
    assert sorted(data.decode(row["target_ids"]) for row in records(data.path)) == ["A RED HEN", "SEE ME"]


def test_transcripts_that_are_durations_stop_until_the_column_is_named(tmp_path):
    job, *options = durations_as_transcripts(tmp_path)
    assert "are numbers, such as '0.5' at" in (message := refusal(job, tmp_path / "out", *options))
    assert "--text-column" in message
    assert sorted(prepare(job, tmp_path / "out", *options, "--text-column", "said").references("train")) == [
        "one",
        "two",
    ]


def test_a_reused_graph_offers_no_flag_that_it_would_refuse(made, tmp_path):
    earlier = made("asr")
    job, _, table = transcripts(tmp_path, "a cat", "the red cat sees a small dog")
    options = ["--input", f"test={table}", "--reuse-transform", earlier.path]
    message = refusal(job, tmp_path / "out", *options)
    assert "it has 28 tokens, and the reused graph holds 20" in message
    assert re.findall(r"--[\w-]+", message) == ["--reuse-transform", "--filter-eval"]
    assert reasons(prepare(job, tmp_path / "out", *options, "--filter-eval").path) == {"1.wav": "transcript_too_long"}


def test_a_flag_that_repeats_its_default_is_obeyed_or_refused_beside_a_reused_graph(made, tmp_path):
    earlier = made("keywords", "--normalize", "utterance", "--compression", "gzip")
    options = ["--input", made.root / "keywords", "--reuse-transform", earlier.path]
    assert "--normalize is none, but" in refusal(
        "keywords", tmp_path / "out", *options, "--normalize", "none", status=2
    )
    data = prepare("keywords", tmp_path / "out", *options, "--no-silence", "--compression", "none")
    assert (data.manifest["settings"]["compression"], data.manifest["settings"]["normalize"]) == ("none", "utterance")
    assert command("keywords", "--config", data.path / "dataset.json", "--output", tmp_path / "again")[0] == 0
    assert (tmp_path / "again/train/part-00000-of-00001.tfrecord").read_bytes() == (
        data.path / "train/part-00000-of-00001.tfrecord"
    ).read_bytes()


def test_a_default_that_changes_the_vocabulary_once_it_is_given_makes_the_dataset_again(tmp_path):
    given = ["--input", write(tmp_path / "a.tsv", "one cat\tun chat\n"), "--languages", "en-fr", "--tokenizer", "word"]
    assert "cat" in prepare("translation", tmp_path / "out", *given).vocabulary("target")
    data = prepare("translation", tmp_path / "out", *given, "--no-shared-vocab", "--overwrite")
    assert "cat" not in data.vocabulary("target")


def test_every_warning_of_a_reader_is_kept(tmp_path):
    names = ["train", "train2", "train3", "dev", "test"]
    for name in names:
        rows = [f"This is {name} number {number}.\tC'est {name}, le {number}." for number in range(9)]
        write(tmp_path / f"in/{name}.tsv", "\n".join(["Hello\tBonjour", *rows]))
    job, _ = opened(TranslationSettings(input=str(tmp_path / "in")))
    assert sorted(warning.partition(":1 ")[0] for warning in job.warnings) == sorted(
        f"{tmp_path}/in/{name}.tsv" for name in names
    )
