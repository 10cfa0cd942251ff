"""Groups of similar phones across languages: the classes of the acoustic phone models. 0 is silence."""

from functools import lru_cache

from lemas_tools.phonetics.kokoro_phones import respell_phone

_PHONE_GROUPS = (  # in Kokoro's symbols
    "aɑɐæʌ eɛA iɪɨᵻ oɔOQɒ uʊɯ yøœʏ əɜɤɚᵊɵ I W Y p bɓ t dTɗ kc ɡɣ f vβʋ sθS zð ʃʂɕç ʒʐʑ ʧʨꭧ ʤ ʦʣ xhχ "
    "m n ŋ ɲ lʎɭ rɾ ɹɻ ʁ jʝɥ w"
)
PHONE_CLASS_BY_SYMBOL = {
    symbol: index for index, group in enumerate(_PHONE_GROUPS.split(), 1) for symbol in group
}

PHONE_CLASS_COUNT = max(PHONE_CLASS_BY_SYMBOL.values()) + 1

_AFFRICATES = {"tɕ": "ʨ", "ʈʂ": "ꭧ"}


@lru_cache(1 << 12)
def get_phone_classes(phone: str) -> tuple[int, ...]:
    """Return the classes of the parts of a phone in IPA or Kokoro's symbols. An unknown phone is a schwa."""
    symbols = _AFFRICATES.get(phone[:2]) or respell_phone(phone, "")
    classes = dict.fromkeys(PHONE_CLASS_BY_SYMBOL[x] for x in symbols if x in PHONE_CLASS_BY_SYMBOL)
    return tuple(classes) or (PHONE_CLASS_BY_SYMBOL["t" if "ʔ" in phone else "ə"],)
