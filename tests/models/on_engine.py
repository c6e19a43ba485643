"""`score` and `segment` on a real engine, which must give what a local run gives. `make test-engine` runs this.

No hub can be reached from there, so the encoder has random weights.
"""

import os
import shutil

import pytest
import transformers

import tpuprep
from tests.engine.cluster import Cluster
from tests.models import joining
from tests.models.running import prepare, run, utterances, write_table


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    with Cluster(os.environ["TPUPREP_ENGINE"], tmp_path_factory.mktemp("engine"), libraries=()) as cluster:
        yield cluster


def test_score(engine, tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *map(str, range(100))]
    transformers.BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(tmp_path / "model")
    transformers.BertModel(
        transformers.BertConfig(vocab_size=len(words), hidden_size=32, num_hidden_layers=1, num_attention_heads=2)
    ).save_pretrained(tmp_path / "model")
    pairs = [(f"{n % 100} {n // 100}", f"{n % 100} {n // 100} {n % 7}") for n in range(1200)]
    prepare(tmp_path / "ours", "translation", "--input", write_table(tmp_path / "in.csv", ("source", "target"), pairs))
    shutil.copytree(tmp_path / "ours", tmp_path / "local")
    scores = []
    for name, flags in (("ours", engine.flags), ("local", [])):
        run("tpuprep", "score", tmp_path / name, "--with", tmp_path / "model", *flags)
        scores.append(tpuprep.load(tmp_path / name).table().sort_by("id")["score"].to_pylist())
    assert scores[0] == pytest.approx(scores[1], abs=2e-4)
    assert len(set(scores[0])) > 100


def test_segment(engine, corpora, tmp_path):
    joining.join([path for path, _ in utterances(corpora)[:30]], tmp_path / "in/book.flac")
    for name, flags in (("ours", engine.flags), ("local", [])):
        run("tpuprep", "segment", "--input", tmp_path / "in", "--output", tmp_path / name, *flags)
    assert joining.segments_in(tmp_path / "ours") == joining.segments_in(tmp_path / "local")
