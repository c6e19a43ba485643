"""Real models through Transformers' `Trainer`, with two workers."""

import json
import re
import shlex

import datasets
import jiwer
import numpy as np
import pytest
import sacrebleu
import soundfile
import torch
import transformers
from torch.utils.data import DataLoader

from tests.models.running import REPOSITORY, news, run, utterances, write_table

WHISPER, WAV2VEC2 = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"
T5, SMOL = "google-t5/t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def speech(corpora, tmp_path_factory):
    rows = [(*row, "train" if number < 8 else "test") for number, row in enumerate(utterances(corpora)[:12])]
    return write_table(tmp_path_factory.mktemp("speech") / "rows.csv", ("path", "text", "split"), rows)


@pytest.fixture(scope="module")
def text(corpora, tmp_path_factory):
    short = [pair for pair in news(corpora) if 30 < len(pair[0]) < 50]
    rows = [(*pair, "train" if number < 8 else "test") for number, pair in enumerate(short[:16])]
    return write_table(tmp_path_factory.mktemp("text") / "rows.csv", ("source", "target", "split"), rows)


def trainer_for(model, examples, folder, steps=4, **options):
    options = {"learning_rate": 3e-5, "save_strategy": "no", "per_device_train_batch_size": 2} | options
    arguments = transformers.Seq2SeqTrainingArguments(
        folder, max_steps=steps, dataloader_num_workers=2, use_cpu=True, disable_tqdm=True, **options
    )
    return transformers.Seq2SeqTrainer(model, arguments, train_dataset=examples, data_collator=examples.collate)


def assert_learns(trainer, examples):
    before = trainer.evaluate(examples)["eval_loss"]
    trainer.train()
    assert trainer.evaluate(examples)["eval_loss"] < before


def test_whisper_learns_from_compact_frames_and_transcribes(made, speech, on_hub, tmp_path):
    data = made(
        "asr", "--input", speech, "--model", on_hub(WHISPER), "--language", "en", "--lowercase", "--store", "compact"
    )
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER)
    model.generation_config.language = "en"
    trainer = trainer_for(model, data.torch_dataset("train", spec_augment="SM"), tmp_path)
    assert_learns(trainer, data.torch_dataset("train"))
    trainer.args.predict_with_generate = True
    heard = data.clean(data.decode(trainer.predict(data.torch_dataset("test")).predictions))
    assert jiwer.wer(data.references("test", cleaned=True), [re.sub(r"[^\w' ]", "", line) for line in heard]) < 0.3


def test_wav2vec2_learns_from_stored_waveforms_in_buckets_and_transcribes(made, speech, on_hub, tmp_path):
    data = made("asr", "--input", speech, "--model", on_hub(WAV2VEC2), "--store", "waveform", "--buckets", 3)
    model = transformers.AutoModelForCTC.from_pretrained(WAV2VEC2, mask_time_prob=0, layerdrop=0)
    model.freeze_feature_encoder()
    trainer = trainer_for(model, data.torch_dataset("train"), tmp_path, learning_rate=1e-5)
    assert_learns(trainer, data.torch_dataset("train"))
    heard = data.decode(trainer.predict(data.torch_dataset("test")).predictions)
    assert jiwer.wer(data.references("test", cleaned=True), heard) < 0.2


def test_t5_learns_and_translates(made, text, on_hub, tmp_path):
    prefix = "translate English to French: "
    data = made("translation", "--input", text, "--model", on_hub(T5), "--source-prefix", prefix, "--buckets", 2)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)
    trainer = trainer_for(model, data.torch_dataset("train", trim=True), tmp_path, generation_max_length=40)
    assert_learns(trainer, data.torch_dataset("train"))
    trainer.args.predict_with_generate = True
    translations = data.decode(trainer.predict(data.torch_dataset("test")).predictions)
    assert sacrebleu.corpus_bleu(translations, [data.references("test")]).score > 10


def test_a_run_that_resumes_mid_epoch_ends_with_the_same_weights(made, speech, on_hub, tmp_path):
    data = made(
        "asr", "--input", speech, "--model", on_hub(WHISPER), "--language", "en", "--lowercase", "--store", "compact"
    )

    def trained(checkpoint):
        model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER)
        model.freeze_encoder()
        options = {"save_strategy": "steps", "save_steps": 3, "per_device_train_batch_size": 4}
        trainer_for(model, data.torch_dataset("train"), tmp_path, steps=4, **options).train(checkpoint)
        return model.state_dict()

    torch.testing.assert_close(trained(None), trained(str(tmp_path / "checkpoint-3")), rtol=0, atol=1e-7)


def prompted(made, text, model, *more):
    return made("translation", "--input", text, "--model", model, "--languages", "en-fr", "--max-length", 256, *more)


def test_smollm2_learns_from_packed_rows_and_translates(made, text, on_hub, tmp_path):
    data = prompted(made, text, on_hub(SMOL), "--pack")
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    examples = data.torch_dataset("train", trim=True)
    trainer_for(model, examples, tmp_path, steps=8, per_device_train_batch_size=1, learning_rate=3e-4).train()
    # So small a model has next to no French, but it can learn eight pairs by heart.
    apart = prompted(made, text, SMOL)
    prompts = apart.torch_dataset("train", names="generate", trim=True)
    batch = prompts.collate(list(prompts))
    translations = data.decode(model.eval().generate(**batch, max_new_tokens=24, use_cache=True))
    assert sacrebleu.corpus_bleu(translations, [apart.references("train")]).score > 15
    alone = prompts.collate([prompts[int(batch["attention_mask"].sum(1).argmin())]])
    assert data.decode(model.generate(**alone, max_new_tokens=24, use_cache=True))[0] in translations


@pytest.mark.parametrize("name", [SMOL, "distilbert/distilgpt2"])
@torch.no_grad()
def test_the_loss_on_packed_rows_is_that_on_the_same_pairs_unpacked(name, made, text, on_hub):
    packed, apart = (prompted(made, text, on_hub(name), *more) for more in (["--pack"], []))
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    losses = []
    for examples in (packed.torch_dataset("train"), apart.torch_dataset("train", trim=True)):
        losses.append(model(**next(iter(DataLoader(examples, 8, collate_fn=examples.collate)))).loss.item())

    # As MaxText has it: a token sees the earlier ones of its own segment.
    batch = next(iter(DataLoader(packed.torch_dataset("train", names="maxtext"), 8)))
    segments = batch["inputs_segmentation"]
    sees = (segments[:, None, :, None] == segments[:, None, None, :]).tril()
    logits = model(batch["inputs"], position_ids=batch["inputs_position"], attention_mask=sees).logits
    scored = batch["targets_segmentation"] > 0
    losses.append(torch.nn.functional.cross_entropy(logits[scored], batch["targets"][scored]).item())
    assert packed.splits["train"] <= 4
    np.testing.assert_allclose(losses, losses[1], rtol=1e-5)


def test_the_lines_that_inspect_prints_take_a_loss_without_tensorflow(made, text, on_hub):
    lines = json.loads(run("tpuprep", "inspect", prompted(made, text, on_hub(SMOL)).directory, "--json"))["python"]
    printed = run("python", "-c", f"{lines}\nimport sys\nassert not {{'tensorflow', 'grain'}} & sys.modules.keys()")
    assert 0 < float(re.search(r"tensor\(([\d.]+)", printed)[1]) < 5


def test_the_readme_leads_from_a_corpus_to_a_running_trainer(speech, on_hub, tmp_path):
    readme = (REPOSITORY / "README.md").read_text().replace("whisper-small", "whisper-tiny")
    command, code = re.search(
        r"```sh\n(tpuprep asr .*?)\n.*?```python\n# With PyTorch\n(.*?)```", readme, re.S
    ).groups()
    on_hub(WHISPER)
    run(*shlex.split(command.replace("--input LibriSpeech", f"--input {speech}")), cwd=tmp_path)
    assert len(code.split("\n")) <= 12
    assert "train_loss" in run("python", "-c", code.replace("max_steps=1000", "max_steps=1"), cwd=tmp_path)


def test_datasets_decodes_the_audio_of_an_export(made, speech, corpora, tmp_path):
    run(
        "tpuprep",
        "export",
        made("asr", "--input", speech).directory,
        "--format",
        "parquet",
        "--output",
        tmp_path / "hub",
    )
    rows = datasets.load_dataset(str(tmp_path / "hub"), cache_dir=tmp_path / "cache")["test"]
    paths = {transcript: path for path, transcript in utterances(corpora)}
    assert len(rows) == 4
    for row in rows:
        np.testing.assert_allclose(row["audio"]["array"], soundfile.read(paths[row["transcript"]])[0], atol=1e-6)
