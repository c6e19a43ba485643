"""Small models' folders, written by Transformers' own classes, for the families whose real files cannot be had."""

import io
import json

import sentencepiece
import tokenizers
import transformers
from transformers.models.whisper.tokenization_whisper import LANGUAGES

from tests.helpers import write

SENTENCES = ["the red cat sees a dog", "a small dog sees the cat", "Hello there, good morning!"]


def configured(folder, model_type, **settings):
    write(folder / "config.json", json.dumps({"model_type": model_type, **settings}))
    return folder


def changed(folder, file, change):
    content = json.loads((folder / file).read_text())
    change(content)
    write(folder / file, json.dumps(content))
    return folder


def byte_level(sentences=SENTENCES):
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(sentences, 300, 1, show_progress=False)
    model = json.loads(trained.to_str())["model"]
    return {"vocab": model["vocab"], "merges": list(map(tuple, model["merges"]))}


def whisper(folder, bands=80, languages=99, seconds=30, most_tokens=448):
    """With 128 bands and 100 languages, it is laid out as large-v3 is."""
    tokenizer = transformers.WhisperTokenizer(**byte_level(), pad_token="<|endoftext|>")
    later = ["translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps"]
    tokenizer.add_tokens([f"<|{name}|>" for name in ("startoftranscript", *list(LANGUAGES)[:languages], *later)], True)
    tokenizer.add_tokens([f"<|{step / 50:.2f}|>" for step in range(1501)])
    tokenizer.set_prefix_tokens()
    extractor = transformers.WhisperFeatureExtractor(bands, chunk_length=seconds)
    transformers.WhisperProcessor(extractor, tokenizer).save_pretrained(folder)
    write(folder / "generation_config.json", json.dumps({"is_multilingual": True}))
    return configured(
        folder, "whisper", vocab_size=len(tokenizer), num_mel_bins=bands, max_target_positions=most_tokens
    )


def ctc(folder, model_type="hubert", letters="abcdefghijklmnopqrstuvwxyz'", **extractor):
    """With `letters`, it is laid out as a fine-tuned XLS-R is. Without, it was only pretrained."""
    transformers.Wav2Vec2FeatureExtractor(**{"return_attention_mask": True} | extractor).save_pretrained(folder)
    if letters:
        write(
            folder / "vocab.json", json.dumps({token: n for n, token in enumerate([*letters, "|", "[UNK]", "[PAD]"])})
        )
        made = transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", unk_token="[UNK]", pad_token="[PAD]")
        made.save_pretrained(folder)
    transformers.AutoConfig.for_model(model_type, pad_token_id=len(letters) + 2).save_pretrained(folder)
    return folder


def pieces(path, sentences, **options):
    model = io.BytesIO()
    options = {"vocab_size": 2500, "hard_vocab_limit": False, "minloglevel": 2, "num_threads": 1} | options
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(sentences), model_writer=model, **options)
    write(path, model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [(processor.id_to_piece(n), processor.get_score(n)) for n in range(processor.get_piece_size())]


def _saved(folder, tokenizer, model_type, start):
    tokenizer.save_pretrained(folder)
    size = max(tokenizer.get_vocab().values()) + 109
    return configured(folder, model_type, vocab_size=size, decoder_start_token_id=start, max_position_embeddings=64)


def _fairseq(folder, sentences, **options):
    """The pieces of a new SentencePiece model in fairseq's order, and its map of characters."""
    from beam_pipeline.jobs.pretrained.piece_models import parse

    piece_model = pieces(folder / "sentencepiece.bpe.model", sentences, **options)
    characters = parse((folder / "sentencepiece.bpe.model").read_bytes()).normalizer_spec.precompiled_charsmap
    return [*((name, 0.0) for name in ("<s>", "<pad>", "</s>", "<unk>")), *piece_model[3:]], characters


def t5(folder, sentences=SENTENCES):
    """As mT5 is published: a SentencePiece model with bytes, and no tokenizer.json."""
    piece_model = pieces(
        folder / "spiece.model", sentences, pad_id=0, eos_id=1, unk_id=2, bos_id=-1, byte_fallback=True
    )
    write(folder / "tokenizer_config.json", json.dumps({"extra_ids": 0}))
    return configured(folder, "mt5", vocab_size=len(piece_model) + 12, decoder_start_token_id=0)


def mbart(folder, sentences=SENTENCES, kind=transformers.MBartTokenizer):
    from transformers.models.mbart.tokenization_mbart import FAIRSEQ_LANGUAGE_CODES as some
    from transformers.models.mbart50.tokenization_mbart50 import FAIRSEQ_LANGUAGE_CODES as more

    scores, characters = _fairseq(folder, sentences)
    scores += [(name, 0.0) for name in (*(some if kind is transformers.MBartTokenizer else more), "<mask>")]
    return _saved(folder, kind(scores, _spm_precompiled_charsmap=characters), "mbart", 2)


def mbart50(folder, sentences=SENTENCES):
    return mbart(folder, sentences, transformers.MBart50Tokenizer)


def nllb(folder, sentences=SENTENCES, **options):
    from transformers.tokenization_utils_base import generate_merges

    scores, characters = _fairseq(folder, sentences, model_type="bpe")
    vocab = {piece: number for number, (piece, _) in enumerate(scores)}
    merges = generate_merges(vocab, dict(scores))
    tokenizer = transformers.NllbTokenizer(vocab, merges, _spm_precompiled_charsmap=characters, **options)
    return _saved(folder, tokenizer, "m2m_100", 2)


def m2m100(folder, sentences=SENTENCES):
    scores, _ = _fairseq(folder / "made", sentences, model_type="bpe")
    tokens = [piece for piece, _ in scores[:4] + scores[:3:-1]]
    write(folder / "made/vocab.json", json.dumps({token: number for number, token in enumerate(tokens)}))
    tokenizer = transformers.M2M100Tokenizer(f"{folder}/made/vocab.json", f"{folder}/made/sentencepiece.bpe.model")
    return _saved(folder, tokenizer, "m2m_100", 2)


def marian(folder, sentences=SENTENCES, languages=()):
    half = len(sentences) // 2
    both = pieces(folder / "made/s.spm", sentences[:half]) + pieces(folder / "made/t.spm", sentences[half:])
    tokens = ["</s>", "<unk>", *sorted({piece for piece, _ in both} - {"</s>", "<unk>", "<s>"}), *languages, "<pad>"]
    write(folder / "made/vocab.json", json.dumps({token: number for number, token in enumerate(tokens)}))
    files = [f"{folder}/made/{name}" for name in ("s.spm", "t.spm", "vocab.json")]
    tokenizer = transformers.MarianTokenizer(*files, source_lang="en", target_lang="ROMANCE" if languages else "fr")
    return _saved(folder, tokenizer, "marian", len(tokens) - 1)


LLAMA_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"  # noqa: E501


def _decoder(folder, tokenizer, model_type, chat_template):
    tokenizer.chat_template = chat_template
    tokenizer.save_pretrained(folder)
    return configured(folder, model_type, vocab_size=len(tokenizer) + 5, max_position_embeddings=2048)


def _trained_bytes(sentences):
    trained = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=True))
    steps = tokenizers.pre_tokenizers
    words = steps.Split(tokenizers.Regex(LLAMA_WORDS), "isolated")
    trained.pre_tokenizer = steps.Sequence([words, steps.ByteLevel(add_prefix_space=False, use_regex=False)])
    trained.decoder = tokenizers.decoders.ByteLevel()
    spaces = ["a  b   c.\n\nd \n e\t\tf"] * 200
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=2000, initial_alphabet=steps.ByteLevel.alphabet(), show_progress=False
    )
    trained.train_from_iterator([*sentences, *spaces], trainer)
    return trained


def llama3(folder, sentences=SENTENCES, is_chat=True):
    """Its template trims each turn and tells the date. No merge gives its word " zebra"."""
    saved = json.loads(_trained_bytes(sentences).to_str())
    saved["model"]["vocab"].setdefault("\u0120zebra", len(saved["model"]["vocab"]))
    trained = tokenizers.Tokenizer.from_str(json.dumps(saved))
    names = ("begin_of_text", "end_of_text", "start_header_id", "end_header_id", "eot_id")
    trained.add_special_tokens([f"<|{name}|>" for name in names])
    start = ("<|begin_of_text|>", trained.token_to_id("<|begin_of_text|>"))
    trained.post_processor = tokenizers.processors.TemplateProcessing(f"{start[0]} $A", special_tokens=[start])
    end = "<|eot_id|>" if is_chat else "<|end_of_text|>"
    head = "'<|start_header_id|>' + %s + '<|end_header_id|>\\n\\n'"
    template = (
        "{{ bos_token + "
        + head % "'system'"
        + " + 'Today: ' + ('soon' if strftime_now('%Y') else '') + '<|eot_id|>' }}"
        "{% for turn in messages %}{{ " + head % "turn.role" + " + turn.content | trim + '<|eot_id|>' }}{% endfor %}"
        "{% if add_generation_prompt %}{{ " + head % "'assistant'" + " }}{% endif %}"
    )
    tokenizer = transformers.TokenizersBackend(tokenizer_object=trained, bos_token=start[0], eos_token=end)
    return _decoder(folder, tokenizer, "llama", template if is_chat else None)


def qwen(folder, sentences=SENTENCES):
    model = json.loads(_trained_bytes(sentences).to_str())["model"]
    tokenizer = transformers.Qwen2Tokenizer(model["vocab"], list(map(tuple, model["merges"])), eos_token="<|im_end|>")
    tokenizer.add_tokens(["<|im_start|>"], special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])
    template = (
        "{% for turn in messages %}<|im_start|>{{ turn.role + '\\n' }}{% if turn.role == 'user' %}{{ turn.content }}"
        "{% else %}{% generation %}{{ turn.content }}{% endgeneration %}{% endif %}{{ '<|im_end|>\\n' }}{% endfor %}"
        "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
    )
    return _decoder(folder, tokenizer, "qwen2", template)


def gemma(folder, sentences=SENTENCES):
    from transformers.tokenization_utils_base import generate_merges

    special = {"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3, "eos_piece": "<eos>", "bos_piece": "<bos>"}
    options = {"byte_fallback": True, "normalization_rule_name": "identity", "add_dummy_prefix": False}
    scores = pieces(folder / "made/gemma.model", sentences, model_type="bpe", **special, **options)
    vocab = {piece: number for number, (piece, _) in enumerate(scores)}
    tokenizer = transformers.GemmaTokenizer(vocab, generate_merges(vocab, dict(scores)))
    tokenizer.add_tokens(["<start_of_turn>", "<end_of_turn>"], special_tokens=True)
    tokenizer.add_tokens([tokenizers.AddedToken(text, normalized=False) for text in ("\n", "\n\n", "\t", "<b>")])
    template = (
        "{{ bos_token }}{% for turn in messages %}{{ '<start_of_turn>' + turn.role.replace('assistant', 'model')"
        " + '\\n' + turn.content | trim + '<end_of_turn>\\n' }}{% endfor %}"
        "{% if add_generation_prompt %}{{ '<start_of_turn>model\\n' }}{% endif %}"
    )
    return _decoder(folder, tokenizer, "gemma2", template)
