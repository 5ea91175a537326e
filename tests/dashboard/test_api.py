"""The dashboard of a running service, as a program sees it."""

import gzip
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.resources import files
from itertools import pairwise

import pytest

from edge_runtime.dashboard import server
from edge_runtime.sensor_map import parse_map
from sensor_adapters.decoders.values import to_time
from sensor_adapters.errors import InputError
from tests.dashboard.client import TOKEN, Client, page_map, wait_learned
from tests.support import SerialDevice, free_port, run_command, wait_until
from tests.support.gateway import Gateway, Machine


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    device = SerialDevice(folder / "usb").plug()
    machine, gateway = Machine(device), Gateway(folder, page_map(device))
    try:
        machine.teach(gateway.start())
        wait_until(lambda: "alarm_raised" in [each["event"] for each in gateway.records("event")])
        yield gateway
    finally:
        gateway.kill()
        machine.stop()
        device.unplug()


@pytest.fixture
def client(plant):
    return Client(plant)


def test_the_status_history_and_events_tell_what_the_service_did(plant, client):
    status = wait_until(lambda: (each := client.get("/api/status"))["sensors"]["old"]["rate"] and each)
    assert set(status) - set(plant.status()) == {"every", "advice", "reason_text"}
    assert (status["task"], status["prediction"]["prediction"], status["every"]) == ("pump", "worn", 0.05)
    history = wait_until(lambda: (each := client.get("/api/history"))["predictions"][-1][1] == "worn" and each)
    assert (history["to"] - history["from"], history["step"]) == (300, 1)
    assert [name for _, _, name in history["labels"]][:2] == ["ok", "worn"]
    online, alarm = sorted(client.get("/api/events")["events"], key=lambda each: each["time"])
    assert (alarm["event"], alarm["cause"]) == ("alarm_raised", "worn")
    assert (online["event"], online["text"]) == ("sensor_online", "old came online.")
    assert history["sensors"] == {"old": [[to_time(online["time"]), history["to"]]]}
    assert client.get("/api/history?span=604800")["step"] == 2016
    assert wait_until(lambda: client.get("/healthz") == {"status": "ok", "predicting": True})
    assert f"Dashboard: {client.url}" in run_command("status", "--state-dir", plant.state_dir).stdout


def test_every_file_of_the_page_is_served_under_a_strict_policy(client):
    folder = files("edge_runtime.dashboard") / "assets"
    for path in (path for path in folder.rglob("*") if path.is_file()):
        address = "/" if path.name == "index.html" else f"/assets/{path.relative_to(folder)}"
        response = client.send("GET", address)
        assert (response.status, response.body) == (200, path.read_bytes())
        assert response.headers["Content-Security-Policy"].startswith("default-src 'self'")
        assert response.headers["Access-Control-Allow-Origin"] is None
    packed = client.send("GET", "/assets/page.js", Accept_Encoding="gzip").body
    assert gzip.decompress(packed) == (folder / "page.js").read_bytes()


def test_an_undone_label_gives_its_frames_back_their_earlier_labels(plant, client):
    runs = client.get("/api/history")["labels"]
    before = {name: round((last - first) / 0.05) + 1 for first, last, name in runs}
    wait_learned(plant, **before)
    given = client.label("ok", runs[0][0] - 0.01, runs[1][1])
    wait_learned(plant, ok=round((runs[1][1] - runs[0][0]) / 0.05) + 1)
    assert client.json("DELETE", f"/api/labels/{given['id']}")["note"] is None
    wait_learned(plant, **before)
    assert client.get("/api/history")["labels"] == runs
    assert "undone already" in client.json("DELETE", f"/api/labels/{given['id']}", status=404)["error"]


@pytest.mark.parametrize(
    ("method", "path", "body", "headers", "status", "words"),
    [
        ("GET", "/api/status", None, {"Host": "rebound.example:8730"}, 403, "localhost"),
        ("GET", "/metrics", None, {"Host": "127.0.0.1.rebound.example"}, 403, "localhost"),
        ("GET", "/api/events", None, {"Host": "[::1"}, 403, "localhost"),
        ("POST", "/api/labels", {"label": "ok"}, {"Host": "a.example", "Origin": "http://a.example"}, 403, "localhost"),
        ("POST", "/api/labels", {"label": "ok"}, {"Origin": "http://other.example"}, 403, "another site"),
        ("POST", "/api/labels", {"label": "ok"}, {"Origin": "null"}, 403, "another site"),
        ("POST", "/api/labels", {"label": "ok"}, {"Sec_Fetch_Site": "same-site"}, 403, "another site"),
        ("DELETE", "/api/labels/1", None, {"Origin": "http://127.0.0.1:1"}, 403, "another site"),
        ("POST", "/api/labels", {"label": "ok"}, {"Content_Type": "text/plain"}, 415, "application/json"),
        ("OPTIONS", "/api/labels", None, {"Origin": "http://other.example"}, 405, "use GET or POST"),
        ("GET", "/api/labels", None, {"Host": "rebound.example"}, 403, "localhost"),
        ("GET", "/api/labels?limit=many", None, {}, 400, "whole number"),
        ("DELETE", "/api/labels/99999999999999999999", None, {}, 404, "no label"),
        ("POST", "/api/labels", {"label": "ok", "from": 20, "to": "now"}, {}, 400, "Unix seconds"),
        ("POST", "/api/labels", {"label": "ok", "from": "-2h", "to": "-1h"}, {}, 400, "no frame"),
        ("POST", "/api/labels", {"label": "wron"}, {}, 400, "did you mean 'worn'"),
        ("POST", "/api/labels", {"label": "ok", "from": "soon"}, {}, 400, "not a time"),
        ("POST", "/api/labels", {"label": "ok", "from": 9, "to": 1}, {}, 400, "at or before"),
        ("POST", "/api/labels", {"label": "ok", "from": 1, "to": 9e10}, {}, 400, "a week"),
        ("POST", "/api/labels", "ok", {}, 400, "JSON object"),
        ("POST", "/api/labels", b'{"label": \xff', {}, 400, "error"),
        ("POST", "/api/labels", '{"label":' + "[" * 3000, {}, 400, "error"),
        ("POST", "/api/labels", {"label": "x" * 5000}, {}, 413, "Too Large"),
        ("GET", "/api/history?span=7", None, {}, 400, "300, 3600"),
        ("GET", "/assets/../app.py", None, {}, 404, "nothing"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_is_told_why_and_changes_nothing(plant, client, method, path, body, headers, status, words):
    labels = plant.status()["labels"]
    response = client.send(method, path, body, **headers)
    assert (response.status, words in response.body.decode()) == (status, True), response.body
    assert plant.status()["labels"] == labels
    assert "Traceback" not in plant.log


def test_stalled_and_greedy_clients_cost_no_prediction_and_lock_nobody_out(plant, client):
    start = len(plant.records("prediction"))
    with ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        for request in [b"GET / HT", b"POST /api/labels HTTP/1.1\r\nContent-Length: 99\r\n\r\n{"] * 20:
            stack.enter_context(socket.create_connection(("127.0.0.1", client.port))).sendall(request)
        assert {each.status for each in pool.map(lambda _: client.send("GET", "/api/status"), range(200))} == {200}
        plant.wait_frames(10)
    times = [to_time(each["time"]) for each in plant.records("prediction")[start:]]
    assert {round(later - earlier, 3) for earlier, later in pairwise(times)} == {0.05}


def test_with_a_token_only_the_empty_page_and_the_health_are_open(gateway_for, device, tmp_path):
    gateway = gateway_for(page_map(device, dashboard={"token_file": "token"})).start()
    assert "cannot read the token" in gateway.status()["problems"]["dashboard"]
    assert gateway.status()["outputs"]["dashboard"]["url"] is None

    (tmp_path / "token").write_text(f"{TOKEN}\n")
    gateway.reload(gateway.map_path.read_text())
    for stranger in Client(gateway), Client(gateway, TOKEN[:-1]), Client(gateway, "é" * 16):
        paths = "/", "/healthz", "/api/status", "/api/history", "/api/events", "/metrics"
        assert [stranger.send("GET", path).status for path in paths] == [200, 200, 401, 401, 401, 401]
        assert stranger.send("POST", "/api/labels", {"label": "ok"}).status == 401
    owner = Client(gateway, TOKEN)
    assert owner.send("GET", "/api/status", Host="gateway.plant.example").status == 200
    assert owner.send("POST", "/api/labels", {"label": "ok"}, Origin="http://other.example").status == 403
    assert gateway.status()["problems"] == {}

    (tmp_path / "token").write_text(TOKEN[::-1])
    gateway.reload(gateway.map_path.read_text())
    wait_until(lambda: gateway.log.count("reloaded") == 2)
    assert [Client(gateway, token).send("GET", "/metrics").status for token in (TOKEN, TOKEN[::-1])] == [401, 200]
    assert TOKEN not in gateway.log + json.dumps(gateway.status())


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ("{host: 0.0.0.0}", "needs a token"),
        ("{host: '::'}", "needs a token"),
        ("{host: 192.0.2.7}", "needs a token"),
        ("{host: gateway}", "write an IP address"),
        ("{host: 0.0.0.0, token: short}", "at least 16 characters"),
        ("{token_env: A, token_file: b}", "give either"),
    ],
)
def test_a_map_cannot_open_the_page_to_the_network_without_a_real_token(section, words):
    with pytest.raises(InputError, match=f"map:3: .*{words}"):
        parse_map(f"task: {{classes: [a, b]}}\nsensors: {{s: {{channels: [x]}}}}\ndashboard: {section}")


def test_each_task_on_a_gateway_finds_a_port_of_its_own(monkeypatch):
    monkeypatch.setattr(server, "FIRST_PORT", port := free_port())
    with server.listen("127.0.0.1", None) as first, server.listen("127.0.0.1", None) as second:
        assert first.getsockname() == ("127.0.0.1", port)
        assert second.getsockname()[1] > port


def test_a_port_in_use_is_waited_for_and_the_history_outlasts_a_restart(gateway_for, device, machine):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        gateway = gateway_for(page_map(device, dashboard={"port": port}, service={"status_every": "200ms"})).start()
        machine.teach(gateway)
        assert f"port {port} (Address already in use)" in gateway.wait_prediction("worn")["problems"]["dashboard"]
    client = Client(gateway)
    assert (client.port, gateway.status()["problems"]) == (port, {})
    before, events = client.get("/api/history"), client.get("/api/events")

    assert gateway.stop() == 0
    gateway.start().wait_frames(2)
    after = client.get("/api/history")
    assert (after["labels"], after["models"][0], client.get("/api/events")) == (
        before["labels"],
        before["models"][0],
        events,
    )
    assert after["predictions"][0][0] == before["predictions"][0][0]
    (started, stopped), (resumed, _) = after["sensors"]["old"]
    assert started == before["sensors"]["old"][0][0] < before["to"] < stopped < resumed
