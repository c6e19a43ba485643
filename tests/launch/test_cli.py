import dataclasses
import json
import re

import pytest
from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

from beam_pipeline.dataset.layout import shard_count
from beam_pipeline.dry_run import estimate
from beam_pipeline.settings import JOBS
from beam_pipeline.settings.options import flag
from launch import arguments
from launch.cli import main
from launch.progress import progress_line
from tests import samples
from tests.helpers import (
    Page,
    assert_same_records,
    by_id,
    command,
    prepare,
    python,
    reasons,
    records,
    refusal,
    tone,
    write,
)
from tests.loading import JOBS as OPTIONS
from tpuprep import UsageError

BASE = ["--input", "in", "--output", "out"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["keywrds"], "Did you mean keywords?"),
        (["keywords", "--input", "in"], "needs --output"),
        (["keywords", *BASE, "--overw"], "Did you mean --overwrite?"),
        (["keywords", *BASE, "--temp_loc", "x"], "Did you mean --temp_location?"),
        (["keywords", *BASE, "--pack"], "It is for translation"),
        (["keywords", *BASE, "--dry_run"], "Use --dry-run"),
        (["keywords", *BASE, "stray"], "follows no option"),
        (["keywords", *BASE, "--features", "logmell"], "Did you mean logmel?"),
        (["keywords", *BASE, "--num-shards", "0"], "at least 1"),
        (["keywords", *BASE, "--max-seconds", "nan"], "takes a number"),
        (["keywords", *BASE, "--holdout", "a=0.6,b=0.4"], "less than 1"),
        (["keywords", *BASE, "--holdout", "../up=0.1"], "cannot name a split"),
        (["keywords", *BASE, "--unknown"], "--classes too"),
        (["keywords", *BASE, "--label-pattern", "("], "no regular expression"),
        (["keywords", *BASE, "--no-wait"], "is for Dataflow"),
        (["keywords", *BASE, "--direct_num_workers", "many"], "invalid int value"),
        (["translation", *BASE, "--pack", "--buckets", "2"], "do not go together"),
        (["translation", *BASE, "--target", "test=b"], "one --target for each"),
        (["translation", *BASE, "--encoding", "klingon"], "is unknown"),
    ],
)
def test_bad_usage_is_status_two_and_one_line(words, message):
    status, printed = command(*words)
    assert status == 2
    assert message in printed
    assert printed.count("\n") == 1


@pytest.mark.parametrize("job", [*JOBS, "segment"])
def test_help_starts_with_the_few_options_that_most_people_need(job, capsys):
    with pytest.raises(SystemExit):
        main([job, "--help"])
    parts = capsys.readouterr().out.split("all other options")
    usual, others = (re.findall(r"^  (--[\w-]+)", part, re.M) for part in parts)
    assert usual[:2] == ["--input", "--output"]
    assert len(usual) <= 13
    assert "--local-workers" in others


def test_libraries_that_a_run_does_not_use_are_left_to_the_user_s_code():
    script = """
import sys
from launch import process
with process.importing(None):
    import beam_pipeline.driver
print(sorted({"jax", "scipy", "pymongo", "google.pubsub_v1", "google.cloud.bigquery"} & sys.modules.keys()))
import scipy.signal
print(scipy.signal.convolve([1, 2], [1, 1]).tolist())
"""
    assert python("-c", script).splitlines() == ["[]", "[1, 3, 2]"]


def test_help_and_mistakes_import_nothing_heavy():
    script = """
import sys
from launch.cli import main
assert main(["asr", "--input", "a", "--output", "b", "--seed", "many"]) == 2
try:
    main(["asr", "--help"])
except SystemExit:
    print("heavy:", [name for name in ("tensorflow", "apache_beam", "numpy", "pyarrow") if name in sys.modules])
assert main(["asr", "--input", "a", "--output", "b", "--runner", "X", "--bogus"]) == 2
print("tensorflow:", "tensorflow" in sys.modules)
"""
    printed = python("-c", script)
    assert "--subsampling" in printed
    assert printed.endswith("heavy: []\ntensorflow: False\n")


def test_beams_options_are_all_known_and_none_is_ours():
    known = arguments.beam_flags()
    classes = [kind for kind in PipelineOptions.__subclasses__() if kind.__module__ == PipelineOptions.__module__]
    for kind in classes:
        kind._add_argparse_args(parser := _BeamArgumentParser(add_help=False))
        for action in parser._actions:
            assert all(known[name] == (action.nargs != 0) for name in action.option_strings), action.option_strings
    assert len(classes) > 10
    assert (known["--runner"], known["--streaming"]) == (True, False)
    ours = {flag(field.name) for kind in JOBS.values() for field in dataclasses.fields(kind)} | set(
        arguments.COMMAND_FLAGS
    )
    assert ours & set(known) == {"--update"}  # Beam's replaces a streaming job, and ours are batch jobs.


@pytest.mark.long
def test_a_quiet_run_prints_only_its_own_lines_and_opens_no_connection(tmp_path):
    script = f"""
import os, sys
os.dup2(1, 2)
sys.addaudithook(lambda event, details: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
sys.argv = ["tpuprep", "asr", "--output", "out", *{list(map(str, samples.arguments("asr", tmp_path / "in")))}]
from launch.cli import entry
entry()
"""
    lines = python("-c", script, cwd=tmp_path, env={"TF_CPP_MIN_LOG_LEVEL": "0", "TMPDIR": str(tmp_path)}).splitlines()
    ours = (str(tmp_path), "  ", "checked", "analysed", "shuffled", "written", "Shapes", "Vocab", "Leaks", "Warning: ")
    ours += ("Found speaking_rate", "Those examples are kept", "The report holds", "The dataset")
    assert lines[-1].startswith("The dataset is in")
    assert not list(tmp_path.glob("*.log"))
    assert len(lines) < 16
    assert [line for line in lines if not line.startswith(ours)] == []


def test_progress_gives_a_rate_and_the_time_left():
    counts = {"written": 500, "resumed": 250, "rejected corrupt": 3}
    assert progress_line("written", counts, 2000, 2) == "written 750 of 2,000, 250/s, 0:00:05 left; rejected: 3 corrupt"


@pytest.mark.parametrize(
    ("size", "count"), [(1, 1), (5e6, 2), (15e6, 4), (16e6, 8), (1.024e9, 8), (1.03e9, 16), (7e9, 56), (3e12, 23_440)]
)
def test_shards_come_in_eights_of_up_to_128_mb(size, count):
    assert shard_count(size) == count


def settings_from(tmp_path, content, *flags, job="keywords"):
    return arguments.parse([job, "--config", str(write(tmp_path / "c.yaml", content)), *flags])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_keeps_words_as_words_and_flags_win(encoding, tmp_path):
    text = (
        "input: {train: a, test: [b, c]}\r\noutput: o\r\nclasses: [yes, no, 007]\r\nmax_seconds: 2\r\nnum-shards: 4\r\n"
    )
    text += "holdout:\r\n  dev: 1e-1\r\nsilence: Yes\r\nfeatures:\r\nrunner: DirectRunner\r\n"
    parsed = settings_from(tmp_path, text.encode(encoding), "--num-shards", "9", "--no-silence")
    expected = {"classes": ["yes", "no", "007"], "max_seconds": 2, "num_shards": 9, "holdout": {"dev": 0.1}}
    assert parsed.settings == JOBS["keywords"](input=["train=a", "test=b", "test=c"], output="o", **expected)
    assert parsed.beam_args == ["--runner=DirectRunner"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("seed: 1\nmax-secnds: 2\n", r"c.yaml:2: .*Did you mean max-seconds\?"),
        ("seed: 1\nSeed: 2\n", "c.yaml:2: Seed is set twice"),
        ("seed: many\n", "c.yaml:1: --seed takes a whole number"),
        ("holdout:\n\ttest: 0.1\n", "c.yaml:2 .*spaces instead of tabs"),
        ("seed:1\n", "a space after each colon"),
        ("classes: " + "[" * 5000 + "]" * 5000, "nests deeper"),
        ("classes: é".encode("cp1252"), "Save it as UTF-8"),
    ],
    ids=range(7),
)
def test_a_bad_config_names_its_line(content, words, tmp_path):
    with pytest.raises(UsageError, match=words):
        settings_from(tmp_path, content)


@pytest.mark.long
@pytest.mark.parametrize("job", OPTIONS)
def test_a_finished_runs_settings_and_its_transform_give_it_again(job, made, tmp_path):
    data = made(job, *OPTIONS[job])
    assert_same_records(prepare(job, tmp_path / "again", "--config", data.path / "dataset.json").path, data.path)
    reused = prepare(job, tmp_path / "reused", *samples.arguments(job, made.root / job), "--reuse-transform", data.path)
    assert_same_records(reused.path, data.path)
    assert (reused.path / "transform_fn/saved_model.pb").read_bytes() == (
        data.path / "transform_fn/saved_model.pb"
    ).read_bytes()


def test_a_reused_transform_analyses_nothing_and_cannot_be_contradicted(made, tmp_path):
    earlier = made("translation", "--max-length", 12)
    options = [
        "--input",
        f"new={write(tmp_path / 't.tsv', 'zebra cat' + chr(9) + 'CAT')}",
        "--reuse-transform",
        earlier.path,
    ]
    assert "built with 12" in refusal("translation", tmp_path / "out", *options, "--max-length", 13, status=2)
    data = prepare("translation", tmp_path / "out", *options)
    assert data.decode(records(data.path, "new")[0]["source_ids"], "source") == "<unk> cat"

    for label in ("mid", "new"):
        write(tmp_path / f"in/{label}/1.wav", tone())
    data = prepare(
        "keywords",
        tmp_path / "k",
        "--input",
        tmp_path / "in",
        "--reuse-transform",
        made("keywords").path,
        "--max-reject-rate",
        0.5,
    )
    assert by_id(data.path)["mid/1.wav"]["label"] == 2
    assert reasons(data.path) == {"new/1.wav": "unknown_label"}


@pytest.mark.parametrize("job", OPTIONS)
def test_inspect_prints_python_that_runs(job, made):
    data = made(job, *OPTIONS[job])
    status, printed = command("inspect", data.path)
    shown = json.loads(command("inspect", data.path, "--json")[1])
    assert status == 0
    assert shown["examples"][0]["id"] == records(data.path)[0]["id"]
    assert shown["examples"][0]["id"] in printed
    exec(shown["python"], names := {})
    assert names["steps"] >= 1
    assert "weight" in next(iter(names["batches"]))


@pytest.mark.parametrize(
    ("job", "source", "options"),
    [
        (
            "keywords",
            "fsdd",
            ["--label-pattern", "^.", "--compression", "gzip", "--holdout", "test=0.1", "--features", "mfcc"],
        ),
        ("translation", "tatoeba/cmn.txt", ["--buckets", 4, "--tokenizer", "char", "--max-length", 200]),
        ("asr", "LibriSpeech", []),
    ],
)
def test_a_dry_run_is_within_a_fifth_and_writes_nothing(job, source, options, corpora, tmp_path):
    words = ["--input", corpora / source, *options]
    status, printed = command(job, *words, "--output", tmp_path / "out", "--dry-run")
    assert status == 0
    assert "Nothing was written" in printed
    assert not (tmp_path / "out").exists()
    guess, data = (
        estimate(arguments.parse([job, *map(str, words), "--dry-run"]).settings),
        prepare(job, tmp_path / "out", *words),
    )
    assert guess.features == data.manifest["features"]
    for name, split in data.manifest["splits"].items():
        real = {
            "examples": split["examples"],
            "bytes": sum(shard["bytes"] for shard in split["shards"]),
            "shards": len(split["shards"]),
        }
        assert {key: guess.splits[name][key] for key in real} == pytest.approx(real, rel=0.2)


def test_a_dry_run_on_nothing_usable_says_so(tmp_path):
    write(tmp_path / "in/yes/a.wav", "no audio")
    assert "yes/a.wav: the file starts with" in refusal(
        "keywords", tmp_path / "out", "--input", tmp_path / "in", "--dry-run"
    )


def test_corpus_text_stays_text_in_the_report_and_the_terminal(tmp_path):
    hostile = "<script>alert(1)</script>\x1b[2J[bold]{{7*7}}"
    write(tmp_path / "a.wav", tone(2))
    write(tmp_path / "b.wav", tone(0.2))
    table = write(tmp_path / "t.tsv", f"a.wav\t{hostile}\nb.wav\tb\nb.wav\tb\n<img src=x onerror=1>\x1b[2J.wav\tb\n")
    message = refusal("asr", tmp_path / "out", "--input", table)
    data = prepare("asr", tmp_path / "out", "--input", table, "--max-reject-rate", 0.5)
    shown = command("inspect", data.path)[1]
    assert "\x1b" not in message + data.printed + shown
    assert "\\x1b[2J[bold]" in shown
    page = Page(data.path / "report.html")
    assert hostile in page.text
    assert "script" not in page.tags
    assert {link.partition(";")[0] for link in page.links if link[0] != "#"} == {
        "data:image/jpeg",
        "data:audio/wav",
        *("dataset.json", "findings.jsonl", "rejects.jsonl"),
    }
    assert page.text.index("of frames are padding: try --buckets 8") < page.text.index("Splits")
    assert "SpecAugment" in page.text
