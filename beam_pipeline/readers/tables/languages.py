"""The names and codes that stand for a language."""

import re
from collections.abc import Collection
from typing import NamedTuple

import babel

from beam_pipeline.readers.tables.base import key_of

# Each group is one language: its ISO 639-1 code, its three-letter codes and its English name.
_GROUPS = """
af afr afrikaans, am amh amharic, ar ara arabic, az aze azerbaijani, be bel belarusian, bg bul bulgarian,
bn ben bengali, ca cat catalan, cs ces cze czech, cy cym welsh, da dan danish, de deu ger german, el ell gre greek,
en eng english, eo epo esperanto, es spa spanish, et est estonian, eu eus basque, fa fas pes persian, fi fin finnish,
fr fra fre french, ga gle irish, gl glg galician, gu guj gujarati, ha hau hausa, he heb hebrew, hi hin hindi,
hr hrv croatian, hu hun hungarian, hy hye armenian, id ind indonesian, ig ibo igbo, is isl icelandic, it ita italian,
ja jpn japanese, ka kat georgian, kk kaz kazakh, km khm khmer, kn kan kannada, ko kor korean, la lat latin, lo lao,
lt lit lithuanian, lv lav latvian, mk mkd macedonian, ml mal malayalam, mn mon mongolian, mr mar marathi,
ms msa malay, mt mlt maltese, my mya burmese, ne nep nepali, nl nld dut dutch, no nb nor nob norwegian,
pa pan punjabi, pl pol polish, ps pus pashto, pt por portuguese, ro ron romanian, ru rus russian, si sin sinhala,
sk slk slovak, sl slv slovenian, so som somali, sq sqi albanian, sr srp serbian, sv swe swedish, sw swa swahili,
ta tam tamil, te tel telugu, th tha thai, tl tgl tagalog, tr tur turkish, uk ukr ukrainian, ur urd urdu,
uz uzb uzbek, vi vie vietnamese, xh xho xhosa, yo yor yoruba, zh zho cmn chinese, zu zul zulu
"""
_SPELLINGS = {name: tuple(group.split()) for group in _GROUPS.split(",") for name in group.split()}
NAMES = frozenset(_SPELLINGS)
# More names of languages that models know. They are too like ordinary words to be looked for among a table's columns.
_MORE_NAMES = """
ar arb, as asm assamese, az azj, ba bak bashkir, bo bod tibetan, br bre breton, bs bos bosnian, fo fao faroese,
haw hawaiian, ht hat haitian, jv jw jav javanese, lb ltz luxembourgish, ln lin lingala, lv lvs, mg mlg plt malagasy,
mi mri maori, mn khk, ms zsm, my myanmar, ne npi, nn nno nynorsk, oc oci occitan, ps pbt, sa san sanskrit,
sd snd sindhi, sn sna shona, sq als, su sun sundanese, sw swh, tg tgk tajik, tk tuk turkmen, tl fil filipino,
tt tat tatar, uz uzn, yi yid ydd yiddish, yue cantonese, zh mandarin
"""
_MORE = [group.split() for group in _MORE_NAMES.split(",")]
# The codes of OPUS and Marian that stand for a language together with a region or a script.
_WITH_VARIANT = {"pob": "pt_br", "pb": "pt_br", "zhs": "zh_hans", "zht": "zh_hant"}
# Other names of scripts, where the first four letters are not the code.
_SCRIPTS = {"latin": "latn", "cyrillic": "cyrl", "simplified": "hans", "traditional": "hant", "kore": "hang"}


def spellings(name: str) -> tuple[str, ...]:
    """Every name of the language in a column's name: 'translation.en', 'en-US', 'English sentence'."""
    last = name.rpartition(".")[2].strip()
    plain = re.sub(r"(?i)^(text|sentence)[ _]|[ _](text|sentences?)$|(?<=^\w\w)[-_]\w\w$|_[A-Z][a-z]{3}$", "", last)
    return _SPELLINGS.get(key_of(plain), ())


def matching_codes(name: str, codes: Collection[str], written: bool = False) -> list[str]:
    """The codes that a name can mean: 'en', 'English' and 'en-US' are all 'en', 'en_XX' and 'eng_Latn'.

    An exact code wins. A script or a region is never exchanged for another, and it is left aside only where the codes
    make no such difference. With `written`, they stand for text, so that a bare code means its language's usual script.
    """
    if name in codes:
        return [name]
    if exact := [code for code in codes if _spelt(code) == _spelt(name)]:
        return exact
    wanted = _Tag.of(name)
    names = {wanted.language, *spellings(wanted.language)}
    names |= {other for group in _MORE if names & set(group) for other in (*group, *spellings(group[0]))}
    tags = {code: tag for code in codes if (tag := _Tag.of(code)).language in names}
    if not (wanted.script or wanted.region):
        plain = [code for code, tag in tags.items() if not (tag.script or tag.region)]
        return [code for code in plain if tags[code].language == wanted.language] or plain or list(tags)
    script = wanted.likely().script
    tags = {
        code: tag
        for code, tag in tags.items()
        if tag.likely().script == script or not (tag.script or tag.region or written)
    }
    if wanted.region and any(tag.region for tag in tags.values()):
        # Beside codes for other regions, a bare one stands only for the language's own, as pt does beside pt_BR.
        is_home = wanted.region in (spellings(wanted.language) or (wanted.language,))[:1] or (
            wanted.region == wanted._replace(region="").likely().region
        )
        return [code for code, tag in tags.items() if tag.region == wanted.region] or [
            code for code, tag in tags.items() if not tag.region and (is_home or tag.script)
        ]
    with_script = [code for code, tag in tags.items() if tag.script]
    return with_script or [code for code, tag in tags.items() if not tag.region] or list(tags)


def _spelt(name: str) -> str:
    return name.strip().lower().replace("-", "_")


class _Tag(NamedTuple):
    """The parts of a name such as zh-Hant-TW, in lower case. One that it does not give is empty."""

    language: str
    script: str = ""
    region: str = ""

    @classmethod
    def of(cls, name: str) -> "_Tag":
        language, *rest = _WITH_VARIANT.get(_spelt(name), _spelt(name)).split("_")
        if rest[:1] == ["script"]:  # As MMS writes it: srp-script_latin.
            return cls(language, _SCRIPTS.get(rest[-1], rest[-1][:4]))
        script = next((part for part in rest if len(part) == 4), "")
        # XX is any region. What is neither a script nor a region, such as a dialect, counts as one.
        return cls(language, script, next((part for part in rest if len(part) != 4 and part != "xx"), ""))

    def likely(self) -> "_Tag":
        """With the script and the region that are usual for what it does give."""
        import langcodes  # Most runs name no script or region.

        language = (spellings(self.language) or (self.language,))[0]
        full = langcodes.Language.make(language, None, self.script.title() or None, self.region.upper() or None)
        full = full.maximize()
        script = _SCRIPTS.get((full.script or "").lower(), (full.script or "").lower())
        return self._replace(script=script, region=(full.territory or "").lower())


def name_of(code: str) -> str:
    """'id' -> 'Indonesian'. What is no known code stays as it is."""
    return babel.Locale("en").languages.get(code, code)
