"""Kokoro's phone set: IPA with one letter per diphthong and affricate, and arrows for tones."""

import re
import unicodedata
from functools import lru_cache

from lemas_tools.phonetics.pinyin import split_syllable


def _parse_table(entries: str) -> dict[str, str]:
    return dict(entry.split("=") for entry in entries.split())


_COMMON_SPELLINGS = _parse_table(
    "aɪ=I aʊ=W eɪ=A oʊ=O əʊ=Q ɔɪ=Y dz=ʣ dʒ=ʤ ts=ʦ tʃ=ʧ ss=S g=ɡ ɫ=l ɬ=l ʏ=y ʀ=ʁ ɦ=h ɝ=ɜɹ -="
)
_LANGUAGE_SPELLINGS = {
    # de and id use Italian and Hindi voices, so phones map to the nearest that those render clearly.
    "de": _parse_table("ɜ=əɾ ɔø=Y ɔʏ=Y ɔ=o ç=ɕ"),
    "id": _parse_table("ə=ɛ ɔ=o aɪ=ai aʊ=au"),
    "en": _parse_table(
        "e=A o=ɔ ɚ=əɹ ɜː=ɜɹ ɜːɹ=ɜɹ ɪə=iə əl=ᵊl n̩=ᵊn l̩=ᵊl m̩=ᵊm ɾ=T ʔ=t r=ɹ x=k ç=k ː= ʲ= \u0303="
    ),
}
_SPELLINGS = {lang: _COMMON_SPELLINGS | table for lang, table in _LANGUAGE_SPELLINGS.items()}

VOWEL = re.compile("[aeiouyæøœɐɑɒɔəɘɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏᵻᵊAIOQWY]")
_STRESS_BEFORE_VOWEL = re.compile(f"([ˈˌ])(.*?)(?={VOWEL.pattern})")
_PHONE = re.compile(r"[ˈˌ]?(?:[aeɔ]ɪ|[aoə]ʊ|d[zʒ]|t[sʃ]|.)[\u0300-\u036fːʰʲ]*")
_NON_PHONE_MARKS = re.compile("[.‿\u035c\u0361\u032f]")  # syllable breaks, ties and the mark of a glide

_INITIALS = _parse_table(
    "b=p p=pʰ m=m f=f d=t t=tʰ n=n l=l g=k k=kʰ h=x j=ʨ q=ʨʰ x=ɕ zh=ꭧ ch=ꭧʰ sh=ʂ r=ɻ z=ʦ c=ʦʰ s=s y= w= ="
)
_FINALS = _parse_table(  # `*` is where the tone goes
    "a=a* ai=ai* an=a*,n ang=a*,ŋ ao=au* e=ɤ* ei=ei* en=ə*,n eng=ə*,ŋ er=ɚ* o=w,o* ong=ʊ*,ŋ ou=ou* "
    "i=i* ia=j,a* ian=j,ɛ*,n iang=j,a*,ŋ iao=j,au* ie=j,e* in=i*,n ing=i*,ŋ iong=j,ʊ*,ŋ iou=j,ou* "
    "u=u* ua=w,a* uai=w,ai* uan=w,a*,n uang=w,a*,ŋ uei=w,ei* uen=w,ə*,n ueng=w,ə*,ŋ uo=w,o* "
    "v=y* van=ɥ,ɛ*,n ve=ɥ,e* ue=ɥ,e* vn=y*,n"
)
_WHOLE_SYLLABLES = _parse_table(
    "o=ɔ* yo=j,ɔ* " + " ".join(f"{i}i={_INITIALS[i]},ɨ*" for i in ["zh", "ch", "sh", "r", "z", "c", "s"])
)
_TONES = _parse_table("1=→ 2=↗ 3=↓ 4=↘ 5=")


@lru_cache(1 << 12)
def respell_phone(phone: str, lang: str) -> str:
    spelling = _SPELLINGS.get(lang, _COMMON_SPELLINGS)
    pattern = "|".join(sorted(spelling, key=len, reverse=True))
    decomposed = unicodedata.normalize("NFD", phone).replace("c\u0327", "ç")
    return re.sub(pattern, lambda match: spelling[match[0]], decomposed)


def split_ipa(ipa: str) -> list[str]:
    """Split a dictionary-style IPA word into phones, moving stress from the syllable start to the vowel."""
    plain = _NON_PHONE_MARKS.sub("", unicodedata.normalize("NFD", ipa)).replace("'", "ˈ").replace(":", "ː")
    return _PHONE.findall(_STRESS_BEFORE_VOWEL.sub(r"\2\1", plain))


def convert_pinyin_to_phones(syllable: str) -> list[str]:
    """Return the phones of a numbered pinyin syllable, or [] if it is not valid Mandarin."""
    initial, final = split_syllable(syllable)
    if not (template := _WHOLE_SYLLABLES.get(syllable[:-1])):
        if initial not in _INITIALS or final[:-1] not in _FINALS:
            return []
        template = f"{_INITIALS[initial]},{_FINALS[final[:-1]]}"
    return template.replace("*", _TONES[syllable[-1]]).strip(",").split(",")
