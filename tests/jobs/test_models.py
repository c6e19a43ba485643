"""`--model`, from the command to the batches, against Transformers' processors."""

import json
import shutil

import numpy as np
import pytest
import soundfile
import tensorflow as tf
import transformers

import tpuprep
from beam_pipeline import AsrSettings, TranslationSettings
from beam_pipeline.jobs.pretrained.files import in_folder
from launch.arguments import parse
from tests import cloud, samples, stand_ins
from tests.helpers import (
    RATE,
    assert_same_records,
    by_id,
    command,
    opened,
    prepare,
    python,
    reasons,
    refusal,
    tone,
    write,
)
from tests.loading import ONCE, real
from tests.samples import clips_table
from tpuprep import TpuprepError, UsageError

PAIRS = [("Go.", "Va\u202f!"), ("I'm  here, 1000 times.", "Je suis l\xe0."), ("a red cat", "un chat rouge ")]


def only_batch(data, size, split="train", **options):
    (batch,) = data.numpy_iterator(split, size, **ONCE | options)
    return batch


@pytest.fixture(scope="module")
def read_speech(corpora, tmp_path_factory):
    """A manifest of five utterances of LibriSpeech, and their samples by their transcripts."""
    listing = sorted(corpora.glob("LibriSpeech/train-clean-5/*/*/*.trans.txt"))[0]
    lines = [line.split(" ", 1) for line in listing.read_text().splitlines()[:5]]
    paths = {text.capitalize(): listing.parent / f"{name}.flac" for name, text in lines}
    rows = "".join(json.dumps({"audio": str(path), "text": text}) + "\n" for text, path in paths.items())
    manifest = write(tmp_path_factory.mktemp("speech") / "rows.jsonl", rows)
    return manifest, {text: soundfile.read(path, dtype="float32")[0] for text, path in paths.items()}


def test_whisper_gets_what_its_processor_gives(read_speech, model, tmp_path):
    manifest, clips = read_speech
    processor = transformers.AutoProcessor.from_pretrained(
        model("openai/whisper-tiny"), language="en", task="transcribe"
    )
    data = prepare("asr", tmp_path, "--input", manifest, "--model", "openai/whisper-tiny", "--language", "en")
    assert data.manifest["model"]["revision"] == model("openai/whisper-tiny").name in data.printed
    batch, texts = only_batch(data, 6), data.references("train")
    assert batch.keys() == {"input_features", "labels", "decoder_input_ids"}
    assert batch["labels"].dtype == np.int64
    wanted = processor.feature_extractor([clips[text] for text in texts], sampling_rate=RATE).input_features
    np.testing.assert_allclose(batch["input_features"][:5], wanted, atol=1e-3, rtol=0)
    ids = processor.tokenizer([f" {text}" for text in texts]).input_ids
    assert real(batch["labels"]) == [*(row[1:] for row in ids), []]
    assert ids[0][:4] == [50258, 50259, 50359, 50363]
    assert ids[0][-1] == 50257
    assert [
        row[: len(row_ids) - 1].tolist() for row, row_ids in zip(batch["decoder_input_ids"], ids, strict=False)
    ] == [row_ids[:-1] for row_ids in ids]
    assert data.decode(batch["labels"][:5]) == data.decode(ids) == texts
    assert data.decode([*processor.get_prompt_ids("Before that"), *ids[0], 50257, 13]) == texts[0]
    assert data.manifest["splits"]["train"]["unknown_rate"] == {"target": 0}
    assert not data.manifest["warnings"]
    kept = transformers.AutoProcessor.from_pretrained(tmp_path / "vocab/model")
    assert kept.tokenizer(" Go.", add_special_tokens=False).input_ids == [1037, 13]
    assert command("verify", tmp_path)[0] == 0
    larger = ["--config", tmp_path / "dataset.json", "--model", stand_ins.whisper(tmp_path / "larger", 128)]
    assert opened(parse(list(map(str, ["asr", *larger, "--dry-run"]))).settings)[0].settings["mel_bands"] == 128
    assert (
        "AutoModelForSpeechSeq2Seq.from_pretrained('openai/whisper-tiny', revision=" in command("inspect", tmp_path)[1]
    )


def test_wav2vec2_gets_what_its_processor_gives(read_speech, model, tmp_path):
    (manifest, clips), folder = read_speech, model("facebook/wav2vec2-base-960h")
    processor = transformers.AutoProcessor.from_pretrained(folder)
    data = prepare("asr", tmp_path, "--input", manifest, "--model", folder)
    batch, texts = only_batch(data, 8), data.references("train")
    assert batch.keys() == {"input_values", "labels"}
    assert len(batch["labels"]) == 5
    for text, values in zip(texts, batch["input_values"], strict=True):
        (wanted,) = processor.feature_extractor(clips[text], sampling_rate=RATE).input_values
        np.testing.assert_allclose(values, np.pad(wanted, (0, len(values) - len(wanted))), atol=1e-3, rtol=0)
    assert real(batch["labels"]) == processor.tokenizer([text.upper() for text in texts]).input_ids
    assert data.decode(batch["labels"]) == [text.upper() for text in texts]
    frames = [0, 11, 11, 5, 15, 15, 0, 15, 8, 4, 4, 0]
    assert data.decode(frames) == data.decode(np.eye(32)[frames]) == "HELLO " == processor.decode(frames) + " "
    assert (data.decode([15, 15]), data.decode([15, 15], ctc=True)) == ("LL", "L")
    assert data.decode([np.eye(32)[frames], tf.one_hot(frames[:3], 32, dtype=tf.bfloat16)]) == ["HELLO ", "H"]
    with pytest.raises(UsageError, match="give .sequences or .logits"):
        data.decode({"sequences": frames})
    with pytest.raises(UsageError, match="holds samples"):
        data.dataset("train", 2, spec_augment="LD")


def test_a_new_vocabulary_loads_in_transformers_and_ctc_goes_by_the_models_frames(tmp_path):
    folder = stand_ins.ctc(tmp_path / "model", "wavlm", letters="")
    # 1,360 samples give four frames and 1,359 three, though both are over 4 x 320.
    rows = [(0.5, "\u043c\u0438\u0440 \u0434\u0430"), (0.3, "\u0434\u0430"), (1360 / RATE, "aab"), (1359 / RATE, "aab")]
    table = clips_table(tmp_path / "in", rows)
    data = prepare("asr", tmp_path / "out", "--input", table, "--model", folder, "--max-reject-rate", 0.5)
    assert reasons(data.path) == {"3.wav": "ctc_unalignable"}
    processor = transformers.AutoProcessor.from_pretrained(data.path / "vocab/model")
    batch = only_batch(data, 3, strings=True)
    assert real(batch["labels"]) == processor.tokenizer(data.references("train")).input_ids
    assert data.decode(batch["labels"]) == data.references("train")
    assert processor.tokenizer.pad_token_id == 0
    clips = [soundfile.read(table.parent / name.decode(), dtype="float32")[0] for name in batch["id"]]
    wanted = processor.feature_extractor(clips, sampling_rate=RATE, padding=True, return_tensors="np")
    np.testing.assert_allclose(batch["input_values"], wanted.input_values, atol=1e-3, rtol=0)
    np.testing.assert_array_equal(batch["attention_mask"], wanted.attention_mask)
    printed = command("inspect", data.path)[1]
    assert f"vocab_size={len(processor.tokenizer)}, pad_token_id=0" in printed
    assert "reset_parameters()" in printed

    shutil.rmtree(folder)
    again = prepare("asr", tmp_path / "again", "--input", table, "--reuse-transform", data.path, "--max-reject-rate", 1)
    assert_same_records(data.path, again.path)


def test_whisper_with_128_bands_takes_each_rows_language_and_holds_its_limit(tmp_path):
    folder = stand_ins.whisper(tmp_path / "model", 128, 100, seconds=2, most_tokens=20)
    rows = [(1, "a cat", "yue"), (2, "a dog", "zh-CN"), (1, "a cat", "xx"), (1, "cat " * 20, "en")]
    table = clips_table(tmp_path / "in", [*rows, (2.1, "a cat", "en")], "path,text,locale")
    given = ["--model", folder, "--language-column", "locale", "--task", "translate", "--no-leading-space"]
    data = prepare("asr", tmp_path / "out", "--input", table, *given, "--keep", "locale", "--max-reject-rate", 0.6)
    assert reasons(data.path) == {"2.wav": "unknown_language", "3.wav": "transcript_too_long", "4.wav": "too_long"}
    assert (data.path / "rejects.jsonl").read_text().count("and the model holds") == 2
    for name, language, text in (("0.wav", "yue", "a cat"), ("1.wav", "zh", "a dog")):
        processor = transformers.AutoProcessor.from_pretrained(folder, language=language, task="translate")
        row, clip = by_id(data.path)[name], soundfile.read(table.parent / name, dtype="float32")[0]
        assert row["target_ids"][: row["target_length"]].tolist() == processor.tokenizer(text).input_ids[1:]
        wanted = processor.feature_extractor(clip, sampling_rate=RATE).input_features[0]
        np.testing.assert_allclose(row["spectrogram"].T, wanted, atol=1e-3, rtol=0)
        served = data.transform({"transcript": [text], "language_code": [language]})
        np.testing.assert_array_equal(served["target_ids"][0], row["target_ids"])
    with pytest.raises(UsageError, match="needs its language_code"):
        data.transform({"transcript": ["a cat"]})
    message = refusal("asr", tmp_path / "held", "--input", f"test={table}", *given)
    assert "where the model allows it, or pass --filter-eval" in message


def pairs_table(folder, pairs=PAIRS):
    return write(folder / "pairs.jsonl", "".join(json.dumps({"source": a, "target": b}) + "\n" for a, b in pairs))


def assert_batch_is_the_tokenisers(data, reference, prefix=""):
    batch, length = only_batch(data, len(PAIRS)), data.manifest["settings"]["max_length"]
    sources = [prefix + text for text in data.references("train", "source_text")]
    wanted = reference(sources, text_target=data.references("train"), padding="max_length", max_length=length)
    assert batch.keys() == {"input_ids", "attention_mask", "labels", "decoder_input_ids"}
    assert (batch["input_ids"].tolist(), batch["attention_mask"].tolist()) == (wanted.input_ids, wanted.attention_mask)
    labels = np.array(wanted["labels"])
    np.testing.assert_array_equal(batch["labels"], np.where(labels == reference.pad_token_id, -100, labels))
    later = batch["labels"][:, 1:] >= 0
    np.testing.assert_array_equal(batch["decoder_input_ids"][:, 1:][later], labels[:, :-1][later])
    return batch


def test_t5_with_a_prefix_and_its_export_takes_raw_text(model, tmp_path):
    folder, prefix = model("google-t5/t5-small"), "translate English to French: "
    data = prepare(
        "translation", tmp_path / "out", "--input", pairs_table(tmp_path), "--model", folder, "--source-prefix", prefix
    )
    reference = transformers.AutoTokenizer.from_pretrained(folder)
    batch = assert_batch_is_the_tokenisers(data, reference, prefix)
    assert set(batch["decoder_input_ids"][:, 0]) == {0}
    assert len(data.vocabulary()) == 32_128
    assert any(warning.endswith("or trim=True in torch_dataset.") for warning in data.manifest["warnings"])
    assert data.decode([0, *reference("Un chat !").input_ids, 0, 0]) == "Un chat !"
    data.export(tmp_path / "served")
    serve = tf.saved_model.load(tmp_path / "served").signatures["serving_default"]
    served = serve(source=tf.constant(data.references("train", "source_text")))
    np.testing.assert_array_equal(served["source_ids"], batch["input_ids"])
    assert (
        '--source-prefix "translate'
        in opened(TranslationSettings(input=pairs_table(tmp_path), model=folder))[0].warnings[0]
    )


def test_bart_starts_its_decoder_with_its_end_and_a_spelt_one_is_warned_of(model, tmp_path):
    folder = model("facebook/bart-large-cnn")
    held_out = pairs_table(tmp_path / "held", [("a </s> b", "c")])
    data = prepare(
        "translation",
        tmp_path / "out",
        "--input",
        pairs_table(tmp_path),
        "--input",
        f"test={held_out}",
        "--model",
        folder,
    )
    batch = assert_batch_is_the_tokenisers(data, transformers.AutoTokenizer.from_pretrained(folder))
    assert batch["decoder_input_ids"][0, :2].tolist() == [2, 0]
    assert data.decode(batch["decoder_input_ids"]) == data.decode(batch["labels"]) == data.references("train")
    assert data.decode(only_batch(data, 1, "test")["input_ids"], "source") == ["a </s> b"]
    assert "pairs.jsonl:1, spells a token that steers the model" in data.printed


def test_mbart_moves_its_language_to_the_front_of_the_decoder_and_can_be_reused_and_repeated(tmp_path):
    folder, table = (
        stand_ins.mbart(tmp_path / "model", [text for pair in PAIRS for text in pair]),
        pairs_table(tmp_path),
    )
    given = ["--input", table, "--model", folder, "--source-language", "en", "--target-language", "fr_XX"]
    data = prepare("translation", tmp_path / "out", *given)
    reference = transformers.AutoTokenizer.from_pretrained(folder, src_lang="en_XX", tgt_lang="fr_XX")
    batch = assert_batch_is_the_tokenisers(data, reference)
    assert set(batch["decoder_input_ids"][:, 0]) == {reference.convert_tokens_to_ids("fr_XX")}
    assert batch["labels"].shape == (3, 64)
    assert "un chat rouge" in data.decode(batch["labels"])
    assert opened(TranslationSettings(**data.manifest["settings"]))[0].fields[0].sides[1].after == (
        2,
        batch["decoder_input_ids"][0, 0],
    )
    stand_ins.changed(folder, "config.json", lambda config: config.update(vocab_size=1000))
    assert "--overwrite" in command("translation", "--output", data.path, *given)[1]


def test_an_imported_tokenizer_json_is_kept_for_reuse(tmp_path):
    vocabulary = stand_ins.whisper(tmp_path / "model") / "tokenizer.json"
    given = samples.arguments("asr", tmp_path / "speech")
    data = prepare("asr", tmp_path / "out", *given, "--target-vocab", vocabulary, "--no-ctc")
    assert f"pass --model {vocabulary.parent}" in data.printed
    assert data.manifest["format_version"] == 2
    shutil.rmtree(vocabulary.parent)
    again = prepare("asr", tmp_path / "again", *given, "--reuse-transform", data.path)
    assert_same_records(data.path, again.path)
    assert again.decode(next(again.numpy_iterator("test", 1))["target_ids"]) == again.references("test")[:1]


def test_a_prefix_needs_no_model_and_leaves_the_format_as_it_was(made):
    data = made("translation", "--source-prefix", "say it: ")
    assert data.decode(data.transform({"source": ["the cat"]})["source_ids"], "source") == ["say it: the cat"]
    assert data.manifest["format_version"] == 1
    for options, cause in (({"names": "transformers"}, "with --model"), ({"prompt_odds": 0.5}, "with --timestamps")):
        with pytest.raises(UsageError, match=cause):
            data.dataset("train", 2, **options)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    english = stand_ins.whisper(folder / "english")
    stand_ins.changed(english, "generation_config.json", lambda config: config.update(is_multilingual=False))
    for make in (stand_ins.whisper, stand_ins.ctc, stand_ins.nllb, stand_ins.t5):
        make(folder / make.__name__)
    stand_ins.configured(folder / "pegasus", "pegasus")
    stand_ins.configured(folder / "bare", "t5", vocab_size=10)
    stand_ins.configured(folder / "bytes", "t5", tokenizer_class="ByT5Tokenizer")
    write(stand_ins.configured(folder / "damaged", "t5") / "tokenizer.json", "{")
    write(folder / "empty/README", "")
    clips_table(folder, [(1, "a cat")])
    pairs_table(folder)
    return folder


ENGLISH, BOTH = {"language": "en"}, {"source_language": "en", "target_language": "fr"}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("whisper", {}, "--language en, or name the column"),
        ("whisper", {"language": "enn"}, "--language enn is no language of .*Its codes are en, zh"),
        ("whisper", {"language_column": "tongue"}, "no column 'tongue'. Give --language-column one of"),
        ("whisper", ENGLISH | {"features": "kaldi"}, "--features kaldi contradicts --model .*needs whisper"),
        ("whisper", ENGLISH | {"mel_bands": 128}, "--mel-bands 128 contradicts"),
        ("whisper", ENGLISH | {"sample_rate": 8000}, "--sample-rate 8000 contradicts"),
        ("whisper", ENGLISH | {"max_seconds": 10}, "--max-seconds 10.0 contradicts"),
        ("whisper", ENGLISH | {"normalize": "corpus"}, "--normalize corpus contradicts"),
        ("whisper", ENGLISH | {"ctc": True}, "--ctc contradicts"),
        ("whisper", ENGLISH | {"buckets": 4}, "--buckets 4 contradicts"),
        ("whisper", ENGLISH | {"max_length": 449}, "at most 448 tokens"),
        ("whisper", ENGLISH | {"tokenizer": "char"}, "--tokenizer char contradicts"),
        ("whisper", ENGLISH | {"target_tokenizer": "word"}, "is byte-bpe, and cannot be used as word"),
        ("whisper", ENGLISH | {"target_vocab": __file__}, "--target-vocab contradicts"),
        ("whisper", ENGLISH | {"vocab_size": 100}, "--vocab-size 100 contradicts"),
        ("whisper", ENGLISH | {"model_revision": "main"}, "is a folder"),
        ("english", {"language": "fr"}, "only transcribes English"),
        ("english", {"task": "translate"}, "only transcribes English"),
        ("ctc", {"ctc": False}, "--no-ctc contradicts"),
        ("ctc", {"normalize": "none"}, "--normalize none contradicts"),
        ("ctc", {"uppercase": True}, "--uppercase contradicts"),
        ("ctc", {"subsampling": 2}, "needs 320"),
        ("ctc", {"timestamps": True}, "--timestamps contradicts"),
        ("ctc", ENGLISH, "--language en contradicts"),
        ("nllb", {}, "needs --source-language"),
        ("nllb", BOTH | {"target_language": "zh"}, "Give one of: zho_Hans, zho_Hant"),
        ("nllb", BOTH | {"shared_vocab": True}, "--shared-vocab contradicts"),
        ("nllb", BOTH | {"max_length": 65}, "at most 64 tokens"),
        ("t5", BOTH, "no tokens for languages"),
        ("pegasus", {}, "is a pegasus model, which tpuprep does not know"),
        ("bare", {}, "has no spiece.model"),
        ("bytes", {}, "because of its class, ByT5Tokenizer"),
        ("damaged", {}, "are damaged"),
        ("empty", {}, "has no config.json"),
        ("absent", {}, "is no folder"),
    ],
)
def test_what_contradicts_the_model_is_refused(name, options, message, small):
    kind, table = (
        (AsrSettings, "rows.csv") if name in ("whisper", "english", "ctc") else (TranslationSettings, "pairs.jsonl")
    )
    with pytest.raises(TpuprepError, match=message):
        opened(kind(input=small / table, model=small / name, **options))


def test_flags_for_a_model_need_one_of_the_right_job(small):
    with pytest.raises(UsageError, match="Prepare its data with `tpuprep asr`"):
        opened(TranslationSettings(input=small / "pairs.jsonl", model=small / "whisper"))
    for options in (ENGLISH, {"timestamps": True}, {"leading_space": False}, {"model_revision": "main"}):
        with pytest.raises(UsageError, match="Name one with --model"):
            AsrSettings(**options)


def test_a_fresh_process_fetches_a_model_by_its_name(small, model):
    model("google-t5/t5-small")
    given = ["--input", small / "pairs.jsonl", "--model", "google-t5/t5-small", "--model-revision", "main"]
    assert "Nothing was written" in python("-m", "launch", "translation", *given, "--dry-run")


def test_a_name_that_the_hub_cannot_give_is_explained(small, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(TpuprepError, match="nobody/nothing is no folder here, and cannot be had from the hub"):
        opened(TranslationSettings(input=small / "pairs.jsonl", model="nobody/nothing"))


def test_a_vocabulary_for_each_language_is_picked_from(tmp_path, small):
    folder = stand_ins.ctc(tmp_path / "mms")
    token_ids = json.loads((folder / "vocab.json").read_text())
    write(
        folder / "vocab.json",
        json.dumps({"eng": token_ids, "fra": token_ids | {"a": token_ids["b"], "b": token_ids["a"]}}),
    )
    job, _ = opened(AsrSettings(input=small / "rows.csv", model=folder, language="fr"))
    wanted = transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", target_lang="fra", unk_token="[UNK]")("a b")
    assert job.fields[1].sides[0].tokens(tf.constant(["a b"]), {}).to_list() == [wanted.input_ids]
    data = prepare("asr", tmp_path / "out", "--input", small / "rows.csv", "--model", folder, "--language", "fr")
    assert transformers.AutoProcessor.from_pretrained(data.path / "vocab/model").tokenizer("a b") == wanted
    assert "target_lang='fra', ignore_mismatched_sizes=True)" in command("inspect", data.path)[1]


def test_a_model_comes_from_a_mirror_that_lists_no_files_and_then_from_the_cache(tmp_path):
    folder = stand_ins.whisper(tmp_path / "model")
    fetch = "from beam_pipeline.jobs.pretrained.files import fetch; print(fetch('org/model', None).digest())"
    with cloud.HubMirror(folder) as mirror:
        environment = {"HF_ENDPOINT": mirror.address, "HF_HOME": str(tmp_path / "cache")}
        assert python("-c", fetch, env=environment).strip() == in_folder(str(folder)).digest()
    assert python("-c", fetch, env=environment | {"HF_HUB_OFFLINE": "1"}).strip() == in_folder(str(folder)).digest()


def test_the_samples_can_be_the_features_of_any_job(made):
    data = made("keywords", "--features", "waveform")
    found = data.transform({"waveform": [tone(0.5).astype(np.float32)]})
    np.testing.assert_allclose(found["spectrogram"][0, :, 0], np.pad(tone(0.5), (0, 8000)), atol=1e-7)
    assert found["spectrogram_length"][0] == 8000
    assert tpuprep.load(data.path).manifest["format_version"] == 2
