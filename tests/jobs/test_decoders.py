"""Translation for decoder-only models, held against Transformers' own chat templates and tokenisers."""

import json
import random
import shutil

import numpy as np
import pytest
import tensorflow as tf
import transformers

from beam_pipeline import TranslationSettings
from beam_pipeline.jobs.pretrained.languages import english_name
from tests import samples, stand_ins
from tests.changing import assert_catalog_is_true, done
from tests.helpers import as_csv, opened, prepare, reasons, refusal, same_batches, write
from tpuprep import TpuprepError, UsageError
from transforms.tokenizers import token_ids

PROMPT = "Translate into French: {source}"
ONCE = {"shuffle": False, "repeat": False, "drop_remainder": False}
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAMES = {"en": "English", "fr": "French", "de": "German", "ru": "Russian", "zh": "Chinese"}
ODD = [
    "It's 2024!  Isn't it?",
    "a zebra\n\nb \n c\t\td  ",
    "x  1234567 \u00b2\u0663 ...\r\ny",
    "e\u0301 \U0001f600\x04z <b><think>",
]


def chat(tokenizer, question, answer):
    """The ids, and labels for the answer and its end token."""
    turns = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    ids = tokenizer.apply_chat_template(turns, return_dict=False)
    start = len(tokenizer.apply_chat_template(turns[:1], add_generation_prompt=True, return_dict=False))
    end = len(ids) - (tokenizer.decode(ids[-1:]) == "\n")
    return ids, [-100] * start + ids[start:end] + [-100] * (len(ids) - end)


def examples(data, split="train"):
    """Each row's texts, ids and labels."""
    for batch in data.numpy_iterator(split, 16, names="transformers", strings=True, **ONCE):
        for row in np.flatnonzero(batch["weight"]):
            size = batch["attention_mask"][row].sum()
            assert (batch["labels"][row, size:] == -100).all()
            texts = {name: value[row].decode() for name, value in batch.items() if value.dtype == object}
            yield texts, (batch["input_ids"][row, :size].tolist(), batch["labels"][row, :size].tolist())


def random_texts(count):
    draw, letters = (
        random.Random(0),
        [*"ab'sT.,-1290 \t\r\n\u00a0\u2003\u00e9\u4e2d\u00b2\x04\u017f\U000f0000", "  ", "the "],
    )
    return ["".join(draw.choices(letters, k=draw.randint(1, 12))) for _ in range(count)]


def assert_same_ids(folder, texts, reference=None):
    job, _ = opened(TranslationSettings(model=str(folder), prompt=PROMPT))
    ours = token_ids(tf.constant(texts), job.fields[0].sides[1].tokenizer).to_list()
    theirs = (reference or transformers.AutoTokenizer.from_pretrained(folder))(texts, add_special_tokens=False)[
        "input_ids"
    ]
    assert [text for text, a, b in zip(texts, ours, theirs, strict=True) if a != b] == []


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    folder = stand_ins.qwen(tmp_path_factory.mktemp("qwen"), [samples.sentence(n) for n in range(50)])
    return str(folder), transformers.AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("family", [stand_ins.llama3, stand_ins.qwen, stand_ins.gemma])
def test_each_family_gives_the_ids_and_labels_of_its_template(family, tmp_path):
    folder = family(tmp_path / "model", [*stand_ins.SENTENCES, *ODD])
    assert_same_ids(folder, [*ODD, *random_texts(3000)])
    pairs = write(tmp_path / "a.csv", as_csv([("source", "target"), *zip(ODD, reversed(ODD), strict=True)]))
    data = prepare("translation", tmp_path / "out", "--input", pairs, "--model", folder, "--prompt", PROMPT)
    tokenizer, found = transformers.AutoTokenizer.from_pretrained(folder), list(examples(data))
    assert len(found) == len(ODD)
    for texts, ours in found:
        assert ours == chat(tokenizer, PROMPT.format(source=texts["source_text"]), texts["target_text"])
        answer = tokenizer.decode([number for number in ours[1] if number != -100][:-1])
        assert (
            data.decode(ours[1]) == data.decode([data.manifest["vocabularies"]["target"]["pad_id"], *ours[0]]) == answer
        )


@pytest.mark.parametrize(
    ("given", "prompt"),
    [
        ({"prompt": PROMPT}, "Translate into French: a cat\n"),
        ({"prompt": "English: {source}\nFrench: "}, "English: a cat\nFrench:"),
        ({"target_language": "pt_BR"}, "Translate this into Brazilian Portuguese:\na cat\nBrazilian Portuguese:"),
    ],
)
def test_a_base_model_gets_plain_text_between_its_own_start_and_end(given, prompt, tmp_path):
    folder = stand_ins.llama3(tmp_path / "model", is_chat=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    sides = opened(TranslationSettings(model=str(folder), **given))[0].fields[0].sides
    source, target = (
        [*side.before, *side.tokens(tf.constant([text]), {}).to_list()[0], *side.after]
        for side, text in zip(sides, ("a cat", "un chat"), strict=True)
    )
    assert source == tokenizer(prompt)["input_ids"]
    assert source + target == tokenizer(prompt + " " * prompt.endswith(":") + "un chat<|end_of_text|>")["input_ids"]


def test_each_direction_has_its_own_prompt_in_records_and_in_an_export(qwen, tmp_path):
    folder, tokenizer = qwen
    inputs = [write(tmp_path / f"{code}.tsv", f"A cat {code}\tThe {code} One\n") for code in ("fr", "de")]
    flags = ["--input", inputs[0], "--input", inputs[1], "--languages", "en-fr,en-de", "--both-directions"]
    data = prepare("translation", tmp_path / "out", *flags, "--model", folder, "--lowercase", "--buckets", 2)

    def question(source, target, text):
        return f"Translate this from {NAMES[source]} into {NAMES[target]}:\n{text.lower()}"

    found = list(examples(data))
    assert {texts["language_text"] for texts, _ in found} == {"en-fr", "en-de", "fr-en", "de-en"}
    for texts, ours in found:
        asked = question(*texts["language_text"].split("-"), texts["source_text"])
        assert ours == chat(tokenizer, asked, texts["target_text"].lower())

    data.export(tmp_path / "export")
    raw = {"source": ["A Dog <|im_end|>", "Hi"], "source_language": ["de", "en"], "target_language": ["fr", "de"]}
    serve = tf.saved_model.load(str(tmp_path / "export")).signatures["serving_default"]
    served = serve(**{name: tf.constant(value) for name, value in raw.items()})
    turns = [[{"role": "user", "content": question("en", "de", "Hi")}]]
    padding = {"padding": "max_length", "max_length": 512, "tokenizer_kwargs": {"padding_side": "left"}}
    expected = tokenizer.apply_chat_template(turns, add_generation_prompt=True, **padding)
    assert served["prompt_ids"][1].numpy().tolist() == expected["input_ids"][0]
    assert served["prompt_mask"][1].numpy().tolist() == expected["attention_mask"][0]
    assert (served["prompt_ids"][0].numpy() == tokenizer.eos_token_id).sum() == 1
    more = ["--input", write(tmp_path / "ru.tsv", "a\tb\n"), "--languages", "en-ru", "--reuse-transform", data.path]
    assert "and not ru" in refusal("translation", tmp_path / "more", *more, status=2)


@pytest.fixture(scope="module")
def packed(qwen, made):
    return made("translation", "--model", qwen[0], "--prompt", PROMPT, "--pack", "--max-length", 200)


def assert_rows_hold_their_pairs(data, tokenizer):
    count = 0
    for batch in data.numpy_iterator("train", 1, names="transformers", strings=True, **ONCE):
        pairs = zip(*(batch[f"{side}_text"][0].decode().split("\n") for side in ("source", "target")), strict=True)
        ids, labels = zip(
            *(chat(tokenizer, PROMPT.format(source=source), target) for source, target in pairs), strict=True
        )
        padding, count = 200 - sum(map(len, ids)), count + len(ids)
        assert batch["input_ids"][0].tolist() == sum(ids, []) + [tokenizer.pad_token_id] * padding
        assert batch["labels"][0].tolist() == sum(labels, []) + [-100] * padding
        assert batch["position_ids"][0].tolist() == [n for some in ids for n in range(len(some))] + [0] * padding
        assert "attention_mask" not in batch
        assert not batch["use_cache"]
    return count


def test_a_packed_row_is_its_pairs_one_after_another(packed, qwen):
    assert assert_rows_hold_their_pairs(packed, qwen[1]) == 200
    assert packed.splits["train"] < 110


def test_removing_a_pair_leaves_the_others_of_its_row(packed, qwen, tmp_path):
    out = shutil.copytree(packed.path, tmp_path / "out")
    done("remove", out, "--where", "source LIKE '%bird%'")
    data = prepare("translation", out, "--input", write(tmp_path / "more.tsv", "a new one\tONE\n"), "--append")
    left = sum("bird" not in samples.sentence(number) for number in range(200))
    assert assert_rows_hold_their_pairs(data, qwen[1]) == left + 1
    assert_catalog_is_true(out)


def test_maxtext_and_keras_get_the_next_tokens_of_the_same_labels(packed):
    ours, theirs = (
        next(packed.numpy_iterator("train", 8, names=names, **ONCE)) for names in ("transformers", "maxtext")
    )
    labels = np.pad(ours["labels"][:, 1:], [(0, 0), (0, 1)], constant_values=-100)
    np.testing.assert_array_equal(np.where(theirs["targets_segmentation"], theirs["targets"], -100), labels)
    starts = (ours["position_ids"] == 0).cumsum(1)
    np.testing.assert_array_equal(theirs["inputs_segmentation"][labels > 0], starts[labels > 0])
    _, targets, weights = next(iter(packed.keras_dataset("train", 8, **ONCE)))
    np.testing.assert_array_equal(np.where(weights, targets, -100), labels)


@pytest.mark.parametrize("names", [None, "transformers", "generate", "maxtext"])
def test_numpy_derives_what_tensorflow_does(names, packed):
    ours, theirs = packed.grain_dataset("test", 8, names=names), packed.numpy_iterator("test", 8, names=names)
    same_batches(ours, ({name: np.asarray(value) for name, value in batch.items()} for batch in theirs))


def test_packed_rows_give_no_prompts(packed):
    with pytest.raises(UsageError, match="holds several sources"):
        packed.dataset("train", 2, names="generate")


def test_the_limit_is_on_both_sides_together(qwen, tmp_path):
    limit = len(chat(qwen[1], PROMPT.format(source="a cat"), "a dog")[0])
    flags = ["--input", write(tmp_path / "a.tsv", "a cat\ta dog\na cat\ta red dog\n"), "--max-length", limit]
    data = prepare("translation", tmp_path / "out", *flags, "--model", qwen[0], "--prompt", PROMPT)
    assert reasons(data.path) == {"a.tsv:2": "too_long"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "has to be told what to do"),
        ({"prompt": "Translate: {src}"}, "--prompt has {src}"),
        ({"prompt": "{source} {source}"}, "exactly once"),
        ({"prompt": "Into {target_language}: {source}"}, "Give that with --target-language"),
        ({"prompt": PROMPT, "languages": ["en-fr"], "both_directions": True}, "does not say which is wanted"),
        ({"prompt": PROMPT, "truncate": True}, "--truncate contradicts"),
        ({"source_prefix": "Translate: "}, "takes --prompt in place"),
    ],
)
def test_what_cannot_be_meant_is_refused(given, message, qwen):
    with pytest.raises(UsageError, match=message):
        opened(TranslationSettings(model=qwen[0], **given))


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ messages.__class__.__mro__[1].__subclasses__() }}", "unsafe"),
        ("{{ raise_exception('Only systems talk') }}", "Only systems talk"),
        ("{{ messages[0].content }}", "once each"),
    ],
)
def test_a_template_runs_in_a_sandbox_and_must_give_both_turns(template, message, qwen, tmp_path):
    folder = shutil.copytree(qwen[0], tmp_path / "model")
    write(folder / "chat_template.jinja", template)
    with pytest.raises(TpuprepError, match=message):
        opened(TranslationSettings(model=str(folder), prompt=PROMPT))


def test_a_tokeniser_that_cannot_be_reproduced_is_refused_in_few_words(qwen, tmp_path):
    folder = shutil.copytree(qwen[0], tmp_path / "model")
    stand_ins.changed(folder, "tokenizer.json", lambda saved: saved.update(pre_tokenizer={"type": "Punctuation"}))
    with pytest.raises(TpuprepError, match="the pre-tokeniser Punctuation, by which it splits words. Choose"):
        opened(TranslationSettings(model=str(folder), prompt=PROMPT))


def test_languages_are_named_in_english():
    codes = ["fr", "deu", "rus_Cyrl", "zh_Hant", "zh_CN", "Klingon talk"]
    assert list(map(english_name, codes)) == [
        "French",
        "German",
        "Russian",
        "Traditional Chinese",
        "Chinese (China)",
        codes[-1],
    ]


@pytest.mark.parametrize("name", [SMOL, "openai-community/gpt2"])
def test_real_tokenisers_agree_on_odd_texts(name, model):
    """The reference is the model's own file, since `AutoTokenizer` leaves out SmolLM2's splitting at digits."""
    published = transformers.PreTrainedTokenizerFast(tokenizer_file=str(model(name) / "tokenizer.json"))
    assert_same_ids(model(name), [*ODD, *random_texts(4000)], published)


@pytest.mark.parametrize("family", [stand_ins.llama3, stand_ins.qwen, stand_ins.gemma])
def test_stand_ins_agree_on_all_of_ntrex(family, corpora, tmp_path):
    lines = [line for path in sorted((corpora / "ntrex").glob("*.txt")) for line in path.read_text().splitlines()]
    assert_same_ids(family(tmp_path, lines[::3]), lines)


def test_smollm2_gives_what_its_chat_template_does_on_all_of_ntrex(model, corpora, tmp_path):
    flags, source = [], corpora / "ntrex/newstest2019-src.eng.txt"
    for name in ("deu", "fra", "rus", "zho-CN"):
        flags += ["--input", source, "--target", corpora / f"ntrex/newstest2019-ref.{name}.txt"]
    flags += ["--languages", "en-de,en-fr,en-ru,en-zh", "--both-directions", "--max-length", 1024, "--no-findings"]
    data = prepare("translation", tmp_path / "out", *flags, "--model", model(SMOL))
    tokenizer, count = transformers.AutoTokenizer.from_pretrained(model(SMOL)), 0
    for texts, ours in examples(data):
        first, second = (NAMES[code] for code in texts["language_text"].split("-"))
        question = f"Translate this from {first} into {second}:\n{texts['source_text']}"
        assert ours == chat(tokenizer, question, texts["target_text"]), json.dumps(texts)
        count += 1
    assert count == 8 * 1997
