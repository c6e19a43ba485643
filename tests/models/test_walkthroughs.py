"""The walk-throughs that need PyTorch, as the manual has them, but with the smallest Whisper and one step."""

import re
import shlex

import jiwer
import transformers

import tpuprep
from tests.models import joining
from tests.models.running import REPOSITORY, news, run, utterances


def follow(heading, folder):
    """The two texts that it prints at its end."""
    page = (REPOSITORY / "docs/walkthroughs.md").read_text().replace("whisper-small", "whisper-tiny")
    before, code = re.search(rf"## {heading}(.*?)```python\n(.*?)```", page, re.S).groups()
    commands = "".join(re.findall(r"```sh\n(.*?)```", before, re.S))
    for words in filter(None, (shlex.split(line, comments=True) for line in commands.replace("\\\n", "").splitlines())):
        run(*words, cwd=folder)
    printed = run("python", "-c", code.replace("max_steps=1000", "max_steps=1"), cwd=folder)
    (tuned,), (data,) = folder.glob("tuned-*"), map(tpuprep.load, folder.glob("out/*"))
    assert (tuned / "model.safetensors").exists()
    saved, published = map(transformers.AutoTokenizer.from_pretrained, (tuned, data.manifest["model"]["name"]))
    assert saved.tokenize("Hello world") == published.tokenize("Hello world")
    return re.search(r"Written: (.*) \n\w+: (.*)", printed).groups()


def test_whisper_on_recordings(corpora, on_hub, tmp_path):
    on_hub(joining.ALIGNER)
    for split, clips in (("train", utterances(corpora)[4:9]), ("test", utterances(corpora)[9:11])):
        joining.join([path for path, _ in clips], tmp_path / f"lectures/{split}/talk.flac")
        (tmp_path / f"lectures/{split}/talk.txt").write_text(" ".join(f"{text.capitalize()}." for _, text in clips))
    written, heard = follow("Fine-tune Whisper", tmp_path)
    assert jiwer.cer(written.lower(), heard.lower()) < 0.25


def test_a_translator_on_a_cleaned_corpus(corpora, on_hub, tmp_path):
    on_hub("google-t5/t5-small")
    sources, targets = map(list, zip(*news(corpora)[:200], strict=True))
    targets[20], targets[120], targets[50] = targets[120], targets[20], sources[50]
    for name, lines in (("corpus.en", sources), ("corpus.fr", targets)):
        (tmp_path / name).write_text("\n".join(lines))
    written, translated = follow("Clean a parallel corpus", tmp_path)
    assert jiwer.cer(written, translated) < 0.6
    kept = set(tpuprep.load(tmp_path / "out/en-fr").table()["source"].to_pylist())
    assert not kept & {sources[20], sources[50], sources[120]}
    assert len(kept) > 170
