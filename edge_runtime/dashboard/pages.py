"""The web servers of a service. Tasks with the same address share one, each under `/tasks/NAME/`."""

from __future__ import annotations

import logging
import socket
import threading
from collections.abc import Callable
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import quote

from edge_runtime.dashboard.app import App
from edge_runtime.dashboard.server import Server, listen
from edge_runtime.dashboard.site_app import SiteApp
from edge_runtime.status.site import SiteTrouble

log = logging.getLogger(__name__)

Address = tuple[str, int | None]


class _Served(NamedTuple):
    server: Server
    url: str
    site: SiteApp | None


class Pages:
    """For any thread. Without `trouble` it is for one task, whose page is at the top."""

    def __init__(self, trouble: Callable[[], SiteTrouble] | None = None) -> None:
        self._trouble = trouble
        self._served: dict[Address, _Served] = {}
        self._lock = threading.Lock()

    def add(self, address: Address, task: str, app: App) -> str:
        """Returns the URL of the task's page. Raises OSError."""
        with self._lock:
            if address not in self._served:
                host, listener = address[0], listen(*address)
                name = socket.gethostname() if ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
                url, site = f"http://{name}:{listener.getsockname()[1]}/", self._trouble and SiteApp(self._trouble)
                self._served[address] = _Served(Server(site or app, listener), url, site)
                log.info("the dashboard is at %s", url)
            _, url, site = self._served[address]
            if site is None:
                return url
            site.apps = {**site.apps, task: app}
            return f"{url}tasks/{quote(task, safe='')}/"

    def remove(self, address: Address, task: str) -> None:
        with self._lock:
            server, _, site = self._served[address]
            if site:
                site.apps = {name: app for name, app in site.apps.items() if name != task}
            if not (site and site.apps):
                del self._served[address]
                server.close()
