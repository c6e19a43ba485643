"""The graph's ids against those of Transformers' own tokenisers, below the pipeline."""

import functools
import json
import random
import shutil
import unicodedata

import pytest
import sentencepiece
import tensorflow as tf
import tokenizers
import transformers
from tokenizers import normalizers, pre_tokenizers

from beam_pipeline import AsrSettings, TranslationSettings
from beam_pipeline.jobs.pretrained import older_files
from beam_pipeline.readers.tables.languages import matching_codes
from tests import stand_ins
from tests.helpers import admitted, opened, tone, write
from tpuprep import TpuprepError
from transforms.text import WHITESPACE
from transforms.tokenizers import token_ids

WHISPER = {"language": "fr"}
REAL = {
    "openai/whisper-tiny": WHISPER,
    "openai/whisper-tiny.en": {},
    "facebook/wav2vec2-base-960h": {},
    "google-t5/t5-small": {},
    "google/flan-t5-small": {},
    "facebook/bart-large-cnn": {},
    "FacebookAI/xlm-roberta-base": {},
    "google-bert/bert-base-uncased": {},
    "google-bert/bert-base-multilingual-cased": {},
}
STAND_INS = {
    "large-v3": (lambda folder, _: stand_ins.whisper(folder, 128, 100), {"language": "yue", "task": "translate"}),
    "hubert": (lambda folder, _: stand_ins.ctc(folder), {}),
    "mbart": (stand_ins.mbart, {"source_language": "en_XX", "target_language": "ro_RO"}),
    "mbart50": (stand_ins.mbart50, {"source_language": "en_XX", "target_language": "sl_SI"}),
    "nllb": (stand_ins.nllb, {"source_language": "eng_Latn", "target_language": "zho_Hant"}),
    "nllb-legacy": (
        functools.partial(stand_ins.nllb, legacy_behaviour=True),
        {"source_language": "eng_Latn", "target_language": "fra_Latn"},
    ),
    "m2m100": (stand_ins.m2m100, {"source_language": "ast", "target_language": "zu"}),
    "marian": (stand_ins.marian, {}),
}


@pytest.fixture(scope="module")
def news(corpora):
    return [line for path in sorted(corpora.glob("ntrex/*.txt")) for line in path.read_text().split("\n") if line]


@pytest.fixture(scope="module")
def sentences(corpora, news):
    lines = [line for name in ("fra", "cmn") for line in (corpora / f"tatoeba/{name}.txt").read_text().split("\n")]
    return list(dict.fromkeys([*news, *(cell for line in lines if line for cell in line.split("\t")[:2])]))


@functools.cache
def random_texts():
    """With only the characters whose category has stood since Unicode 3.2, since libraries differ on the others."""
    letters = [letter for letter in map(chr, range(0x1E000)) if unicodedata.category(letter) not in ("Cn", "Cs")]
    letters = [letter for letter in letters if unicodedata.category(letter) == unicodedata.ucd_3_2_0.category(letter)]
    whole = ["<unk>", "[UNK]", "[MASK]", "<extra_id_1>", " the", "'ll", "1111", "....", "\u039f\u03a3 "]
    kinds = [letters, letters[:256], "    \t\n\u2581\x85\xa0\u3000\0", "abcs'110.-|", whole]
    draw = random.Random(0)
    return ["".join(draw.choice(draw.choice(kinds)) for _ in range(draw.randrange(20))) for _ in range(4000)]


def settings_for(folder, model, texts=("a cat",), **options):
    if json.loads((model / "config.json").read_text())["model_type"] in ("whisper", "wav2vec2", "hubert"):
        write(folder / "a.wav", tone())
        rows = [{"audio": "a.wav", "text": text} for text in texts]
        kind = AsrSettings
    else:
        rows, kind = [{"source": text, "target": text} for text in texts], TranslationSettings
    return kind(input=write(folder / "rows.jsonl", "\n".join(map(json.dumps, rows))), model=model, **options)


def sides_of(settings):
    return opened(settings)[0].fields[-1].sides


def ids_of(side, texts):
    batches = (tf.constant(texts[first : first + 10_000]) for first in range(0, len(texts), 10_000))
    ids = tf.concat([token_ids(side.worded(some, {}), side.tokenizer) for some in batches], 0)
    values, splits = ids.values.numpy().tolist(), ids.row_splits.numpy().tolist()
    return [[*side.before, *values[a:b], *side.after] for a, b in zip(splits, splits[1:], strict=False)]


def reference_for(model, options):
    names = {"source_language": "src_lang", "target_language": "tgt_lang"}
    more = {"task": "transcribe"} if "language" in options else {}
    return transformers.AutoTokenizer.from_pretrained(model, **more | {names.get(n, n): v for n, v in options.items()})


def wanted(reference, side, texts):
    """Whisper's text has a space in front, and its labels no start. A CTC vocabulary's text has its case."""
    if isinstance(reference, transformers.WhisperTokenizer):
        reference.set_prefix_tokens()
        texts = [f" {stripped}" if (stripped := text.strip(WHITESPACE)) else "" for text in texts]
        return [ids[1:] for ids in reference(texts, return_attention_mask=False).input_ids]
    if isinstance(reference, transformers.Wav2Vec2CTCTokenizer):
        case = str.upper if "A" in reference.get_vocab() else str.lower
        unknown = reference.unk_token
        texts = [unknown.join(map(case, text.split(unknown))) for text in texts]
    return reference(
        **{"text" if side.name == "source" else "text_target": texts}, return_attention_mask=False
    ).input_ids


def differences(side, reference, texts, order=list):
    pairs = zip(texts, ids_of(side, texts), wanted(reference, side, texts), strict=True)
    return [text for text, ours, theirs in pairs if order(ours) != order(theirs)]


def assert_agreement(sides, reference, texts):
    """Both sides of a model split text alike, but for Marian's, so the first is given less of it."""
    # Releases of SentencePiece itself differ in which of two splits with the same pieces they take.
    order = sorted if isinstance(reference, transformers.MarianTokenizer) else list
    assert differences(sides[-1], reference, texts, order) == differences(sides[0], reference, texts[::50], order) == []
    odd = differences(sides[-1], reference, random_texts(), order)
    has_map = "Precompiled" in str(getattr(getattr(reference, "backend_tokenizer", None), "normalizer", ""))
    if isinstance(reference, transformers.Wav2Vec2CTCTokenizer):  # Beside <unk>, it takes these four for spaces.
        odd = [text for text in odd if not (reference.unk_token in text and set(text) & set("\x1c\x1d\x1e\x1f"))]
    # `tokenizers` drops a combining mark after a character that is mapped.
    assert [
        text for text in odd if not (has_map and any(unicodedata.category(letter)[0] == "M" for letter in text))
    ] == []
    assert len(odd) < 10


@pytest.mark.parametrize("name", REAL)
def test_real_models_on_all_of_ntrex_and_tatoeba_and_on_random_unicode(name, sentences, model, tmp_path):
    sides = sides_of(settings_for(tmp_path, model(name), **REAL[name]))
    assert_agreement(sides, reference_for(model(name), REAL[name]), sentences)


@pytest.mark.parametrize("name", STAND_INS)
def test_stand_ins_on_ntrex_and_on_random_unicode(name, news, tmp_path):
    make, options = STAND_INS[name]
    folder = make(tmp_path / "model", news[:8000:8])
    settings = settings_for(tmp_path, folder, news[::40] + random_texts()[:100], **options)
    assert_agreement(sides_of(settings), reference_for(folder, options), news)
    assert admitted(settings)  # The run's own comparison passes too.


def without_tokenizer_json(folder, copy):
    return shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("tokenizer.json", "*.safetensors", "*.bin"))


@pytest.mark.parametrize(
    "name",
    [
        "openai/whisper-tiny",
        "google-t5/t5-small",
        "facebook/bart-large-cnn",
        "google-bert/bert-base-multilingual-cased",
    ],
)
def test_the_older_files_give_the_same_ids(name, news, model, tmp_path):
    sides = sides_of(settings_for(tmp_path, without_tokenizer_json(model(name), tmp_path / "model"), **REAL[name]))
    assert_agreement(sides, reference_for(model(name), REAL[name]), news[::5])


def test_mbart_and_mt5_as_they_are_published_with_only_a_sentencepiece_model(news, tmp_path):
    options = STAND_INS["mbart50"][1]
    folder = stand_ins.mbart50(tmp_path / "saved", news[:8000:8])
    sides = sides_of(settings_for(tmp_path, without_tokenizer_json(folder, tmp_path / "mbart"), **options))
    assert_agreement(sides, reference_for(folder, options), news[::5])

    folder = stand_ins.t5(tmp_path / "mt5", news[:8000:8])
    processor = sentencepiece.SentencePieceProcessor(str(folder / "spiece.model"))
    known = [text for text in news[::5] if not any(map(processor.is_byte, processor.encode(text)))]
    assert len(known) > 300
    assert ids_of(sides_of(settings_for(tmp_path, folder))[0], known) == processor.encode(known, add_eos=True)


def test_marian_is_told_its_target_at_the_start_of_the_source(tmp_path):
    folder = stand_ins.marian(tmp_path / "model", languages=[">>fr<<", ">>es<<"])
    expected = reference_for(folder, {})([">>es<< the red cat"]).input_ids
    for options in ({"target_language": "spa"}, {"source_prefix": ">>es<< "}):
        assert ids_of(sides_of(settings_for(tmp_path, folder, **options))[0], ["the red cat"]) == expected
    with pytest.raises(TpuprepError, match="needs --target-language. Its codes are fr, es"):
        opened(settings_for(tmp_path, folder))
    with pytest.raises(TpuprepError, match="--source-language de is no language"):
        opened(settings_for(tmp_path, folder, source_language="de", target_language="fr"))


@pytest.mark.parametrize("name", ["google-t5/t5-small", "google-bert/bert-base-uncased", "openai/whisper-tiny"])
def test_tokens_that_a_user_has_added_stay_whole(name, model, tmp_path):
    reference = reference_for(model(name), REAL[name])
    reference.add_tokens(["Zorblax", "zor", tokenizers.AddedToken("<2fr>", rstrip=True, normalized=False), "a.b"])
    reference.save_pretrained(folder := without_tokenizer_json(model(name), tmp_path / "model"))
    stand_ins.changed(folder, "config.json", lambda config: config.update(vocab_size=len(reference)))
    texts = ["<2fr>  the Zorblax", "razor zorblaxes ZORBLAX", "a.b axb <2fr><2fr>"]
    assert differences(sides_of(settings_for(tmp_path, folder, **REAL[name]))[-1], reference, texts) == []


@pytest.mark.parametrize("name", ["openai/whisper-tiny", "google-t5/t5-small", "facebook/bart-large-cnn"])
def test_a_text_that_spells_a_control_token_stays_text(name, model, tmp_path):
    text = "a </s> b<pad> <|endoftext|> <|en|> <|1.00|>"
    settings, reference = settings_for(tmp_path, model(name), [text], **REAL[name]), reference_for(model(name), {})
    side = sides_of(settings)[-1]
    said = ids_of(side, [text])[0][len(side.before) : -1]
    assert not set(said) & {reference.eos_token_id, reference.pad_token_id}
    assert not set(said) & side.tokenizer.control_ids
    assert admitted(settings)[0]["reason"] is None


def saved_tokenizer(path, normalizer=None, pre_tokenizer=None, kind=tokenizers.models.Unigram):
    made = tokenizers.Tokenizer(kind())
    made.normalizer, made.pre_tokenizer = normalizer, pre_tokenizer or pre_tokenizers.Metaspace()
    options = {"unk_token": "<unk>"} if kind is tokenizers.models.Unigram else {}
    trainer = getattr(tokenizers.trainers, f"{kind.__name__.replace('BPE', 'Bpe')}Trainer")
    made.train_from_iterator(stand_ins.SENTENCES, trainer(special_tokens=["<unk>"], show_progress=False, **options))
    made.save(str(path))
    return made


def importing(folder, vocabulary, texts=("a cat",)):
    rows = write(folder / "rows.jsonl", "\n".join(json.dumps({"source": text, "target": text}) for text in texts))
    return TranslationSettings(input=rows, source_vocab=vocabulary, target_vocab=vocabulary)


def test_a_tokenizer_json_of_ones_own(tmp_path):
    steps = [normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase(), normalizers.Strip()]
    steps += [normalizers.Replace("``", "\\"), normalizers.Replace(tokenizers.Regex(" {2,}"), " ")]
    reference = saved_tokenizer(tmp_path / "mine.json", normalizers.Sequence(steps))
    source, target = sides_of(importing(tmp_path, tmp_path / "mine.json"))
    size, texts = reference.get_vocab_size(), [*random_texts()[:1000], " Th\xe9  ``cat "]
    pairs = zip(ids_of(source, texts), reference.encode_batch(texts), strict=True)
    others = [(ours, row.ids) for ours, row in pairs if ours != [*row.ids, size + 1]]
    assert len(others) < 3  # Ties.
    assert all(sorted(ours[:-1]) == sorted(theirs) for ours, theirs in others)
    assert (target.tokenizer.pad_id, target.tokenizer.start_id, target.tokenizer.end_id) == (size, size, size + 1)


def test_published_files_as_vocabularies(news, model, tmp_path):
    folder = model("facebook/bart-large-cnn")
    expected = reference_for(folder, {})(news[::20]).input_ids
    for name in ("tokenizer.json", "vocab.json"):
        source, target = sides_of(importing(tmp_path, folder / name))
        assert ids_of(source, news[::20]) == expected
        assert [[target.tokenizer.start_id, *ids] for ids in ids_of(target, news[::20])] == expected
    with pytest.raises(TpuprepError, match="Put its merges.txt beside it"):
        opened(importing(tmp_path, shutil.copy(folder / "vocab.json", tmp_path)))
    letters = sides_of(importing(tmp_path, model("facebook/wav2vec2-base-960h") / "vocab.json"))[1]
    assert ids_of(letters, ["A CAT"]) == [[7, 4, 19, 7, 6, 2]]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"normalizer": normalizers.Nmt()}, "the normaliser Nmt"),
        ({"normalizer": normalizers.Replace(tokenizers.Regex("a(?=b)"), "")}, r"the regular expression 'a\(\?=b\)'"),
        ({"normalizer": normalizers.Replace(tokenizers.Regex(r"\d"), "0")}, "the regular expression"),
        ({"pre_tokenizer": pre_tokenizers.Digits()}, "the pre-tokeniser Digits"),
        ({"pre_tokenizer": pre_tokenizers.Metaspace(prepend_scheme="never")}, "the pre-tokeniser Metaspace.*never"),
        ({"kind": tokenizers.models.BPE}, "a BPE model without an unknown token"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(options, named, tmp_path):
    saved_tokenizer(tmp_path / "mine.json", **options)
    with pytest.raises(TpuprepError, match=f"mine.json cannot be reproduced.*because of {named}"):
        opened(importing(tmp_path, tmp_path / "mine.json"))


def test_a_difference_that_shows_only_on_the_users_text_stops_the_run(tmp_path):
    """These merges reach abc only from a and bc, which never meet. SentencePiece would also join ab and c."""
    vocab = {token: n for n, token in enumerate([*pre_tokenizers.ByteLevel.alphabet(), "ab", "bc", "abc"])}
    made = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, [("a", "b"), ("b", "c"), ("a", "bc")]))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.save(str(tmp_path / "odd.json"))
    assert admitted(importing(tmp_path, tmp_path / "odd.json", ["ab bc"]))
    with pytest.raises(TpuprepError, match=r"rows.jsonl:2: .* cannot reproduce the tokeniser of .*odd.json.*\[258\]"):
        admitted(importing(tmp_path, tmp_path / "odd.json", ["ab", "abc"]))


def test_a_bare_model_whose_neighbours_give_other_ids_is_warned_of(model, tmp_path):
    def warnings(vocabulary):
        return opened(importing(tmp_path, vocabulary))[0].fields[0].options.warnings

    folder = model("FacebookAI/xlm-roberta-base")
    (warning,) = warnings(folder / "sentencepiece.bpe.model")
    assert f"pass --model {folder} " in warning
    assert warnings(model("google-t5/t5-small") / "spiece.model") == ()
    assert "--model" in warnings(stand_ins.marian(tmp_path / "marian") / "source.spm")[0]
    older = without_tokenizer_json(stand_ins.mbart(tmp_path / "saved"), tmp_path / "mbart")
    assert "one below" in warnings(older / "sentencepiece.bpe.model")[0]


@pytest.mark.parametrize(
    ("name", "found"),
    [
        *(("EN", ["en"]), ("en-US", ["en"]), ("English", ["en"]), ("zh", ["zho_Hans", "zho_Hant"]), ("jv", ["jw"])),
        *(
            ("zho-hant", ["zho_Hant"]),
            ("fr", ["fr_XX"]),
            ("fr-CA", ["fr_XX"]),
            ("sr-RS", ["srp_Cyrl"]),
            ("Javanese", ["jw"]),
            ("srp_Latn", []),
            ("", []),
            ("xx", []),
        ),
    ],
)
def test_the_names_of_languages(name, found):
    assert matching_codes(name, ["en", "jw", "fr_XX", "zho_Hans", "zho_Hant", "srp_Cyrl"]) == found


@pytest.mark.parametrize(
    ("name", "codes", "found"),
    [
        ("pt-BR", "por pob spa", "pob"),
        ("pt-PT", "por pob spa", "por"),
        ("pt", "por pob spa", "por"),
        ("pt-AO", "por pob spa", ""),
        ("pt-BR", "por_Latn spa_Latn", "por_Latn"),
        ("pt_br", "pt pt_br pt_BR pt_PT", "pt_br"),
        ("pt_BR", "pt pt_br pt_BR pt_PT", "pt_BR"),
        ("pt-BR", "pt pt_br pt_BR pt_PT", "pt_br pt_BR"),
        ("es-AR", "es es_MX", ""),
        ("es-ES", "es es_MX", "es"),
        ("zho_Hant", "zh_CN en_XX", ""),
        ("zh-TW", "zh_CN en_XX", ""),
        ("zho_Hans", "zh_CN en_XX", "zh_CN"),
        ("zho_Hant", "zh en", ""),
        ("zh-TW", "zho_Hans zho_Hant", "zho_Hant"),
        ("zh-TW", "cmn cmn_Hans cmn_Hant", "cmn_Hant"),
        ("zh-CN", "zhs zht", "zhs"),
        ("hin_Latn", "hi_IN", ""),
        ("kor_Hang", "ko_KR", "ko_KR"),
        ("ja-JP", "jpn_Jpan", "jpn_Jpan"),
        ("sr-Latn", "srp-script_cyrillic srp-script_latin", "srp-script_latin"),
        ("cmn_Hant", "cmn-script_simplified", ""),
        ("sr", "srp-script_cyrillic srp-script_latin", "srp-script_cyrillic srp-script_latin"),
    ],
)
def test_a_script_or_a_region_is_not_dropped_to_find_a_code_for_text(name, codes, found):
    assert matching_codes(name, codes.split(), written=True) == found.split()


@pytest.mark.parametrize(("name", "code"), [("zh-TW", "zh"), ("cmn_hans_cn", "zh"), ("sv-SE", "sv"), ("sr-Latn", "sr")])
def test_what_is_spoken_has_no_script(name, code):
    assert matching_codes(name, stand_ins.LANGUAGES) == [code]


def test_marian_gets_its_token_for_brazil_and_mbart_refuses_another_script(tmp_path):
    folder = stand_ins.marian(tmp_path / "marian", languages=[">>por<<", ">>pob<<"])
    source, _ = sides_of(settings_for(tmp_path, folder, target_language="pt-BR"))
    assert ids_of(source, ["the cat"]) == reference_for(folder, {})([">>pob<< the cat"]).input_ids
    folder = stand_ins.mbart50(tmp_path / "mbart")
    with pytest.raises(TpuprepError, match="no code for that script or region. If zh_CN will do"):
        opened(settings_for(tmp_path, folder, source_language="en", target_language="zho_Hant"))


def test_a_piece_of_underscores_is_no_language_of_m2m100(tmp_path):
    folder, options = (
        stand_ins.m2m100(tmp_path / "model", ["sign a________b here", "a________"] * 9),
        STAND_INS["m2m100"][1],
    )
    text = "sign a________b here"
    assert "________" in reference_for(folder, options).tokenize(text)
    source, _ = sides_of(settings_for(tmp_path, folder, **options))
    assert reference_for(folder, options).convert_tokens_to_ids("________") not in source.tokenizer.control_ids
    assert ids_of(source, [text]) == reference_for(folder, options)([text]).input_ids


def test_nllb_with_only_a_sentencepiece_model_and_the_files_that_are_kept_of_it(news, tmp_path):
    options, saved = STAND_INS["nllb"][1], stand_ins.nllb(tmp_path / "saved", news[:8000:8])
    job, _ = opened(settings_for(tmp_path, without_tokenizer_json(saved, tmp_path / "model"), **options))
    for name, content in job.model.kept_files([]).items():
        write(tmp_path / "kept" / name, content)
    assert_agreement(job.fields[-1].sides, reference_for(saved, options), news[::5])
    assert_agreement(job.fields[-1].sides, reference_for(tmp_path / "kept", options), news[::50])


def test_the_published_nllb_has_its_languages_straight_after_its_pieces(tmp_path, monkeypatch):
    folder = without_tokenizer_json(stand_ins.nllb(tmp_path / "saved"), tmp_path / "model")
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "sentencepiece.bpe.model")).get_piece_size()
    monkeypatch.setattr(older_files, "_PIECES_OF_NLLB", pieces)
    source, _ = sides_of(settings_for(tmp_path, folder, **STAND_INS["nllb"][1]))
    assert source.before == (pieces + 47,)  # Its eng_Latn is 256,047.


def test_every_name_that_whisper_gives_a_language_is_known():
    assert {
        code: matching_codes(name.split()[0], stand_ins.LANGUAGES) for code, name in stand_ins.LANGUAGES.items()
    } == {code: [code] for code in stand_ins.LANGUAGES}


def test_the_users_case_and_spacing_leave_the_prefix_alone(model, tmp_path):
    folder, options = model("google-t5/t5-small"), {"lowercase": True, "split_punctuation": True}
    source, _ = sides_of(settings_for(tmp_path, folder, source_prefix="In French: ", **options))
    assert ids_of(source, ["Go, Tom"]) == reference_for(folder, {})(["In French: go , tom"]).input_ids
    job, _ = opened(settings_for(tmp_path, folder, source_prefix="In French:"))
    assert "does not end in a space" in job.fields[0].options.warnings[0]
