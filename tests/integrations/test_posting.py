"""The InfluxDB and webhook outputs, against a web server of the test's own."""

import contextlib
import json
import logging
import re
import socket
import ssl
import subprocess
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from edge_runtime.common.problems import Problems
from edge_runtime.outputs import Context, address, posting
from edge_runtime.outputs.group import Outputs
from edge_runtime.outputs.influx import lines
from edge_runtime.outputs.webhook import WebhookOutput, _usual_format
from edge_runtime.records import Estimate, Event, Prediction
from edge_runtime.sensor_map import parse_map
from edge_runtime.status.alarms import about
from sensor_adapters.errors import InputError
from tests.support import free_port, require_program, wait_until
from tests.support.gateway import pump_map

PREDICTION = Prediction(1767225600.05, "ok", 0.91234, 2, "overlap", 7)


class Receiver(ThreadingHTTPServer):
    """Answers with each of `statuses`, and then as `judge` says of the body."""

    def __init__(self, port=0, tls=None):
        super().__init__(("127.0.0.1", port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url, self.posts, self.statuses = f"http://127.0.0.1:{self.server_port}", [], []
        self.judge = lambda body: 204
        self.clients, self.reply, self.retry_after = set(), b"", None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def bodies(self, path=""):
        return [body for where, _, body in list(self.posts) if where.startswith(path)]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.clients.add(self.client_address)
        self.server.posts.append(
            (self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])).decode())
        )
        self.send_response(
            self.server.statuses.pop(0) if self.server.statuses else self.server.judge(self.server.posts[-1][2])
        )
        self.send_header("Location", "/elsewhere")
        if self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.send_header("Content-Length", str(len(self.server.reply)))
        self.end_headers()
        self.wfile.write(self.server.reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def map_with(*outputs):
    sections = {"task": {"name": "pump", "classes": ["ok", "worn"]}, "sensors": {"s": {"channels": ["x"]}}}
    return parse_map(json.dumps({**sections, "dashboard": {"enabled": False}, "outputs": outputs}))


@pytest.fixture
def outputs_for(tmp_path, monkeypatch):
    monkeypatch.setattr(posting, "FIRST_RETRY", 0.01)
    problems = Problems()
    outputs = Outputs(problems)

    def make(**output):
        outputs.configure(Context(map_with(output), tmp_path, None, None, None, None, None, problems))
        return outputs, problems

    yield make
    outputs.close()


def test_a_prediction_that_is_not_the_model_s_own_has_its_reason():
    assert ['reason="frozen"' in next(lines(PREDICTION._replace(reason=x), {})) for x in ("frozen", None)] == [
        True,
        False,
    ]


def test_a_judged_prediction_has_its_novelty():
    [line] = lines(PREDICTION._replace(novelty=2.0), {})
    assert ",novelty=2.0,unfamiliar=true " in line


def test_records_become_lines_whatever_their_names():
    tags = {"task": "a b,c=d\\", "empty": ""}
    series = r"task=a\ b\,c\=d/"
    assert [*lines(PREDICTION._replace(prediction='say "no"\\'), tags)] == [
        rf'edge_runtime_prediction,{series} prediction="say \"no\"\\",confidence=0.9123,generation=2i,phase="overlap",'
        "model_version=7i 1767225600050000000\n"
    ]
    assert [*lines(Event(2, "sensor_dead", "x\ny"), {})] == [
        'edge_runtime_event,event=sensor_dead,sensor=x\\ y text="x y went silent." 2000000000\n'
    ]
    estimate = Estimate(3, "old", {"old.x": 2, "old.y": float("nan")}, {"old.x": 0.25})
    assert [*lines(estimate, {})] == [
        "edge_runtime_estimate,feature=old.x,sensor=old value=2.0,error=0.25 3000000000\n"
    ]


def test_a_running_service_posts_all_it_says_and_the_rest_at_its_stop(gateway_for, device, machine, receiver):
    sensor_map = pump_map(device)
    sensor_map["outputs"] += [
        {
            "type": "influx",
            "url": f"{receiver.url}/write?db=x",
            "every": "1h",
            "token_env": "KEY",
            "tags": {"host": "g1"},
        },
        {"type": "webhook", "url": f"{receiver.url}/hook/secret", "token": "abc"},
    ]
    gateway = gateway_for(sensor_map, env={"KEY": "k1"}).start()
    machine.teach(gateway)
    assert "secret" not in json.dumps(gateway.wait_prediction("worn")) + gateway.log
    wait_until(lambda: "alarm_raised" in "".join(receiver.bodies("/hook")))
    assert gateway.stop() == 0

    (online, alarm), posted = gateway.records("event"), [*map(json.loads, receiver.bodies("/hook"))]
    extra = {"task": "pump", "host": socket.gethostname(), "text": "pump: old came online."}
    assert posted == [online | extra, alarm | extra | {"text": posted[-1]["text"]}]
    lines = "".join(receiver.bodies("/write?db=x")).splitlines()
    first, second = events = [line for line in lines if line.startswith("edge_runtime_event,")]
    assert first.startswith("edge_runtime_event,event=sensor_online,host=g1,sensor=old,task=pump ")
    assert "event=alarm_raised" in second
    rest = [line for line in lines if line not in events]
    assert [line.split('"')[1] for line in rest] == [each["prediction"] for each in gateway.records("prediction")]
    assert {headers["Authorization"] for _, headers, _ in receiver.posts} == {"Bearer abc", "Token k1"}


def test_events_wait_in_order_for_a_server_that_is_away_and_the_oldest_give_way(outputs_for, monkeypatch):
    monkeypatch.setattr(WebhookOutput, "most_waiting", 3)
    port = free_port()
    outputs, problems = outputs_for(type="webhook", url=f"http://me:p%40ss@127.0.0.1:{port}", events=["sensor_dead"])
    outputs.send(Event(0, "sensor_dead", "<!channel>"))
    assert "refused; trying again" in wait_until(problems.current)[f"webhook at 127.0.0.1:{port}"]
    for record in PREDICTION, Event(0, "outage"), *(Event(0, "sensor_dead", name) for name in "abcde"):
        outputs.send(record)
    with Receiver(port) as receiver:
        wait_until(lambda: outputs.report()["webhook"]["sent"] == 4)
    posted = [json.loads(body) for body in receiver.bodies()]
    assert [each["sensor"] for each in posted] == ["<!channel>", "c", "d", "e"]
    assert posted[0]["text"] == "pump: &lt;!channel&gt; went silent."
    assert receiver.posts[0][1]["Authorization"] == "Basic bWU6cEBzcw=="
    assert (outputs.report()["webhook"]["dropped"], problems.current()) == (2, {})


def test_a_batch_is_tried_again_unless_the_fault_is_in_it_and_never_redirected(outputs_for, receiver):
    outputs, problems = outputs_for(type="influx", url=f"{receiver.url}/write", every="1ms")
    receiver.statuses += [503, 401, 307, 400]
    outputs.send(PREDICTION)
    wait_until(lambda: "400, and dropped" in str(problems.current()))
    outputs.send(PREDICTION._replace(prediction="worn"))
    wait_until(lambda: not problems.current())
    assert [body.split('"')[1] for body in receiver.bodies("/write")] == ["ok"] * 4 + ["worn"]
    assert receiver.bodies("/elsewhere") == []
    assert [outputs.report()["influx"][key] for key in ("sent", "dropped")] == [1, 1]


@pytest.mark.parametrize("status", [302, 303])
def test_an_event_that_is_answered_with_a_redirect_is_posted_once_and_not_called_sent(outputs_for, receiver, status):
    outputs, problems = outputs_for(type="webhook", url=receiver.url)
    receiver.statuses += [status] * 100
    for name in "ab":
        outputs.send(Event(0, "sensor_dead", name))
    wait_until(lambda: outputs.report()["webhook"].get("unconfirmed") == 2)
    assert [json.loads(body)["sensor"] for body in receiver.bodies()] == ["a", "b"]
    assert outputs.report()["webhook"]["sent"] == 0
    assert f"redirected with status {status}" in str(problems.current())


@pytest.mark.parametrize(
    ("header", "least", "most"), [("120", 100, 120), ("date", 100, 120), ("999999", 3500, 3600), ("soon", 0, 0.01)]
)
def test_a_server_is_left_alone_for_as_long_as_it_asks(outputs_for, receiver, monkeypatch, header, least, most):
    outputs, _ = outputs_for(type="webhook", url=receiver.url)
    receiver.statuses += [429]
    receiver.retry_after = formatdate(time.time() + 120, usegmt=True) if header == "date" else header
    closing, waits = outputs._outputs["webhook"]._closing, []
    monkeypatch.setattr(closing, "wait", lambda seconds, wait=closing.wait: waits.append(seconds) or wait(seconds))
    outputs.send(Event(0, "outage"))
    assert least <= wait_until(lambda: max(waits, default=0)) <= most
    outputs.close()
    assert len(receiver.posts) == 1 or not least


@contextlib.contextmanager
def dripping(start):
    """A server whose first reply begins so and never ends. It answers later posts at once."""
    done = threading.Event()

    class Drip(Handler):
        def send_response(self, status):
            if len(self.server.posts) == 1:
                self.wfile.write(start)
                while not done.wait(0.02):
                    self.wfile.write(b"0")
            super().send_response(status)

    with Receiver() as receiver:
        receiver.RequestHandlerClass, receiver.handle_error = Drip, lambda *_: None
        yield receiver
        done.set()


@pytest.mark.parametrize(
    "start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"]
)
def test_a_reply_that_drips_holds_up_neither_other_outputs_nor_a_stop(tmp_path, receiver, start):
    with dripping(start) as slow:
        sensor_map = map_with(*({"type": "webhook", "url": each.url} for each in (slow, receiver)))
        outputs = Outputs(problems := Problems())
        outputs.configure(Context(sensor_map, tmp_path, None, None, None, None, None, problems))
        outputs.send(Event(0, "sensor_dead", "a"))
        wait_until(slow.bodies)
        outputs.send(Event(0, "sensor_dead", "b"))
        wait_until(lambda: len(receiver.posts) == 2)
        assert outputs.report()["webhook"]["waiting"] == 2
        outputs.close()
        assert len(slow.posts) == 1


def test_a_server_that_stays_silent_is_tried_again(outputs_for, receiver, monkeypatch, caplog):
    monkeypatch.setattr(address, "TIMEOUT", 0.5)
    answered = threading.Event()
    receiver.handle_error = lambda *_: None
    receiver.judge = lambda _: 204 if len(receiver.posts) > 1 or answered.wait(60) else 500
    outputs, _ = outputs_for(type="webhook", url=receiver.url)
    outputs.send(Event(0, "sensor_dead", "a"))
    wait_until(lambda: outputs.report()["webhook"]["sent"] == 1)
    answered.set()
    assert "timed out; trying again" in caplog.text


@pytest.mark.parametrize("trusted", [True, False])
def test_tls_is_verified_and_a_closing_reply_is_read(outputs_for, tmp_path, monkeypatch, trusted):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hook -keyout key -out cert"
    arguments = [require_program("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    monkeypatch.setattr(Handler, "protocol_version", "HTTP/1.0")
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    with Receiver(tls=context) as receiver:
        receiver.statuses, receiver.reply = [400], b"x" * 10_000
        outputs, problems = outputs_for(type="webhook", url=receiver.url.replace("http", "https"))
        outputs.send(Event(0, "outage"))
        assert ("dropped: 'xxx" if trusted else "certificate verify failed") in str(wait_until(problems.current))


def test_a_batch_is_bounded_in_bytes_even_within_one_record(outputs_for, receiver):
    outputs, _ = outputs_for(type="influx", url=f"{receiver.url}/write", every="1ms")
    values = {f"cell_{number}.mean": number for number in range(8000)}
    for second in range(3):
        outputs.send(Estimate(second, "array", values, {}))
    wait_until(lambda: outputs.report()["influx"]["sent"] == 3)
    assert max(map(len, receiver.bodies())) <= posting.BATCH_BYTES < sum(map(len, receiver.bodies())) / 3
    assert len({line for body in receiver.bodies() for line in body.splitlines()}) == 3 * len(values)


@pytest.mark.parametrize(
    ("url", "chosen"),
    [
        ("https://discord.com/api/webhooks/1/KEY", "discord"),
        ("https://canary.discordapp.com/api/webhooks/1/KEY?wait=true", "discord"),
        ("https://discord.com/api/webhooks/1/KEY/slack", "slack"),
        ("https://hooks.slack.com/services/T0/B0/KEY", "slack"),
        ("https://hooks.slack.com/triggers/T0/1/KEY", "event"),
        (f"https://chat.example/mattermost/hooks/{'k3' * 13}", "slack"),
        ("https://hooks.zapier.com/hooks/catch/1/KEY/", "event"),
        ("https://tools.example/hooks/stop-the-pump", "event"),
        ("https://ntfy.sh/pump", "ntfy"),
        ("https://ntfy.plant.example/pump?priority=high", "ntfy"),
        ("https://ntfy.sh/pump?tpl=1&m=%7B%7B.text%7D%7D", "event"),
        ("https://a.b.environment.api.powerplatform.com:443/powerautomate/automations/direct/workflows/1", "teams"),
        ("https://prod-05.westeurope.logic.azure.com:443/workflows/1/triggers/manual/paths/invoke", "teams"),
        ("https://chat.googleapis.com/v1/spaces/A/messages?key=KEY", "google-chat"),
        ("https://notdiscord.com.example/discord.com", "event"),
    ],
)
def test_a_chat_service_is_known_by_its_address(url, chosen):
    assert _usual_format(url) == chosen


@pytest.mark.parametrize(
    ("chosen", "body"),
    [
        ("discord", {"content": "pump: <users/all> @everyone went silent.", "allowed_mentions": {"parse": []}}),
        ("google-chat", {"text": "pump: <\u200busers/all> @everyone went silent."}),
        ("slack", {"text": "pump: &lt;users/all&gt; @\u200beveryone went silent."}),
    ],
)
def test_a_chat_service_gets_only_the_keys_that_it_knows(outputs_for, receiver, chosen, body):
    outputs, _ = outputs_for(type="webhook", url=receiver.url, format=chosen)
    outputs.send(Event(0, "sensor_dead", "<users/all> @everyone"))
    assert json.loads(wait_until(receiver.bodies)[0]) == body


def test_mattermost_is_not_told_of_a_channel(outputs_for, receiver):
    receiver.judge = lambda body: 404 if "channel" in json.loads(body) else 200
    outputs, _ = outputs_for(type="webhook", url=f"{receiver.url}/hooks/{'k3' * 13}", events=["limit_cleared"])
    outputs.send(Event(0, "limit_cleared", details={"channel": "s.x"}))
    assert json.loads(wait_until(receiver.bodies)[0]) == {
        "text": "pump: s.x is back within its limit, or the machine rests."
    }


@pytest.mark.parametrize("link", [None, "https://plant.example/pump/"])
def test_a_chat_gets_an_alarm_with_its_link_and_not_the_events_behind_it(outputs_for, receiver, link):
    outputs, _ = outputs_for(type="webhook", url=receiver.url, format="ntfy", link=link)
    outputs.update({"outputs": {"dashboard": {"url": "http://gateway:8730/"}}})
    limit = {"channel": "s.x", "above": 5, "below": None, "value": 7}
    outputs.send(Event(0, "limit_exceeded", details=limit))
    outputs.send(Event(0, "alarm_raised", details={"alarm": 3, **about("limit", "alarm"), "limits": [limit]}))
    text = f"pump: Alarm 3: limit exceeded. s.x went above 5, to 7. {link or 'http://gateway:8730/'}#alarm=3"
    assert wait_until(receiver.bodies) == [text]


def test_ntfy_gets_plain_text(outputs_for, receiver):
    outputs, _ = outputs_for(type="webhook", url=receiver.url, format="ntfy")
    outputs.send(Event(0, "sensor_dead", "<Kühler>"))
    [(_, headers, body)] = wait_until(lambda: receiver.posts)
    assert (headers["Content-Type"], body) == ("text/plain; charset=utf-8", "pump: <Kühler> went silent.")


def test_teams_gets_a_card_and_another_flow_at_such_an_address_still_finds_the_event(outputs_for, receiver):
    outputs, _ = outputs_for(type="webhook", url=receiver.url, format="teams")
    outputs.send(Event(0, "sensor_dead", "[a](b)"))
    body = json.loads(wait_until(receiver.bodies)[0])
    [card] = body["attachments"]
    assert (body["type"], card["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    run = {"type": "TextRun", "text": "pump: [a](b) went silent."}
    assert card["content"]["body"] == [{"type": "RichTextBlock", "inlines": [run]}]
    assert (body["event"], body["sensor"], body["task"]) == ("sensor_dead", "[a](b)", "pump")


@pytest.fixture(params=["webhook", "influx"])
def poster(request, outputs_for, receiver):
    """`send` posts an event for each name. Those that the receiver does not `refuse` are `taken`."""
    kind = request.param
    outputs, problems = outputs_for(
        type=kind, url=f"{receiver.url}/write", **({"every": "1ms"} if kind == "influx" else {})
    )
    poster = SimpleNamespace(taken=[], refuse=lambda name: None, problems=problems.current)

    def judge(body):
        [name] = re.findall(r"(\w+) went silent", body)
        return poster.refuse(name) or poster.taken.append(name) or 204

    def send(*names):
        for name in names:
            outputs.send(Event(0, "sensor_dead", name))
            wait_until(lambda name=name: re.search(rf"\b{name} went", str(receiver.bodies())), f"a post of {name}", 20)

    receiver.judge, poster.send = judge, send
    poster.counts = lambda: [outputs.report()[kind][key] for key in ("sent", "waiting", "dropped")]
    return poster


@pytest.mark.parametrize("status", [403, 404, 500])
def test_a_refused_record_holds_up_no_other_and_is_dropped_in_the_end(poster, monkeypatch, caplog, status):
    monkeypatch.setattr(posting, "FIRST_RETRY", 3600)
    poster.refuse = lambda name: name.startswith("bad") and status
    poster.send("bad1", "bad2", "a", "b", "c", "d")
    wait_until(lambda: poster.counts() == [4, 0, 2] and not poster.problems())
    assert poster.taken == ["a", "b", "c", "d"]
    assert f"status {status}, and dropped" in caplog.text


@pytest.mark.parametrize("first", ["a", "bad"])
def test_while_everything_is_refused_nothing_is_dropped(poster, first):
    poster.refuse = lambda name: 404
    poster.send(first, "b", "c", "d", "e")
    wait_until(lambda: poster.counts() == [0, 5, 0])
    assert "status 404" in str(poster.problems())
    poster.refuse = lambda name: name == "bad" and 404
    wait_until(lambda: set(poster.taken) == {first, *"bcde"} - {"bad"})
    assert len(poster.taken) == len(set(poster.taken))


def test_refused_events_give_way_like_others_and_keep_their_order(outputs_for, receiver, monkeypatch):
    monkeypatch.setattr(WebhookOutput, "most_waiting", 3)
    monkeypatch.setattr(posting, "FIRST_RETRY", 3600)
    monkeypatch.setattr(posting, "LONGEST_RETRY", 3600)
    receiver.judge = lambda body: 404
    outputs, _ = outputs_for(type="webhook", url=receiver.url)
    for second in range(5):
        outputs.send(Event(second, "outage"))
        wait_until(lambda second=second: f":0{second}Z" in str(receiver.bodies()), "a post", 20)
    wait_until(lambda: outputs.report()["webhook"]["dropped"] == 2)
    receiver.judge, refused = lambda body: 204, len(receiver.posts)
    outputs.send(Event(5, "outage"))
    wait_until(lambda: outputs.report()["webhook"]["sent"] == 4)
    assert [json.loads(body)["time"][-2] for body in receiver.bodies()[refused:]] == list("2345")


@pytest.mark.parametrize(("reply", "connections"), [(0, 1), (500, 1), (address.LONGEST_REPLY + 1, 3)])
def test_the_connection_is_kept_unless_a_reply_is_too_long_to_read(outputs_for, receiver, caplog, reply, connections):
    caplog.set_level(logging.DEBUG)
    receiver.statuses, receiver.reply = [200] * 3, b"x" * reply
    outputs, _ = outputs_for(type="webhook", url=f"{receiver.url}/secret")
    for second in range(3):
        outputs.send(Event(second, "outage"))
    wait_until(lambda: outputs.report()["webhook"]["sent"] == 3)
    assert (len(receiver.posts), len(receiver.clients)) == (3, connections)
    assert "secret" not in caplog.text


@pytest.mark.parametrize("exempt", [False, True])
def test_the_proxy_variables_are_honoured(outputs_for, receiver, monkeypatch, exempt):
    with Receiver() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:p%40ss@"))
        monkeypatch.setenv("no_proxy", "127.0.0.1" if exempt else "")
        outputs, _ = outputs_for(type="webhook", url=f"{receiver.url}/hook")
        outputs.send(Event(0, "outage"))
        [(path, headers, _)] = wait_until(lambda: (receiver if exempt else proxy).posts)
    expected = ("/hook", None) if exempt else (f"{receiver.url}/hook", "Basic bWU6cEBzcw==")
    assert (path, headers["Proxy-Authorization"]) == expected


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(outputs_for, receiver, monkeypatch):
    monkeypatch.setenv("http_proxy", receiver.url.replace("http://", "socks5://me:secret@"))
    monkeypatch.setenv("no_proxy", "")
    outputs, problems = outputs_for(type="webhook", url=receiver.url)
    outputs.send(Event(0, "outage"))
    assert [*wait_until(problems.current).values()] == [
        "http_proxy is not an http:// or https:// address; trying again"
    ]


def test_a_server_that_never_answers_holds_up_neither_sending_nor_closing(outputs_for):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        outputs, _ = outputs_for(type="webhook", url=f"http://127.0.0.1:{mute.getsockname()[1]}")
        outputs.send(Event(0, "outage"))
        with mute.accept()[0]:
            outputs.send(Event(1, "outage"))
            assert outputs.report()["webhook"]["waiting"] == 2
            outputs.close()


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ({"type": "webhook", "url": "ftp://example.test/x"}, "write an http"),
        ({"type": "webhook", "url": "http://example.test:port/"}, "write an http"),
        ({"type": "webhook", "url": "http://example.test/a b"}, "percent-encoded"),
        ({"type": "webhook", "url": "http://example.test", "events": ["sensor_died"]}, "sensor_dead"),
        ({"type": "influx", "url": "http://example.test:8086"}, "add the path"),
        ({"type": "influx", "url": "http://example.test/write?precision=s"}, "nanoseconds"),
        ({"type": "homeassistant", "source": "plant", "topic": "a/#"}, "no wildcard"),
    ],
)
def test_a_mistake_in_an_output_is_named(output, words):
    with pytest.raises(InputError, match=words):
        map_with(output)
