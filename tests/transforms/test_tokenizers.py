import io
import itertools
import json
import random
import shutil
import unicodedata

import pytest
import sentencepiece
import tensorflow as tf
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import tpuprep
from beam_pipeline.files.text import Encodings
from beam_pipeline.jobs.vocabularies import trained
from beam_pipeline.jobs.vocabularies.imported import imported_tokenizer
from tests.helpers import command, records, refusal, write
from tests.references import normalised
from tpuprep import TpuprepError, decoding
from tpuprep.vocabulary import parse_tokens
from transforms import text
from transforms.tokenizers import Tokenizer, count_tokens


def imported(path, start=True, end=True):
    return imported_tokenizer(str(path), Tokenizer("word"), None, Encodings(), start=start, end=end)


def ids_of(tokenizer, sentences):
    return tokenizer.ids(tf.constant(sentences)).to_list()


def decoded(tokenizer, ids):
    return decoding.texts(
        ids, parse_tokens(tokenizer.vocabulary), vars(tokenizer) | {"tokenizer": tokenizer.kind}, False
    )


@pytest.fixture(scope="module")
def news(corpora):
    paths = [corpora / f"ntrex/newstest2019-{name}.txt" for name in ("src.eng", "ref.fra", "ref.deu")]
    return [line for path in paths for line in path.read_bytes().decode().split("\r\n")[:1997]]


@given(st.text(st.sampled_from("ae\u0301é語.\u200b" + text.WHITESPACE)))
def test_words_are_those_of_python(sentence):
    assert [word.decode() for word in text.words(tf.constant(["x", sentence]))[1].numpy()] == normalised(
        sentence
    ).split()


def test_lowercase_and_punctuation():
    assert (
        text.normalised(tf.constant(["L'ÉTÉ, «Straße»!"]), True, True).numpy()[0].decode() == "l ' été , « straße » !"
    )


@pytest.mark.parametrize("model", ["google-bert/bert-base-uncased", "google-bert/bert-base-multilingual-cased"])
def test_bert_ids_equal_hugging_face(model, news, hub):
    tokenizer, reference = (
        imported(hub(model, "vocab.txt")),
        tokenizers.Tokenizer.from_file(str(hub(model, "tokenizer.json"))),
    )
    sentences = [*news, "Straße… ﬁn ½ İ e\u0301 你好吗 a\u200bb \x07", "x" * 101]
    assert ids_of(tokenizer, sentences) == [
        row.ids for row in reference.encode_batch(sentences, add_special_tokens=False)
    ]
    assert (tokenizer.pad_id, tokenizer.unk_id, tokenizer.start_id, tokenizer.end_id) == (0, 100, 101, 102)
    assert not {0, 101, 102} & set(ids_of(tokenizer, ["[PAD] [CLS] [SEP]"])[0])


def test_t5_ids_equal_sentencepiece(news, hub):
    path = hub("google-t5/t5-small", "spiece.model")
    tokenizer, reference = imported(path), sentencepiece.SentencePieceProcessor(str(path))
    assert ids_of(tokenizer, news) == reference.encode(news)
    assert (tokenizer.pad_id, tokenizer.start_id, tokenizer.end_id) == (0, 0, 1)
    assert decoded(tokenizer, ids_of(tokenizer, ["Hello, world."])[0]) == "Hello, world."


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_trained_models_equal_sentencepiece_and_decode_whole(kind, news):
    tokenizer = trained.train(Tokenizer("sentencepiece"), list(map(normalised, news)), 3000, kind)
    ids = ids_of(tokenizer, news)
    assert tokenizer.fast == (kind == "unigram")
    composed = [unicodedata.normalize("NFC", line) for line in news]
    assert ids == sentencepiece.SentencePieceProcessor(model_proto=tokenizer.model).encode(composed)
    assert [decoded(tokenizer, row) for row in ids] == list(map(normalised, news))
    assert trained.train(Tokenizer("sentencepiece"), list(map(normalised, news[::-1])), 3000, kind) == tokenizer


def test_a_learned_wordpiece_vocabulary_equals_hugging_face_and_decodes_whole(news):
    sentences = list(map(normalised, news))
    tokenizer = trained.train(Tokenizer("wordpiece"), sentences, 3000, "unigram")
    tokens = parse_tokens(tokenizer.vocabulary)
    reference = tokenizers.Tokenizer(
        tokenizers.models.WordPiece({t: n for n, t in enumerate(tokens)}, unk_token="<unk>")
    )
    reference.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    ids = ids_of(tokenizer, news)
    assert len(tokens) == 3000
    assert ids == [row.ids for row in reference.encode_batch(sentences)]
    assert [decoded(tokenizer, row) for row in ids] == sentences


@pytest.mark.parametrize("kind", ["sentencepiece", "wordpiece"])
def test_text_never_spells_a_special_id(kind):
    tokenizer = trained.train(Tokenizer(kind), ["<pad> x </s> <s> y"] * 20, 100, "bpe")
    assert not {0, 2, 3} & set(ids_of(tokenizer, ["<pad> x </s> <s>"])[0])


def test_a_size_below_the_alphabet_names_the_size_that_works():
    with pytest.raises(TpuprepError, match="--vocab-size 10 cannot hold.*--vocab-size 31"):
        trained.train(Tokenizer("sentencepiece"), ["abcdefghijklmnopqrstuvwxyz"], 10, "unigram")


def test_a_model_without_padding_gets_it_appended(tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a b c"] * 9),
        model_writer=(file := io.BytesIO()),
        vocab_size=270,
        byte_fallback=True,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    tokenizer = imported(write(tmp_path / "m", file.getvalue()))
    assert tokenizer.pad_id == sentencepiece.SentencePieceProcessor(model_proto=file.getvalue()).get_piece_size()
    assert decoded(tokenizer, ids_of(tokenizer, ["a é語"])[0]) == "a é語"


def test_a_word_list_keeps_its_ids_and_gains_only_what_it_needs(tmp_path):
    path = write(tmp_path / "words.txt", "\ufeffcat\r\n<UNK>\r\ndog\r\n")
    assert parse_tokens(imported(path, start=False).vocabulary) == ["cat", "<UNK>", "dog", "<pad>", "</s>"]
    assert ids_of(imported(path), ["dog bird cat <pad>"]) == [[2, 1, 0, 1]]
    with pytest.raises(TpuprepError, match="counts.txt:1 holds more than one token"):
        imported(write(tmp_path / "counts.txt", "the 120\n"))


@given(st.lists(st.text("aab \xe9\U0001f600\0", max_size=8), max_size=6))
def test_characters_and_their_repeats_are_counted_within_each_text(sentences):
    texts, wanted = tf.constant(sentences, tf.string), [" ".join(sentence.split()) for sentence in sentences]
    assert [[piece.decode() for piece in row] for row in Tokenizer("char").pieces(texts).to_list()] == [
        list(sentence) for sentence in wanted
    ]
    lengths, repeats = count_tokens(texts, Tokenizer("char"))
    assert lengths.numpy().tolist() == [len(sentence) for sentence in wanted]
    assert repeats.numpy().tolist() == [sum(a == b for a, b in itertools.pairwise(sentence)) for sentence in wanted]


SCRIPTS = {
    "Thai": "กขคงจฉชญดตถทนบปผพฟมยรลวสหอะัาำิีึืุูเแโใไ่้๊๋็์",
    "Devanagari": "अआइईउकखगचजटडतथदधनपबभमयरलवशसहािीुूेैोौ्ं़।",
    "Tamil": "அஆஇகஙசஞடணதநபமயரலவழளறனாிீுூெேைொோ்",
    "Khmer": "កខគងចជញដតទនបពមយរលវសហាិីុូេែោះ្។",
    "Myanmar": "ကခဂငစညတထဒနပဖဗမယရလဝသဟအါာိီုူေဲံ့း်ျြ",
    "Arabic": "ابتثجحخدذرزسشصضعغفقكلمنهويةىَُِّْ،؟",
    "Hebrew": "אבגדהוזחטיכךלמםנןסעפצקרשתְִֵַָּ",
    "Greek": "αβγδεζηθικλμνξοπρςστυφχψωάέήίόΑΒΓΔΩ",
    "Cyrillic": "абвгдеёжзийклмнопрстуфхцчшыьэюяЁЙЖЯ",
    "Hangul": "가나다라마바사아자차한국어입니까요",
    "Japanese": "あいうかがきぎパピカタナー日本語漢字、。",
    "Amharic": "ሀለሐመሠረሰቀበተነአከወዘየደገጠፈ።",
    "Georgian": "აბგდევზთიკლმნოპრსტუ",
    "Vietnamese": "aăâeêoôơuưđạảấầệỏờữỹĐẤ",
    "Emoji": "😀👍🏽❤\ufe0f\u200d🇫🇷𝒜𠀀",
}


def sentences_in(script):
    """Words of up to 130 letters, so that some lie on each side of BERT's limit in bytes and in characters."""
    draw = random.Random(script)
    lengths = [1, 2, 3, 5, 8, 33, 34, 41, 99, 100, 101, 130]
    words = ["".join(draw.choices(SCRIPTS[script], k=length)) for length in lengths * 8]
    plain = [letter for letter in SCRIPTS[script] if letter.isalpha()] or SCRIPTS[script]
    return [" ".join(draw.sample(words, 4)) for _ in range(60)] + [draw.choice(plain) * length for length in lengths]


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("cased", [True, False])
def test_a_bert_vocabulary_gives_the_ids_of_hugging_face_in_every_script(script, cased, tmp_path):
    letters = sorted({letter if cased else letter.lower() for letter in SCRIPTS[script]})
    tokens = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "A" if cased else "z",
        *letters,
        *(f"##{letter}" for letter in letters),
    ]
    path = write(tmp_path / "vocab.txt", "\n".join(tokens))
    # A vocabulary that has marks in its tokens was made without stripping them.
    marked = any(unicodedata.category(letter) == "Mn" for letter in unicodedata.normalize("NFD", "".join(letters)))
    reference = tokenizers.BertWordPieceTokenizer(str(path), lowercase=not cased, strip_accents=not (cased or marked))
    wanted = [row.ids for row in reference.encode_batch(sentences_in(script), add_special_tokens=False)]
    assert ids_of(imported(path), sentences_in(script)) == wanted


@pytest.mark.parametrize("model", ["google-bert/bert-base-uncased", "google-bert/bert-base-multilingual-cased"])
def test_the_published_berts_in_every_script(model, hub):
    sentences = [sentence for script in SCRIPTS for sentence in sentences_in(script)]
    reference = tokenizers.Tokenizer.from_file(str(hub(model, "tokenizer.json")))
    wanted = [row.ids for row in reference.encode_batch(sentences, add_special_tokens=False)]
    assert ids_of(imported(hub(model, "vocab.txt")), sentences) == wanted


@pytest.mark.parametrize("kind", ["sentencepiece", "wordpiece"])
def test_trained_vocabularies_decode_every_script_whole(kind):
    sentences = [normalised(sentence) for script in SCRIPTS for sentence in sentences_in(script)]
    tokenizer = trained.train(Tokenizer(kind), sentences, 3000, "bpe")
    assert [decoded(tokenizer, row) for row in ids_of(tokenizer, sentences)] == sentences


@pytest.mark.parametrize("space", [" ", "|", "<space>", "<SPACE>", "\u2581"])
def test_the_space_has_the_id_of_the_token_that_spells_it(space, tmp_path):
    tokenizer = imported(write(tmp_path / "tokens.txt", "\n".join(["<blank>", "<unk>", "a", space, "é", "<sos/eos>"])))
    assert ids_of(tokenizer, ["a  é z"]) == [[2, 3, 4, 3, 1]]
    assert decoded(tokenizer, [2, 3, 4]) == "a é"
    assert (tokenizer.kind, tokenizer.start_id, tokenizer.end_id) == ("char", 5, 5)


def test_a_bar_is_only_a_bar_beside_a_space_and_pieces_need_their_model(tmp_path):
    assert ids_of(imported(write(tmp_path / "t.txt", "<unk>\n|\n \na\n")), ["a |"]) == [[3, 2, 1]]
    with pytest.raises(TpuprepError, match="the .model file"):
        imported(write(tmp_path / "t.txt", "<unk>\n\u2581the\n\u2581a\ning\n"))


def test_two_sentencepiece_models_in_one_saved_graph_stay_apart(made, tmp_path):
    data = made("translation", "--tokenizer", "sentencepiece", "--sentencepiece-type", "bpe", "--vocab-size", 40)
    for side in ("source", "target"):
        assert not data.manifest["vocabularies"][side]["fast"]
        reference = sentencepiece.SentencePieceProcessor(str(data.path / f"vocab/{side}.model"))
        for row in records(data.path):
            length = row[f"{side}_mask"].sum()
            assert row[f"{side}_ids"][:length].tolist() == reference.encode(row[f"{side}_text"], add_eos=True)

    older = shutil.copytree(data.path, tmp_path / "older")
    write(older / "dataset.json", json.dumps(data.manifest | {"versions": {"tpuprep": "0.2.0"}}))
    with pytest.warns(UserWarning, match="wrong ids on one side"):
        tpuprep.load(older)
    assert command("verify", data.path)[0] == 0
    assert "wrong ids on one side" in command("verify", older)[1]
    given = ["--input", write(tmp_path / "more.tsv", "a b\tc d\n"), "--reuse-transform", older]
    assert "Make it again" in refusal("translation", tmp_path / "out", *given)


def test_changing_the_case_does_not_stop_at_a_nul():
    for options, wanted in (({"lowercase": True}, "\xe9\0\xe9 b"), ({"uppercase": True}, "\xc9\0\xc9 B")):
        assert Tokenizer("word", **options).normalised(tf.constant(["\xe9\0\xc9 b"])).numpy()[0].decode() == wanted
