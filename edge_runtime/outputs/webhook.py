"""Each event posted to an address: as a JSON object, or as a chat service wants it."""

from __future__ import annotations

import html
import json
import re
import socket
from typing import get_args
from urllib.parse import parse_qs, urlsplit

from edge_runtime.outputs import Context, Status
from edge_runtime.outputs.posting import Posting
from edge_runtime.records import Event, EventName, Record
from edge_runtime.sensor_map.outputs import WebhookSettings
from edge_runtime.status.event_text import event_text
from edge_runtime.status.text import dashboard_url

LONGEST_CHAT_TEXT = 2000  # characters, which is Discord's limit
_MATTERMOST_PATH = re.compile(r"/hooks/[a-z0-9]{26}$")
_NTFY_TEMPLATE = ("tpl", "template", "x-template")  # With one of these in its address, ntfy reads JSON.


#: An alarm tells people of these. A program may want them all the same.
_TOLD_BY_ALARMS = {
    *("unfamiliar_started", "unfamiliar_ended", "trend_started", "trend_ended"),
    *("limit_exceeded", "limit_cleared", "class_changed"),
}


def _usual_format(url: str) -> str:
    parts = urlsplit(url)
    host, path = f".{parts.hostname}", parts.path.rstrip("/")
    if host.endswith((".discord.com", ".discordapp.com")):
        return "slack" if path.endswith("/slack") else "discord"
    if (host == ".hooks.slack.com" and path.startswith("/services/")) or _MATTERMOST_PATH.search(path):
        return "slack"
    if host.endswith((".api.powerplatform.com", ".logic.azure.com")):
        return "teams"
    if host.startswith(".ntfy.") and parse_qs(parts.query).keys().isdisjoint(_NTFY_TEMPLATE):
        return "ntfy"
    return "google-chat" if host == ".chat.googleapis.com" else "event"


def _card(text: str) -> dict[str, object]:
    """An Adaptive Card. A TextRun, unlike a TextBlock, is not read as Markdown."""
    block = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]}
    card = {"type": "AdaptiveCard", "version": "1.2", "body": [block]}
    return {
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    }


class WebhookOutput(Posting):
    token_scheme = "Bearer"
    most_waiting = 1000
    batch_size = 1
    perhaps_taken = (302, 303)  # Google Apps Script answers so after its work, and a login page instead of it.

    def __init__(self, settings: WebhookSettings, context: Context) -> None:
        self._format = settings.format or _usual_format(settings.url)
        self._events = settings.events or {*get_args(EventName)} - (
            set() if self._format == "event" else _TOLD_BY_ALARMS
        )
        self._link = settings.link
        self._page: str | None = None
        self.content_type = "text/plain; charset=utf-8" if self._format == "ntfy" else "application/json"
        super().__init__(settings, context)

    def send(self, record: Record) -> None:
        if isinstance(record, Event) and record.event in self._events:
            super().send(record)

    def update(self, status: Status) -> None:
        self._page = dashboard_url(status)

    def pieces(self, record: Record) -> list[bytes]:
        assert isinstance(record, Event)
        page = self._link or self._page if record.event.startswith("alarm_") else None
        link = f"{page}#alarm={record.details['alarm']}" if page else None
        words, end = f"{self._task}: {event_text(record)}", f" {link}" if link else ""
        text, short = words + end, words[: LONGEST_CHAT_TEXT - len(end)] + end
        body = short if self._format == "ntfy" else json.dumps(self._message(record, text, short, link))
        return [body.encode()]

    def _message(self, event: Event, text: str, short: str, link: str | None) -> dict[str, object]:
        """No chat service may take a sensor's name for a mention."""
        if self._format == "discord":
            return {"content": short, "allowed_mentions": {"parse": []}}
        if self._format == "google-chat":  # It refuses any key that it does not know.
            return {"text": short.replace("<", "<\N{ZERO WIDTH SPACE}")}
        if self._format == "slack":  # Mattermost would take an event's `channel` for the one to post in.
            return {"text": html.escape(short, quote=False).replace("@", "@\N{ZERO WIDTH SPACE}")}
        whole: dict[str, object] = {
            **event.as_json(),
            "task": self._task,
            "host": socket.gethostname(),
            **({"link": link} if link else {}),
        }
        whole["text"] = html.escape(text, quote=False)
        # Any flow of Power Automate has an address like that of Teams, and may read the event.
        return whole | _card(short) if self._format == "teams" else whole
