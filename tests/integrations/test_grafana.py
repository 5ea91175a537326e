"""Every query of the Grafana dashboard, and the alerts, on a real Prometheus that scrapes machines in known states."""

import contextlib
import json
import re
import subprocess
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import urllib3

from edge_runtime.dashboard.counts import Counts
from edge_runtime.dashboard.prometheus import exposition
from edge_runtime.status.attention import LEVELS
from scripts.generate_grafana import PATH, dashboard_text
from tests.support import free_port, require_program, wait_until
from tests.support.statuses import in_overlap, known_states, status_of

RULES = Path(__file__).parents[2] / "configs/prometheus/alerts.yml"
DASHBOARD = json.loads(PATH.read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if "targets" in panel}


def test_the_shipped_dashboard_is_the_generated_one_and_its_panels_do_not_overlap():
    assert PATH.read_text() == dashboard_text(), "run python -m scripts.generate_grafana"
    places = [panel["gridPos"] for panel in DASHBOARD["panels"]]
    cells = [(at["x"] + x, at["y"] + y) for at in places for x in range(at["w"]) for y in range(at["h"])]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) == 23


def metrics(statuses, without=(), failed=()):
    page = exposition([(status | {"task": name}, Counts()) for name, status in statuses.items()], failed).decode()
    lines = (line for line in page.splitlines(keepends=True) if line.startswith("edge_runtime_"))
    return "".join(line for line in lines if not line.startswith(without))


@contextlib.contextmanager
def prometheus_scraping(pages, folder):
    """Each page is an instance, which is down while it is None. Gives a function that asks the server."""

    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            page = pages[self.path[1:]]
            self.send_response(503 if page is None else 200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write((page or "").encode())

        def log_message(self, *_):
            pass

    def get(path, **fields):
        answer = urllib3.request("GET", f"http://{address}/api/v1/{path}", fields=fields).json()
        assert answer["status"] == "success", answer
        return answer["data"]

    program, address = require_program("prometheus"), f"127.0.0.1:{free_port()}"
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as web, (log := folder / "log").open("w") as stream:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        target = [f"127.0.0.1:{web.server_port}"]
        targets = [{"targets": target, "labels": {"instance": x, "__metrics_path__": f"/{x}"}} for x in pages]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES)],
            "scrape_configs": [{"job_name": "edge-runtime", "static_configs": targets}],
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
        server = subprocess.Popen([program, *options], cwd=folder, stderr=stream)
        try:
            wait_until(lambda: "ready to receive web requests" in log.read_text() or server.poll(), "Prometheus")
            assert server.poll() is None, log.read_text()
            yield get
        finally:
            server.kill()
            server.wait()
            web.shutdown()


class Viewer:
    """Asks as the panels do, and keeps count of which have been looked at."""

    def __init__(self, get):
        self.get, self.seen = get, set()
        self.chosen = {"remember": "1d", "instance": "hall", "task": "fault"}

    def filled(self, query):
        return re.sub(r"\$(\w+)", lambda name: self.chosen[name[1]], query)

    def rows(self, title, *labels):
        """The labels and the value of each series. The value is in the panel's words, if it has any."""
        self.seen.add(title)
        [target], config = PANELS[title]["targets"], PANELS[title]["fieldConfig"]
        query, now = self.filled(target["expr"]), time.time()
        if target["instant"]:
            found = self.get("query", query=query)["result"]
        else:
            found = self.get("query_range", query=query, start=now - 1, end=now, step=0.5)["result"]
        given = [x["value"] for each in config["overrides"] for x in each["properties"] if x["id"] == "mappings"]
        mappings = [*config["defaults"].get("mappings", ()), *(each for x in given for each in x)]
        words = {value: each["text"] for mapping in mappings for value, each in mapping["options"].items()}
        values = [(each.get("value") or each["values"][-1])[1] for each in found]
        return [
            (*map(each["metric"].get, labels), words[value] if words else float(value))
            for each, value in zip(found, values, strict=True)
        ]

    def choices(self, name):
        [query] = [each["query"] for each in DASHBOARD["templating"]["list"] if each["name"] == name]
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", self.filled(query)).groups()
        return set(self.get(f"label/{label}/values", **{"match[]": series}))


@pytest.mark.slow
def test_the_panels_and_the_alerts_tell_the_truth(tmp_path):
    states, well = known_states(), status_of()
    well["current"]["novelty"] = 0.25
    more = {"learning": in_overlap(well, "untested"), "silent": status_of(until=900)}
    hall = metrics({name: each.status for name, each in states.items()} | more, failed=["broken"])
    pages = {
        "hall": hall,
        "yard": metrics({"well": well, "fault": well, "sold": well}),
        "cellar": metrics({"well": well, "fan": well}),
        "earlier": metrics({"well": well}, without=("edge_runtime_level", "edge_runtime_condition_info")),
        "never": None,
    }
    expected = {("hall", name): (x.prediction, x.note, x.level) for name, x in states.items()} | {
        ("hall", "learning"): ("ok", "handover under way: keep the old sensors", "ok"),
        ("hall", "silent"): (None, "no sensor online", "blind"),
        ("hall", "broken"): (None, "the task could not start", "blind"),
        **{("yard", name): ("ok", None, "ok") for name in ("well", "fault")},
        **{("cellar", name): (None, "its gateway does not answer", "blind") for name in ("well", "fan")},
        ("earlier", "well"): (None, "its release gives no level", "blind"),
        ("never", None): (None, "no machine of this gateway is known", "blind"),
    }
    with prometheus_scraping(pages, tmp_path) as get:
        viewer = Viewer(get)

        def count(query):
            return len(get("query", query=query)["result"])

        wait_until(lambda: (count("up"), count("up == 1")) == (5, 4), "the first scrapes", every=0.2)
        pages |= {"cellar": None, "yard": metrics({"well": well, "fault": well})}
        wait_until(lambda: count("up == 0") == 2 and not count('edge_runtime_level{task="sold"}'), every=0.2)

        rows = viewer.rows("Machines, the worst first", "instance", "task", "prediction", "reason")
        assert ({row[:2]: row[2:] for row in rows}, len(rows)) == (expected, len(expected))
        assert [row[-1] for row in rows] == sorted((row[-1] for row in rows), key=LEVELS.index)
        counts = Counter(level for *_, level in expected.values())
        assert [viewer.rows(level.capitalize()) for level in LEVELS] == [[(counts[level],)] for level in LEVELS]
        assert sorted(viewer.rows("Gateways that are down", "instance")) == [("cellar", 0), ("never", 0)]
        assert viewer.rows("Stale predictions", "task") == [("silent", pytest.approx(950, abs=70))]
        assert viewer.rows("Handovers", "task", "sensor") == [
            ("handover", "a", "ready: read the verdict"),
            ("learning", None, "keep the old sensors"),
        ]

        assert viewer.choices("instance") == set(pages)
        assert viewer.choices("task") == {task for instance, task in expected if instance == "hall"}
        assert viewer.rows("Now", "prediction", "sensors", "reason") == [("worn", "1 of 1", "fault: worn", "alarm")]
        assert viewer.rows("Sensors", "sensor", "state") == [("a", "online", 1)]
        assert viewer.rows("Level") == [("alarm",)]
        assert dict(viewer.rows("Prediction", "class")) == {"ok": 0, "worn": 1, "unknown": 0}
        assert viewer.rows("Confidence") == [(states["fault"].status["current"]["confidence"],)]
        viewer.chosen["instance"] = "yard"  # whose machine has the same name
        assert (viewer.rows("Level"), viewer.rows("Novelty (1 is the alarm level)")) == ([("ok",)], [(0.25,)])
        viewer.chosen |= {"instance": "cellar", "task": "fan"}
        assert viewer.rows("Now", "prediction") == [(None, "blind")]
        assert (viewer.rows("Level"), viewer.rows("Sensors")) == ([("blind",)], [])
        assert viewer.seen == set(PANELS)

        def alerts():
            labels = [each["labels"] for each in get("alerts")["alerts"]]
            return {(each["alertname"], each["instance"], each.get("task")) for each in labels}

        in_hall = {
            "TaskDown": ["broken"],
            "MachineAlarm": ["fault", "limit"],
            "MachineWarning": ["warning"],
            "MachineBlind": ["unplugged", "untaught", "unsure"],
            "NoSensorOnline": ["outage", "silent"],
            "SensorDead": ["dead", "outage", "silent"],
            "ConfidenceLow": ["unsure"],
            "HandoverReady": ["handover"],
        }
        down = {("GatewayDown", name, None) for name in ("cellar", "never")}
        found = wait_until(lambda: down <= (each := alerts()) and each, every=0.2)
        assert found == down | {(alert, "hall", task) for alert, tasks in in_hall.items() for task in tasks}

        pages["hall"] = None
        wait_until(lambda: count("up == 0") == 3, every=0.2)
        assert [viewer.rows(level.capitalize()) for level in LEVELS] == [[(n,)] for n in (0, len(expected) - 2, 0, 2)]
