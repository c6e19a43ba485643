"""The tokenisers that are known, by the names of their classes in Transformers."""

import dataclasses

from beam_pipeline.jobs.pretrained.files import ModelFiles

LANGUAGE = "language"

# The order of these gives their ids, and is in none of the models' files.
_MBART_25 = """ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT lv_LV my_MM
ne_NP nl_XX ro_RO ru_RU si_LK tr_TR vi_VN zh_CN"""
_MBART_50 = f"""{_MBART_25} af_ZA az_AZ bn_IN fa_IR he_IL hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF
pt_XX sv_SE sw_KE ta_IN te_IN th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI"""
_M2M_100 = """af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi hr ht
hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd
si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh zu"""


@dataclasses.dataclass(frozen=True)
class Family:
    """How the tokenisers of one class are read, and what they put around a text.

    Attributes:
        older_files: What there is where tokenizer.json is not; see `older_files.py`.
        before, after: Roles, such as "eos" or LANGUAGE. Where `after` is None, tokenizer.json gives both.
        language_token: A pattern for a language's token, with its code as the group.
        language_tokens: Those that follow the pieces of its SentencePiece model.
        control_token: A pattern for its further tokens that steer a model.
        drops_spaces: Whether spaces at the ends, or doubled, give no token, whatever tokenizer.json says.
    """

    older_files: str | None = None
    before: tuple[str, ...] = ()
    after: tuple[str, ...] | None = None
    language_token: str | None = None
    language_tokens: tuple[str, ...] = ()
    drops_spaces: bool = False
    control_token: str | None = None


AS_SAVED = Family()
BYTE_LEVEL = Family("bytes", ("bos",), ("eos",))
CHARACTERS = Family("characters", (), ())
MARIAN = Family("marian", (), ("eos",), r">>(\w+)<<")
M2M_100 = Family("m2m100", (LANGUAGE,), ("eos",), "__([a-z]{2,3})__", tuple(f"__{code}__" for code in _M2M_100.split()))
WHISPER = Family("bytes", language_token=r"<\|([a-z]{2,3})\|>", control_token=r"<\|[\w.]+\|>")
WITHOUT_TOKENIZER_JSON = (CHARACTERS, MARIAN, M2M_100)
_MBART_TOKEN = "([a-z]{2}_[A-Z]{2})"
_BERT = Family("wordpiece", ("cls",), ("sep",))
_T5 = Family("t5", (), ("eos",), drops_spaces=True)

_BY_CLASS = {
    "BartTokenizer": BYTE_LEVEL,
    "BertTokenizer": _BERT,
    "DistilBertTokenizer": _BERT,
    "M2M100Tokenizer": M2M_100,
    "MarianTokenizer": MARIAN,
    "MBartTokenizer": Family("fairseq", (), ("eos", LANGUAGE), _MBART_TOKEN, tuple(_MBART_25.split()), True),
    "MBart50Tokenizer": Family("fairseq", (LANGUAGE,), ("eos",), _MBART_TOKEN, tuple(_MBART_50.split())),
    "MT5Tokenizer": _T5,
    "NllbTokenizer": Family("nllb", (LANGUAGE,), ("eos",), "([a-z]{3}_[A-Z][a-z]{3})"),
    "PreTrainedTokenizer": AS_SAVED,
    "RobertaTokenizer": BYTE_LEVEL,
    "T5Tokenizer": _T5,
    "TokenizersBackend": AS_SAVED,
    "Wav2Vec2CTCTokenizer": CHARACTERS,
    "Wav2Vec2Tokenizer": CHARACTERS,
    "WhisperTokenizer": WHISPER,
    "XLMRobertaTokenizer": Family("fairseq", ("bos",), ("eos",), drops_spaces=True),
}
# Each type of model that is known, with the class of its tokeniser unless its files name one.
MODEL_TYPES = {
    "whisper": "WhisperTokenizer",
    **dict.fromkeys(("wav2vec2", "hubert", "wavlm"), "Wav2Vec2CTCTokenizer"),
    **dict.fromkeys(("t5", "mt5"), "T5Tokenizer"),
    **dict.fromkeys(("bart", "roberta"), "RobertaTokenizer"),
    "mbart": "MBartTokenizer",
    "m2m_100": "M2M100Tokenizer",
    "marian": "MarianTokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
    **dict.fromkeys(("bert", "distilbert"), "BertTokenizer"),
}


def class_name(files: ModelFiles) -> str:
    """That of the tokeniser, or nothing if the files do not tell."""
    named = files.tokenizer_config.get("tokenizer_class") or files.config.get("tokenizer_class")
    return str(named or MODEL_TYPES.get(str(files.config.get("model_type")), "")).removesuffix("Fast")


def family_of(files: ModelFiles) -> Family | None:
    family = _BY_CLASS.get(name := class_name(files))
    if family and name == "NllbTokenizer" and files.tokenizer_config.get("legacy_behaviour"):
        return dataclasses.replace(family, before=(), after=("eos", LANGUAGE))
    return family
