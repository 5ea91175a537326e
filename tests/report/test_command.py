"""`replay` with --truth, --fail-under, --without and --report."""

import csv
import os
import re

import pytest

from sensor_adapters.decoders.values import to_time
from tests.replay.logs import END, MAP, OLD_UNTIL, START, rows, truth, write_log
from tests.support import run_command
from tests.support.browser import PHONE, drag, expect, fits

MARKUP = "</script><img src=x>"


@pytest.fixture
def replay(tmp_path):
    """The command, in a folder with a log, its map, and the truth from 61 s on."""
    write_log(tmp_path / "log.csv", rows())
    (tmp_path / "map.yaml").write_text(MAP)
    lines = (f"{START + second},{truth(second)}\n" for second in range(61, END + 6))
    (tmp_path / "truth.csv").write_text("time,label\n" + "".join(lines))

    def replay(*arguments, standin=True, status=0):
        arguments += ("--method", "centroids") if standin else ()
        env = {**os.environ, "STANDIN_FOLDER": str(tmp_path)} if standin else None
        return run_command(
            "replay", "log.csv", "--config", "map.yaml", *arguments, status=status, cwd=tmp_path, env=env
        )

    return replay


def accuracy_of(path):
    predictions = {
        to_time(row["time"]) - START: row["prediction"] for row in csv.DictReader(path.read_text().splitlines())
    }
    return sum(predictions.get(second) == truth(second) for second in range(61, END + 1)) / (END - 60)


@pytest.mark.torch
@pytest.mark.slow
def test_the_report_shows_a_real_swap_and_listening_changes_no_prediction(replay, tmp_path, open_page):
    write_log(tmp_path / "log.csv", [*rows()[:9], f"{MARKUP},1,,,\n", *rows()[9:]])
    replay("--out", "plain.csv", standin=False)
    options = "--truth", "truth.csv", "--fail-under", 0.8, "--report", "out/report.html", "--out", "scored.csv"
    result = replay(*options, standin=False)
    assert (tmp_path / "plain.csv").read_bytes() == (tmp_path / "scored.csv").read_bytes()
    accuracy = accuracy_of(tmp_path / "scored.csv")
    assert f"accuracy {accuracy:.4f} on 240 frames" in result.stdout
    assert "5 of its labels lie outside" in result.stdout

    page = open_page((tmp_path / "out/report.html").as_uri(), offline=True)
    assert float(page.locator("#accuracy").inner_text().rstrip("%")) == pytest.approx(100 * accuracy, abs=0.051)
    expect(page.locator("#check")).to_have_text("Passed: at least 80.0%")
    expect(page.locator(".lane > span")).to_have_text(
        ["Prediction", "Truth", "Wrong", "Labels", "Generation", "old", "new"]
    )
    expect(page.locator(".matrix")).to_have_count(2)
    assert sum(int(text or 0) for text in page.locator(".matrix td").all_inner_texts()) == 240
    expect(page.locator(".plane p")).to_have_text(["Old: old", "New: new"])
    inked = "canvas => canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean)"
    assert [canvas.evaluate(inked) for canvas in page.locator("canvas").all()] == [True] * 3
    expect(page.locator("#skipped")).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0

    shade = page.locator(".overlap")
    left, width = (shade.evaluate(f"box => parseFloat(box.style.{side})") for side in ("left", "width"))
    assert (left, left + width) == pytest.approx((100 * 120 / END, 100 * (OLD_UNTIL + 6) / END), abs=0.2)
    drag(page, 0, 0.3)
    expect(shade).to_have_count(0)
    assert fits(open_page(page.url, **PHONE))


def test_a_what_if_is_compared_with_what_happened_and_can_fail_a_check(replay, tmp_path, open_page):
    (tmp_path / "truth.csv").write_text(
        f"start,end,label\n{START + 61},{START + 70},low\n{START + 111},{START + 120},high\n"
    )
    options = "--truth", "truth.csv", "--without", "old@+90s", "--events", "events.jsonl", "--report", "report.html"
    result = replay(*options, "--fail-under", 0.6, status=1)
    assert "What if old had died at 2026-01-01 00:01:30.500000 UTC?" in result.stdout
    assert re.search(r"accuracy is 0\.0%, where it is (90|100)\.0% as recorded", result.stdout)
    assert re.search(r"accuracy 0\.(45|50)00 is under 0\.6", result.stderr)
    assert '"time": "2026-01-01T00:01:33Z", "event": "outage"' in (tmp_path / "events.jsonl").read_text()

    page = open_page((tmp_path / "report.html").as_uri())
    expect(page.locator("#what-if")).to_contain_text("accuracy is 0.0%")
    expect(page.locator("#lines")).to_contain_text("As recorded")
    expect(page.locator(".matrix")).to_contain_text("no answer")


def test_labels_that_a_what_if_leaves_without_a_frame_count_as_wrong(replay):
    result = replay("--without", "old", "--fail-under", 0.01, status=1)
    assert re.search(r"accuracy is 0\.0%, where it is [6-9]\d\.\d% as recorded", result.stdout)


def test_a_log_with_no_labels_still_has_a_report_but_passes_no_check(replay, tmp_path, open_page):
    write_log(tmp_path / "log.csv", rows()[300:320])
    assert "nothing to score" in replay("--report", "report.html", "--fail-under", 0, status=2).stderr
    expect(open_page((tmp_path / "report.html").as_uri()).locator("#summary")).to_contain_text("nothing to score")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--truth", "missing.csv"], "missing.csv"),
        (["--truth", "other.csv"], "none of its labels (up) is a class"),
        (["--truth", "early.csv"], "no label falls within the replay"),
        (["--fail-under", "80"], "from 0 to 1"),
        (["--without", "odl"], "did you mean 'old'"),
        (["--without", "old@noon"], "write the time like"),
        (["--without", "old", "--state-dir", "state"], "never happened"),
        (["--report", "."], "cannot write the report"),
        (["--report", "truth.csv", "--truth", "truth.csv"], "given twice"),
    ],
)
def test_a_bad_argument_is_named(replay, tmp_path, arguments, words):
    (tmp_path / "other.csv").write_text(f"time,label\n{START},up\n")
    (tmp_path / "early.csv").write_text("time,label\n2020-01-01T00:00:00Z,low\n")
    assert words in replay(*arguments, status=2).stderr
