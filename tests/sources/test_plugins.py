"""A source and a decoder from another package."""

import pytest

from sensor_adapters.errors import InputError

PLUGIN = """
from sensor_adapters.sources.base import Source

class Recital(Source):
    def session(self):
        self.opened()
        self.deliver(self.settings.options["say"].encode())
        self.stopping.wait()

def tally(sensor):
    return lambda payload: {"count": payload.count(sensor.options["mark"].encode())}
"""


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    (tmp_path / "recital.py").write_text(PLUGIN)
    (info := tmp_path / "recital-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: recital\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[edge_runtime.sources]\nrecital = recital:Recital\n"
        "[edge_runtime.decoders]\ntally = recital:tally\nbroken = recital:absent\n"
    )
    monkeypatch.syspath_prepend(tmp_path)


def test_they_pair_like_built_in_ones(gateway):
    sensor = {"source": "r", "format": "tally", "options": {"mark": "I"}, "channels": {"count": {"scale": 2}}}
    live = gateway(sources={"r": {"type": "recital", "options": {"say": "III"}}}, sensors={"s": sensor}).start()
    assert live.values(1) == [{"count": 6}]


@pytest.mark.parametrize(("name", "message"), [("taly", "did you mean 'tally'"), ("broken", "cannot be loaded")])
def test_mistakes(gateway, name, message):
    with pytest.raises(InputError, match=f"sensors.s.format: .*{message}"):
        gateway(sensors={"s": {"format": name, "channels": ["x"]}})
