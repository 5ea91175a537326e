"""A log with no labels and no map."""

import csv

import numpy as np
import pytest

from edge_runtime.sensor_map import parse_map
from sensor_adapters.errors import InputError
from tests.support import run_command
from tests.support.browser import browser, expect, open_page  # noqa: F401

START = 1767225600


@pytest.mark.torch
def test_replay_shows_its_episodes(tmp_path, open_page):  # noqa: F811
    values = np.random.default_rng(0).normal([50, 5], 0.5, (900, 2))
    values[600:660, 1] += 6
    lines = (f"{START + second},{temp:.2f},{vib:.2f}\n" for second, (temp, vib) in enumerate(values))
    (tmp_path / "log.csv").write_text("time,pump.temp,pump.vib\n" + "".join(lines))
    done = run_command("replay", "log.csv", "--out", "out.csv", "--report", "report.html", cwd=tmp_path)
    assert "Unfamiliar from 2026-01-01T00:10:00Z to 2026-01-01T00:10:59Z (episode 1): pump.vib is 1" in done.stdout
    assert "edge-runtime label" not in done.stdout  # there is no service to answer to
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert list(rows[0])[-3:] == ["novelty", "unfamiliar", "reason"]
    assert {(each["prediction"], each["unfamiliar"], each["reason"]) for each in rows} == {
        ("normal", "false", ""),
        ("unfamiliar", "true", "unfamiliar"),
    }
    page = open_page((tmp_path / "report.html").as_uri())
    expect(page.locator("#episodes")).to_contain_text("pump.vib is 1")
    expect(page.locator(".chart", has_text="pump.vib").locator(".scale span").first).to_contain_text("12.")


def test_init_suggests_the_context_and_leaves_the_choice_to_the_user(tmp_path):
    lines = (f"{START + second},{1480 + second % 7},{20 + second % 3},{second % 5}\n" for second in range(60))
    (tmp_path / "log.csv").write_text("time,drive.rpm,room.temp,pump.vib\n" + "".join(lines))
    run_command("init", "--from", "log.csv", "--out", "map.yaml", cwd=tmp_path)
    text = (tmp_path / "map.yaml").read_text()
    assert parse_map(text).task.context == ()
    assert parse_map(text.replace("# context:", "context:")).task.context == ("drive.rpm", "room.temp")


@pytest.mark.parametrize(
    ("context", "words"), [("[a.lod]", "there is no a.lod; did you mean 'a.load'"), ("[a.load, a.x]", "every channel")]
)
def test_a_context_must_name_some_of_the_channels(context, words):
    with pytest.raises(InputError, match=words):
        parse_map(f"{{task: {{baseline: 1h, context: {context}}}, sensors: {{a: {{channels: [load, x]}}}}}}")
