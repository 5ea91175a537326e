"""The MQTT source beside a bare paho subscriber that parses the same JSON: `python -m benchmarks.mqtt_ingest`.

It measures from the broker to a reading, without the pipeline. The publisher is another process.
"""

import contextlib
import json
import multiprocessing
import socket
import statistics
import tempfile
import time
from pathlib import Path

from sensor_adapters.rejects import Rejects
from sensor_adapters.sensors import SensorSettings
from sensor_adapters.sources.manager import Sources
from sensor_adapters.sources.settings import MqttSettings
from tests.support import Broker, Subscriber, wait_until

BURST = 40_000
PACED = 400
PERIOD = 0.005
ROUNDS = 5


def publish(port, count, period):
    client = Subscriber(port, "unused").client
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for _ in range(count):
        sent = client.publish("probe", json.dumps({"x": 0.12, "y": -0.53, "z": 9.81, "sent": time.monotonic()}))
        if period:
            time.sleep(period)
    sent.wait_for_publish()


@contextlib.contextmanager
def bare(broker, receive):
    subscriber = Subscriber(broker.port, "probe")
    subscriber.client.on_message = lambda _client, _data, message: receive(json.loads(message.payload))
    yield
    subscriber.close()


@contextlib.contextmanager
def source(broker, receive):
    plant = MqttSettings(type="mqtt", host=broker.host, port=broker.port)
    probe = SensorSettings(source="plant", topic="probe", format="json", channels=["x", "y", "z", "sent"])
    sources = Sources({"plant": plant}, {"probe": probe}, None, lambda reading: receive(reading.values), Rejects())
    sources.start()
    wait_until(lambda: sources.status()["plant"]["connected"])
    yield
    sources.stop()


def measure(broker, subscriber, count, period):
    """Messages for each second of the subscriber's processor time, and the median delay in seconds."""
    delays = []
    with subscriber(broker, lambda values: delays.append(time.monotonic() - values["sent"])):
        publisher = multiprocessing.get_context("spawn").Process(target=publish, args=(broker.port, count, period))
        began = time.process_time()
        publisher.start()
        publisher.join()
        wait_until(lambda: len(delays) == count, "every message")
        return count / (time.process_time() - began), statistics.median(delays)


def main():
    results = {bare: [], source: []}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Broker(Path(folder), "max_queued_messages 1000000").start()) as broker,
    ):
        for _ in range(ROUNDS):
            for subscriber, rounds in results.items():
                rate = measure(broker, subscriber, BURST, 0)[0]
                rounds.append((rate, measure(broker, subscriber, PACED, PERIOD)[1]))
    print(f"median of {ROUNDS} rounds   messages per CPU second   delay at {1 / PERIOD:.0f} Hz")
    for subscriber, rounds in results.items():
        rate, delay = map(statistics.median, zip(*rounds, strict=True))
        print(f"{subscriber.__name__:<20} {rate:>23,.0f} {delay * 1000:>14.2f} ms")


if __name__ == "__main__":
    main()
