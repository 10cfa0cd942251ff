"""Normalization of language codes, locales and names to the code that records store."""

from lemas_tools.errors import RecordError, UsageError

PAPER_LANGUAGES = ("zh", "en", "es", "ru", "fr", "de", "it", "pt", "id", "vi")

# Normalized code, ISO 639-3, then other codes and names in use. A plain string, because it imports fastest.
_TABLE = """
af afr afrikaans; ak aka akan; am amh amharic; ar ara arb arabic; as asm assamese; ay aym aymara
az aze azj azerbaijani; ba bak bashkir; be bel belarusian; bg bul bulgarian; bm bam bambara
bn ben bengali bangla; bo bod tib tibetan; br bre breton; bs bos bosnian; ca cat catalan valencian
ce che chechen; cs ces cze czech; cv chv chuvash; cy cym wel welsh; da dan danish
de deu ger german deutsch; dv div divehi; dz dzo dzongkha; ee ewe; el ell gre greek; en eng english
eo epo esperanto; es spa spanish castilian español espanol; et est ekk estonian; eu eus baq basque
fa fas per pes persian farsi; ff ful fula; fi fin finnish; fj fij fijian; fo fao faroese
fr fra fre french français francais; fy fry frisian; ga gle irish; gd gla gaelic; gl glg galician
gn grn guarani; gu guj gujarati; ha hau hausa; haw haw hawaiian; he heb iw hebrew; hi hin hindi
hr hrv croatian; ht hat haitian; hu hun hungarian; hy hye arm armenian; ia ina interlingua
id ind in indonesian indonesia; ig ibo igbo; is isl ice icelandic; it ita italian italiano
iu iku inuktitut; ja jpn jp japanese 日本語; jv jav jw javanese; ka kat geo georgian; kk kaz kazakh
km khm khmer; kn kan kannada; ko kor korean 한국어; ku kur kmr kurdish; ky kir kyrgyz; la lat latin
lb ltz luxembourgish; lg lug ganda luganda; ln lin lingala; lo lao; lt lit lithuanian
lv lav lvs latvian; mg mlg malagasy; mi mri mao maori; mk mkd mac macedonian; ml mal malayalam
mn mon khk mongolian; mr mar marathi; ms msa may zsm zlm malay; mt mlt maltese
my mya bur burmese myanmar; nb nob bokmål bokmal; ne nep npi nepali; nl nld dut dutch flemish
nn nno nynorsk; no nor norwegian; ny nya nyanja chichewa; oc oci occitan; om orm oromo
or ori ory odia oriya; os oss ossetian; pa pan punjabi panjabi; pl pol polish; ps pus pashto
pt por portuguese português portugues; qu que quechua; rm roh romansh; rn run rundi
ro ron rum mo romanian moldavian; ru rus russian русский; rw kin kinyarwanda; sa san sanskrit
sc srd sardinian; sd snd sindhi; si sin sinhala sinhalese; sk slk slo slovak
sl slv slovenian slovene; sm smo samoan; sn sna shona; so som somali; sq sqi alb albanian
sr srp serbian; ss ssw swati; st sot sotho; su sun sundanese; sv swe swedish; sw swa swh swahili
ta tam tamil; te tel telugu; tg tgk tajik; th tha thai; ti tir tigrinya; tk tuk turkmen
tl tgl fil tagalog filipino; tn tsn tswana; to ton tongan; tr tur turkish; ts tso tsonga
tt tat tatar; tw twi; ug uig uyghur; uk ukr ukrainian; ur urd urdu; uz uzb uzn uzbek; ve ven venda
vi vie vietnamese tiếng; wo wol wolof; xh xho xhosa; yi yid ji yiddish; yo yor yoruba
yue yue cantonese 粵語 粤语; zh zho chi cmn chinese mandarin 中文 汉语 普通话; zu zul zulu
ast ast asturian; ceb ceb cebuano; ckb ckb sorani; grc grc; gsw gsw; hak hak hakka; kab kab kabyle
kam kam kamba; kea kea kabuverdianu; luo luo; nan nan hokkien; nso nso; tet tet tetum
umb umb umbundu; wuu wuu
"""
_ROWS = [row.split() for line in _TABLE.splitlines() for row in line.split(";") if row]
_CODE_BY_ALIAS = {alias: row[0] for row in _ROWS for alias in row}
_ISO3_BY_CODE = {row[0]: row[1] for row in _ROWS}


def normalize_lang(code: str) -> str:
    """Return the ISO 639-1 code for a code, a locale or a name (`EN`, `zh_CN`, `ger`, `English`).

    A language without a two-letter code, such as Cantonese, gets its three-letter one.
    """
    subtags = code.lower().replace("_", " ").replace("-", " ").split()
    if subtags[:2] == ["zh", "yue"]:
        return "yue"
    if subtags and subtags[0] in _CODE_BY_ALIAS:
        return _CODE_BY_ALIAS[subtags[0]]
    if subtags and len(subtags[0]) == 3 and subtags[0].isascii() and subtags[0].isalpha():
        return subtags[0]  # ISO 639-3 has thousands more, and romanising needs no table for them
    raise RecordError("bad_language", f"unknown language {code!r}; use an ISO 639 code such as en, de or zh")


def parse_lang_option(code: str | None) -> str | None:
    """Return the normalized value of `--lang`. An invalid value raises UsageError, not RecordError."""
    try:
        return normalize_lang(code) if code else None
    except RecordError as error:
        raise UsageError(f"--lang: {error}") from None


def to_iso3(lang: str) -> str:
    """Return the ISO 639-3 code of a normalized language code. An unknown code is returned unchanged."""
    return _ISO3_BY_CODE.get(lang, lang)
