"""Posts to one address, on a connection that is kept."""

from __future__ import annotations

import contextlib
import logging
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from edge_runtime import __version__
from sensor_adapters.errors import InputError

TIMEOUT = 10.0  # seconds for connecting, and then of silence. A reply that drips holds only the thread that posts.
LONGEST_REPLY = 1 << 14  # bytes. A longer one costs the connection.
FAILURES = (OSError, urllib3.exceptions.HTTPError, InputError, UnicodeError)

# urllib3 logs whole addresses, which may be secrets.
logging.getLogger("urllib3").setLevel(logging.CRITICAL)


class Reply(NamedTuple):
    status: int
    text: str  # its start
    retry_after: float  # seconds


def _server(url: SplitResult) -> str:
    """The rest of an address may be a secret."""
    return url.netloc.rpartition("@")[2]


def _login(url: SplitResult) -> str | None:
    # urllib3 encodes it as Latin-1, so this sends the very bytes that the address spells.
    return unquote(f"{url.username}:{url.password or ''}", "latin-1") if url.username else None


def _connections(url: SplitResult) -> urllib3.PoolManager:
    """Through the proxy that the environment names for this address, if any."""
    named = getproxies().get(url.scheme)
    if not named or proxy_bypass(_server(url)):
        return urllib3.PoolManager()
    try:
        proxy = urlsplit(named if "://" in named else f"http://{named}")
        login = urllib3.make_headers(proxy_basic_auth=_login(proxy))
        return urllib3.ProxyManager(f"{proxy.scheme}://{_server(proxy)}", proxy_headers=login)
    except ValueError:
        raise InputError(f"{url.scheme}_proxy is not an http:// or https:// address") from None


def reason(error: BaseException) -> str:
    """The first cause, without urllib3's wrapping, whose text differs each time and may hold the address."""
    while cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = cause
    return str(getattr(error, "strerror", None) or error)


class Address:
    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._pool: urllib3.PoolManager | None = None
        self.server = _server(self._url)

    def post(self, body: bytes, content_type: str, authorization: str | None) -> Reply:
        """Raises one of FAILURES. Redirects are not followed."""
        url = self._url
        headers = {"Content-Type": content_type, "User-Agent": f"edge-runtime/{__version__}"}
        headers |= {"Authorization": authorization} if authorization else urllib3.make_headers(basic_auth=_login(url))
        if self._pool is None:
            self._pool = _connections(url)
        answer = self._pool.urlopen(
            "POST",
            url._replace(netloc=self.server, path=url.path or "/", fragment="").geturl(),
            body=body,
            headers=headers,
            timeout=TIMEOUT,
            retries=False,
            redirect=False,
            preload_content=False,
            decode_content=False,
            enforce_content_length=False,
        )
        text, wait = "", None
        with contextlib.suppress(*FAILURES):  # The status stands, whatever follows it.
            text = answer.read(LONGEST_REPLY)[:200].decode(errors="replace").strip()
        answer.close()  # A reply that was read to its end has given its connection back already.
        answer.release_conn()
        with contextlib.suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
            wait = urllib3.Retry().get_retry_after(answer)
        return Reply(answer.status, text, wait or 0.0)

    def close(self) -> None:
        if self._pool:
            self._pool.clear()
