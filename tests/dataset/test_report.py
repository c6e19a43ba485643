"""What the report says, and how."""

import re

import pytest

from beam_pipeline.dataset.report import words
from beam_pipeline.dataset.report.charts import charts
from tests.changing import noise, table
from tests.helpers import Page, prepare, write

ARABIC = "BBC تقول إن الطقس جميل اليوم"


@pytest.fixture(scope="module")
def keywords(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rows = [(f"{n}.wav", ("yes", "no", "maybe")[n % 3], "test" if n in (0, 1) else "train") for n in range(12)]
    for number in range(12):
        write(folder / f"{number}.wav", noise(number) * (number != 5))
    given = table(folder / "list.csv", [("path", "label", "split"), *rows, ("gone.wav", "no", "train")])
    return prepare("keywords", folder / "my words", "--input", given, "--max-reject-rate", 0.2)


def test_it_names_the_dataset_the_files_and_the_labels_that_evaluation_lacks(keywords):
    text, corpus = " ".join(Page(keywords.path / "report.html").text.split()), keywords.path.parent
    for expected in (
        "my words: tpuprep keywords report",
        f"{corpus}/list.csv:7 {corpus}/5.wav",
        f"{corpus}/list.csv:14 gone.wav",
        "test lacks 1 label of train, so its scores say nothing of maybe",
        f"tpuprep remove '{keywords.path}' --findings silent",
        "Clip lengths in train",
        "5.0 s",
    ):
        assert expected in text


def test_every_link_leads_somewhere(keywords):
    links = [link for link in Page(keywords.path / "report.html").links if not link.startswith("data:")]
    places = [f"#{name}" for name in re.findall(r'id="(\w+)"', (keywords.path / "report.html").read_text())]
    assert {"#rejects", "rejects.jsonl", "findings.jsonl"} < set(links)
    assert [link for link in links if link not in places and not (keywords.path / link).exists()] == []


def test_a_chart_has_ticks_on_both_axes():
    lengths = {"shortest": 3, "longest": 39, "step": 10, "counts": [70, 0, 1300, 1, 0]}
    split = {"lengths": {"target_ids": lengths}, "real_share": {"target_ids": 0.5}}
    manifest = {"job": "asr", "graph": {"outputs": {"target_ids": {"shape": [40]}}, "inputs": {}}}
    (chart,) = charts({"train": split}, manifest)
    assert chart.title == "Transcript lengths in train"
    assert chart.length_ticks == [(n / 5, str(10 * n)) for n in range(6)]
    assert chart.count_ticks == [(n / 3, label) for n, label in enumerate(("0", "500", "1,000", "1,500"))]
    assert chart.bars[1] == (0.4, 0.2, 1300 / 1500, "from 20 tokens: 1,300")


@pytest.mark.parametrize(
    ("function", "given", "expected"),
    [
        (words.direction, [ARABIC], "rtl"),
        (words.direction, ["مرحبا is how one says hello in Arabic"], "ltr"),
        (words.duration, [21.2], "21 s"),
        (words.duration, [1476], "24.6 min"),
        (words.duration, [36_000], "10.0 hours"),
        (words.language, ["id", {"job": "asr"}], "Indonesian (id)"),
        (words.language, ["en-ar", {"job": "translation"}], "English to Arabic (en-ar)"),
        (words.language, ["mine", {"job": "asr"}], "mine"),
    ],
)
def test_its_words(function, given, expected):
    assert function(*given) == expected


def test_an_arabic_sentence_and_its_tokens_run_from_right_to_left(tmp_path):
    given = table(tmp_path / "a.tsv", [("The BBC says that the weather is fine", ARABIC)] * 3, "\t")
    page = (prepare("translation", tmp_path / "out", "--input", given, "--pack").path / "report.html").read_text()
    assert f'dir="rtl">{ARABIC}<' in page
    assert re.findall(r'<div dir="(\w+)"><span class="token" dir="auto">([^<]*)', page)[:2] == [
        ("ltr", "The"),
        ("rtl", "BBC"),
    ]
