"""The live service beside its bare peers: delay, ingest, memory, restart, idle processor time and bytes written.

These are parts of `benchmarks.speed`. Readings and labels are simulated.
"""

from __future__ import annotations

import json
import queue
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sensor_adapters.decoders.values import to_time
from tests.support import Broker, Subscriber, wait_until
from tests.support.gateway import LEVELS, Gateway, megabytes, processor_seconds

Figures = dict[str, str]

SLICE = 15  # seconds between two looks at an idle gateway

PEER = """
import json, socket, sys
import paho.mqtt.client as mqtt
def on_message(client, _, message):
    values = json.loads(message.payload)
    if "echo" in message.topic or "last" in values:
        client.publish("peer/answer", message.payload)
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.on_message, client.on_subscribe = on_message, lambda *_: print("ready", flush=True)
client.connect("127.0.0.1", int(sys.argv[1]))
client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
client.subscribe("peer/in/+")
client.loop_forever()
"""


def spread(values: Sequence[float], digits: int = 2) -> str:
    return f"{np.median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def reading(condition: str) -> str:
    return json.dumps({axis: round(random.gauss(LEVELS[condition], 0.5), 3) for axis in "xyz"})


@contextmanager
def served(sensors: int, every: str, /, **sections: Any) -> Iterator[tuple[Gateway, Broker, Any]]:
    """A gateway with default settings and an MQTT output, its broker, and a client to send with."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Broker(Path(folder), "max_queued_messages 1000000").start()) as broker,
    ):
        sensor = {"source": "plant", "format": "json", "channels": list("xyz")}
        sensor_map = {
            "task": {"classes": list(LEVELS), "every": every},
            "sources": {"plant": {"type": "mqtt", "host": broker.host, "port": broker.port}},
            "sensors": {f"s{number}": {**sensor, "topic": f"s{number}"} for number in range(sensors)},
            "labels": {"source": "plant", "topic": "label"},
            "outputs": [{"type": "mqtt", "source": "plant", "topic": "gateway"}],
            **sections,
        }
        gateway, client = Gateway(Path(folder), sensor_map, standin=False), broker.subscribe("unused").client
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            gateway.start().wait_trainer()
            yield gateway, broker, client
        finally:
            gateway.kill()


@contextmanager
def peer(broker: Broker) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([sys.executable, "-c", PEER, str(broker.port)], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


def teach(gateway: Gateway, client: Any, sensors: int, frames: int, period: float) -> None:
    for frame in range(frames):
        condition = list(LEVELS)[frame * 4 // frames % 2]
        for number in range(sensors):
            client.publish(f"s{number}", reading(condition))
        client.publish("label", condition)
        time.sleep(period)
    gateway.wait(lambda status: status["model_version"] > 0)


def _answers(subscriber: Subscriber) -> queue.SimpleQueue[float]:
    arrivals: queue.SimpleQueue[float] = queue.SimpleQueue()
    subscriber.client.on_message = lambda *_: arrivals.put(time.perf_counter())
    return arrivals


def delay(rounds: int, messages: int = 500) -> Figures:
    """The two take turns, so both meet the same busy trainer. A large `effort` keeps it busy."""
    with served(1, "message", learner={"effort": 20, "cpu_budget": 1}) as (gateway, broker, client), peer(broker):
        teach(gateway, client, 1, 200, 0.005)
        arrivals = {"peer/in/echo": _answers(broker.subscribe("peer/answer"))}
        arrivals["s0"] = _answers(broker.subscribe("gateway/prediction"))
        results, trainer, busy = [], gateway.status()["trainer"]["pid"], []
        for _ in range(rounds):
            delays: dict[str, list[float]] = {topic: [] for topic in arrivals}
            began, used = time.monotonic(), processor_seconds(trainer)
            for message in range(messages):
                for topic, answers in arrivals.items():
                    payload = reading("ok")
                    time.sleep(0.005)
                    sent = time.perf_counter()
                    client.publish(topic, payload)
                    delays[topic].append(answers.get(timeout=30) - sent)
                if message % 50 == 0:
                    client.publish("label", "ok")
            results.append([np.percentile(each, [50, 99]) * 1000 for each in delays.values()])
            busy.append((processor_seconds(trainer) - used) / (time.monotonic() - began))
    echo, ours = np.array(results).transpose(1, 2, 0)
    return {
        "trainer's share of a core": spread(busy),
        **{
            f"{name} delay": f"{spread(ours[n])} ms; echo {spread(echo[n])} ms; ratio {spread(ours[n] / echo[n])}"
            for n, name in enumerate(["median", "99th percentile"])
        },
    }


def ingest(rounds: int, messages: int = 40_000) -> Figures:
    """Messages for each second of processor time, since the sender is no faster than the peer."""
    payloads, rates = [reading("ok") for _ in range(messages)], []
    with served(1, "1s") as (gateway, broker, client), peer(broker) as bare:
        answers = _answers(broker.subscribe("peer/answer"))
        for done in range(1, rounds + 1):
            before = [processor_seconds(pid) for pid in (gateway.process.pid, bare.pid)]
            for topic in ("s0", "peer/in/count"):
                for payload in payloads:
                    client.publish(topic, payload)
            client.publish("peer/in/count", '{"last": true}')
            answers.get(timeout=120)
            wait_until(lambda total=done * messages: gateway.status()["readings"] == total, "every message", every=0.5)
            used = np.array([processor_seconds(pid) for pid in (gateway.process.pid, bare.pid)]) - before
            rates.append(messages / used)
        assert gateway.status()["recording"]["dropped"] == 0
    ours, theirs = np.transpose(rates)
    return {"ingest": f"{spread(ours, 0)} a second; subscriber {spread(theirs, 0)}; ratio {spread(ours / theirs)}"}


def _written(pid: int) -> np.ndarray:
    """Bytes given to files, and bytes of the pages that this dirtied."""
    fields = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return np.array([int(fields["wchar"]), int(fields["write_bytes"])])


def idle(seconds: int) -> Figures:
    """Five sensors of three channels at 1 Hz, once learned."""
    with served(5, "1s") as (gateway, _, client):
        teach(gateway, client, 5, 16, 1)
        status = gateway.wait(lambda status: status["trainer"]["state"] == "resting")
        gateway.wait_trainer()
        pids = status["pid"], status["trainer"]["pid"]

        def counters() -> list[float]:
            recorded = gateway.status()["recording"]["written_bytes"]
            saved = max(path.stat().st_mtime for path in gateway.state_dir.glob("*.state"))
            return [time.monotonic(), *map(processor_seconds, pids), recorded, *sum(map(_written, pids)), saved]

        samples = [counters()]
        for _ in range(max(seconds // SLICE, 1)):
            for number in range(5 * SLICE):
                client.publish(f"s{number % 5}", reading("ok"))
                time.sleep(0.2)
            samples.append(counters())
        steps = np.diff(samples, axis=0)
        serving, training = steps[:, 1:3].sum(axis=0) / steps[:, 0].sum()
        # Saves are left out, since they come far more often just after a start than later.
        between_saves = steps[steps[:, -1] == 0].sum(axis=0)
        recorded, given, dirtied = between_saves[3:-1] / between_saves[0] * 86400 / 1e6
        memory = [megabytes(pid, "VmHWM") for pid in pids]
        save = sum((gateway.state_dir / f"{part}.state").stat().st_size for part in ("learner", "runtime")) / 1e6
    return {
        "processor": f"{serving + training:.2%} of a core (serving {serving:.2%}, trainer {training:.2%})",
        "peak memory": f"serving {memory[0]:.0f} MB; with the trainer {sum(memory):.0f} MB",
        "written a day": f"recording {recorded:.1f} MB; with the frame store {given:.0f} MB; in pages {dirtied:.0f} MB",
        "one save, hourly": f"{save:.1f} MB",
    }


def restart(rounds: int) -> Figures:
    starts, imports, stops = [], [], []
    with served(1, "message") as (gateway, broker, client):
        teach(gateway, client, 1, 200, 0.005)
        heard = broker.subscribe("gateway/prediction")
        for _ in range(rounds):
            gateway.wait_trainer()
            began = time.time()
            gateway.stop()
            stops.append(time.time() - began)
            began = time.time()
            subprocess.run([sys.executable, "-c", "import os, torch; os._exit(0)"], check=True)
            imports.append(time.time() - began)
            began = time.time()
            gateway.launch()
            while not (heard.messages and to_time(heard.json()[-1]["time"]) > began):
                client.publish("s0", reading("ok"))
                time.sleep(0.01)
            starts.append(time.time() - began)
    return {
        "start to first prediction": f"{spread(starts)} s; importing torch {spread(imports)} s",
        "SIGTERM to exit": f"{spread(stops)} s",
    }
