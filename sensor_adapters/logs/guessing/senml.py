"""SenML records, as RFC 8428 has them."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from sensor_adapters.logs.context import FileContext
from sensor_adapters.logs.guessing.draft import Draft
from sensor_adapters.logs.vocabulary import Spellings

SENML_TIME = "bt"  # the `time_key` of its drafts

_RELATIVE = 2**28  # times below this are relative to now
_BASES = {"v": "bv", "vb": "", "vs": "", "s": "bs"}


class Pack:
    """A SenML pack, whose base fields hold for its later records."""

    def __init__(self, context: FileContext) -> None:
        self._context, self._usual = context, Spellings().usual
        self.base: dict[str, Any] = {}

    def takes(self, value: Any) -> bool:
        if not isinstance(value, dict):
            return False
        named = self.base or "bn" in value or ("n" in value and not value.keys().isdisjoint(("v", "vb", "vs")))
        return bool(named) and all(len(key) <= 4 for key in value if self.base or not isinstance(value[key], str))

    def draft(self, record: dict[str, Any], now: float | None) -> Draft | None:
        """For the record with the base fields applied, which is plain JSON. None for one with no value."""
        findings = self._context.findings
        findings.formats["SenML"] = None
        base = self.base = {"bn": "", **self.base, **{key: record[key] for key in record if key.startswith("b")}}
        start, name = self._usual(str(base["bn"] or "")), self._usual(str(record.get("n") or ""))
        origin, channel = start, name
        if (match := re.fullmatch(r"(.*)[/:]([^/:]+)", start + name)) or not (start and name):
            origin, channel = (match[1], match[2]) if match else ("", start + name or "value")
        if isinstance(unit := record.get("u") or base.get("bu"), str):
            channel += "" if name else f" ({unit})"  # records of one name may differ in nothing else
            findings.units.setdefault((origin, channel), unit)
        if not (keys := [key for key in _BASES if key in record]):
            return None
        try:
            time = float(base.get("bt") or 0) + float(record.get("t") or 0)
            resolved = {
                key: float(record[key]) + float(base[_BASES[key]]) if base.get(_BASES[key]) else record[key]
                for key in keys
            }
        except (TypeError, ValueError, OverflowError):
            return Draft([], {})
        if any(isinstance(value, dict | list) for value in resolved.values()):
            return Draft([], {})
        if time < _RELATIVE:
            time += math.nan if now is None else now
        channels = [((origin, f"{channel}_sum" if index else channel), key) for index, key in enumerate(keys)]
        written = None if math.isnan(time) else repr(time)
        return Draft(channels, resolved, time=written, time_key=SENML_TIME, payload=json.dumps(resolved))
