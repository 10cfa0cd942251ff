"""Names of the currencies and units that a lexicon lacks, from Unicode CLDR through Babel."""

import re
from functools import cache

from lemas_tools.text.patterns import compile_lazily

# ISO 4217 codes, without those that are also common words or acronyms, such as ALL, AMD and TOP.
_CODES = """
aed afn ars aud awg azn bbd bdt bgn bhd bmd bnd brl bwp byn bzd chf clp cny crc czk djf dkk dzd egp eur
fjd gbp ghs gmd gnf gtq gyd hkd hnl hrk huf idr ils inr iqd irr isk jmd jod jpy khr kpw krw kwd kyd kzt
lbp lkr lyd mkd mmk mnt mvr mwk mxn myr mzn ngn nio nok npr nzd omr pab pgk pkr pln pyg qar rsd rwf sgd
thb tjs tnd ttd twd tzs uah ugx usd uyu uzs vnd xaf xcd xof xpf zar zmw
"""
CURRENCY_CODES = frozenset(_CODES.split())
# These count only in upper case and after a number.
_AMBIGUOUS_CODE = compile_lazily(
    re.compile,
    "ANG|AOA|BAM|BIF|BOB|BTN|CAD|CDF|COP|CUC|CUP|DOP|ERN|ETB|FKP|GEL|GIP|HTG|KES|KMF|LAK|LRD|LSL|MAD|MDL|MGA|"
    "MOP|MRU|MUR|NAD|PEN|PHP|RON|RUB|SAR|SBD|SCR|SEK|SLL|SRD|SYP|SZL|TMT|TRY|VES|VUV|WST|YER",
)
_SIGNS = """
₩=KRW ₹=INR ₽=RUB ₺=TRY ₴=UAH ₪=ILS ₫=VND ₱=PHP ฿=THB ₦=NGN ₡=CRC ₲=PYG ₸=KZT zł=PLN kč=CZK r$=BRL
us$=USD a$=AUD au$=AUD c$=CAD ca$=CAD cad$=CAD hk$=HKD nz$=NZD s$=SGD nt$=TWD mx$=MXN jp¥=JPY cn¥=CNY
"""
_UNITS = """
nm=length-nanometer µm=length-micrometer dm=length-decimeter ft=length-foot yd=length-yard
µg=mass-microgram mcg=mass-microgram lb=mass-pound lbs=mass-pound oz=mass-ounce cl=volume-centiliter
dl=volume-deciliter hl=volume-hectoliter gal=volume-gallon cc=volume-cubic-centimeter
ms=duration-millisecond µs=duration-microsecond ns=duration-nanosecond mph=speed-mile-per-hour
hz=frequency-hertz khz=frequency-kilohertz mhz=frequency-megahertz ghz=frequency-gigahertz W=power-watt
kw=power-kilowatt MW=power-megawatt mW=power-milliwatt GW=power-gigawatt hp=power-horsepower
V=electric-volt mA=electric-milliampere Ω=electric-ohm kwh=energy-kilowatt-hour kj=energy-kilojoule
kcal=energy-kilocalorie cal=energy-calorie hpa=pressure-hectopascal kpa=pressure-kilopascal
mpa=pressure-megapascal mbar=pressure-millibar mmhg=pressure-millimeter-ofhg atm=pressure-atmosphere
kb=digital-kilobyte mb=digital-megabyte gb=digital-gigabyte tb=digital-terabyte pb=digital-petabyte
kbit=digital-kilobit mbit=digital-megabit gbit=digital-gigabit px=graphics-pixel ‰=concentr-permille
ppm=concentr-part-per-1e6 mpg=consumption-mile-per-gallon mmol=concentr-millimole
km=length-kilometer m=length-meter cm=length-centimeter mm=length-millimeter nmi=length-nautical-mile
kg=mass-kilogram g=mass-gram mg=mass-milligram l=volume-liter L=volume-liter ml=volume-milliliter
qt=volume-quart bbl=volume-barrel tsp=volume-teaspoon tbsp=volume-tablespoon min=duration-minute
km/h=speed-kilometer-per-hour kph=speed-kilometer-per-hour kmh=speed-kilometer-per-hour ha=area-hectare
psi=pressure-pound-force-per-square-inch Pa=pressure-pascal eV=energy-electronvolt mol=concentr-mole
"""
_CODE_BY_SIGN = dict(entry.split("=") for entry in _SIGNS.split())
_UNIT_BY_SYMBOL = dict(entry.split("=") for entry in _UNITS.split())
_SAMPLE_COUNTS = (1, 2, 5)  # one count for each plural form


def lookup_symbol(symbol: str, table: dict[str, str]) -> str | None:
    """Case is ignored, except in a single letter: `5G` is not five grams."""
    return table.get(symbol) or (table.get(symbol.lower()) if len(symbol) > 1 else None)


def find_currency(sign: str, lang: str, follows_number: bool) -> str | None:
    """Return the forms of the currency with the sign or ISO code `sign`, between bars."""
    is_code = sign.lower() in CURRENCY_CODES or (follows_number and _AMBIGUOUS_CODE.fullmatch(sign))
    code = sign.upper() if is_code else _CODE_BY_SIGN.get(sign.lower())
    return _load_currency(code, lang) if code else None


def find_unit(symbol: str, lang: str) -> str | None:
    """Return the forms of the unit `symbol`, between bars. `{}` marks a number that is not spoken first."""
    unit = lookup_symbol(symbol, _UNIT_BY_SYMBOL)
    return _load_unit(unit, lang) if unit else None


@cache
def _load_currency(code: str, lang: str) -> str:
    from babel.numbers import get_currency_name

    return "|".join(get_currency_name(code, count, lang) for count in _SAMPLE_COUNTS)


@cache
def _load_unit(unit: str, lang: str) -> str:
    from babel.units import format_unit

    phrases = (format_unit(count, unit, "long", locale=lang) for count in _SAMPLE_COUNTS)
    return "|".join(" ".join(re.sub(r"\d", "{}", phrase).removeprefix("{}").split()) for phrase in phrases)
