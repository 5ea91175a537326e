"""Who may ask the dashboard what."""

from __future__ import annotations

import hmac
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

Request = Mapping[str, Any]  # a WSGI environment


class Refused(Exception):
    """A request that gets this HTTP status, and the message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def check_reader(request: Request, token: str | None) -> None:
    """A site that points its own name at this gateway (DNS rebinding) has neither the token nor a loopback name.

    The token is never a cookie, so a browser does not send it on another site's behalf.
    """
    if token is None:
        if not _is_loopback(request.get("HTTP_HOST", "")):
            raise Refused(403, "without a token in the map, the dashboard answers only to localhost")
        return
    scheme, _, given = request.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), token.encode()):
        raise Refused(401, "send the dashboard's token, as `Authorization: Bearer TOKEN`")


def check_writer(request: Request) -> None:
    """Refuses what a browser sends for another site. Programs send neither header, and pass."""
    site, origin = request.get("HTTP_SEC_FETCH_SITE"), request.get("HTTP_ORIGIN")
    if site is not None:
        foreign = site != "same-origin"
    else:  # Browsers send Sec-Fetch-Site only to localhost and over HTTPS.
        foreign = origin is not None and origin.partition("://")[2] != request.get("HTTP_HOST")
    if foreign:
        raise Refused(403, "another site may not change anything here")
    # No form can send JSON, and a script on another site must first ask, which is never granted.
    kind = request.get("CONTENT_TYPE", "").partition(";")[0].strip().lower()
    if request["REQUEST_METHOD"] == "POST" and kind != "application/json":
        raise Refused(415, "send `Content-Type: application/json`")


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return "@" not in host and (name == "localhost" or ip_address(name).is_loopback)
    except ValueError:
        return False
