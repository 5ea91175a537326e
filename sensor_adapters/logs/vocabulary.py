"""What logs call their columns and keys, and the units that they write into the names."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache

from sensor_adapters.decoders.units import UNIT as _UNIT
from sensor_adapters.decoders.values import name_key, tidy_name


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# All folded, and the likeliest first.
TIME = _words(
    "time timestamp datetime dateandtime datetimestamp lastchanged lastupdated tst ts createdat receivedat recordedat "
    "measuredat observedat loggedat eventtime logtime sampletime measurementtime systemtime localtime unixtime "
    "unixtimestamp epoch epochtime unix utc isotime timeofday zeit zeitstempel zeitpunkt uhrzeit "
    "datumzeit datumuhrzeit "
    "horodatage heure hora fechahora tijd tiempo temps ora tid aika czas godzina date datum fecha dato "
    "lastseen created elapsed elapsedtime secondselapsed reltime relativetime millis micros"
)
#: Time only where the values agree, as `t` may as well be a temperature.
MAYBE_TIME = _words("t s sec secs seconds ms milliseconds us dt")
#: Of those in TIME, the ones that also name other things.
UNSURE_TIME = _words("ts tst temps tid ora")
DATE = _words("date datum fecha dato")
MILLIS = _words("ms msec millisecond milliseconds millitm")
DATE_PARTS = (
    _words("year yyyy jahr"),
    _words("month mo monat"),
    _words("day dd tag"),
    _words("hour hh hr stunde"),
    _words("minute min"),
    _words("second ss sec sekunde"),
)
SENSOR = _words(
    "measurement model sensor sensorid sensorname entityid entity device deviceid devicename deveui node nodeid "
    "station stationid slave slaveid host hostname mac machine machineid asset logger probe topic "
    "source location site room id"
)
CHANNEL = _words(
    "field channel metric variable parameter param quantity measure signal tagname tag key name type property "
    "attribute item register kanal messgroesse valuetype sensortype datatype metricname channelname"
)
VALUE = _words("value state reading val v wert messwert valeur valor valore waarde numericvalue")
LABEL = _words("label labels")
LIKELY_LABEL = _words("class activity target condition")
UNIT = _words("unit units uom unitofmeasurement einheit")
#: What a device says about a reading, as opposed to which reading it is.
_STATUS = re.compile(r"\b(?:ST|US|OL|(?i:ok|good|bad|(?:un)?stable|(?:in)?valid|err|error|fail\w*|timeout|warn\w*))\b")

#: The path to a device's own values in a LoRaWAN server's message.
ENVELOPE = re.compile(r"^(?:.*\.)?(?:decoded_payload|payload_fields|decoded\.payload|object)\.")
ABOUT_THE_LINK = re.compile(r"(?:^|\.)(?:rx_?metadata|[rt]x_?info|gateways|wifi)[.\[]", re.IGNORECASE)

_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_IS_UNIT = re.compile(rf"[(\[].*[)\]]|{_UNIT}|-|TS|RN")
_BRACKETS = re.compile(r"\s*(?:\((?![\d,]+\))([^()]*)\)|\[(?!\d+\])([^\[\]]*)\])")
_TRAILING_UNIT = re.compile(rf"(?:,\s*([^,]{{1,12}})|\s+(?:in\s+|/\s*)?(?![A-Za-z]$)({_UNIT}))$")


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name without its case, punctuation and spaces."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_unit(text: str) -> bool:
    return bool(_IS_UNIT.fullmatch(text.strip()))


def is_status(text: str) -> bool:
    return bool(_STATUS.search(text))


def split_unit(name: str) -> tuple[str, str | None]:
    """`Temp, °C (LGR S/N: 1001)` is Temp in °C."""
    name = name.translate(_FULL_WIDTH)
    units = [text for match in _BRACKETS.finditer(name) if 0 < len(text := match[1] or match[2] or "") <= 12]
    bare = _BRACKETS.sub("", name).strip()
    if match := _TRAILING_UNIT.search(bare):
        bare, units = bare[: match.start()], [match[1] or match[2]]
    return (bare, units[0] if units else None) if bare else (name, None)


@lru_cache(maxsize=4096)
def keyword(name: str) -> str:
    """A column's name as the lists above have it."""
    return fold(split_unit(name)[0])


@lru_cache(maxsize=4096)
def time_rank(name: str) -> int | None:
    """How surely a name means the time, 0 being surest. `time_ms` and `Timestamp UTC` count."""
    word = keyword(name)
    shorter = re.sub(r"(?:utc|gmt\d*|local|iso(?:8601)?|unix|epoch|in)?(?:[mnuμ]?s|sec|seconds|millis|min)?$", "", word)
    return next((TIME.index(each) for each in (word, shorter) if each in TIME), None)


class Spellings:
    """Gives a name in a cell the spelling that it had first, since `Env` and `env` are one sensor."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self.usual = lru_cache(maxsize=4096)(self._usual)

    def _usual(self, text: str) -> str:
        return self._first.get(key := name_key(text)) or self._first.setdefault(key, tidy_name(text))
