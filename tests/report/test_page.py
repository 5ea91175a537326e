"""What the report's page says and draws, for logs that are out of the ordinary."""

import itertools
import math
import os
import re

import pytest

from tests.replay.logs import END, HEADER, START, rows
from tests.replay.logs import MAP as SWAP
from tests.support import run_command
from tests.support.browser import PHONE, drag, expect, fits

MAP = "task: {classes: [low, high], every: 1s}\nsensors: {s: {channels: [x], timeout: 3s}}"
CUT_OFF = """nodes => nodes.filter(node => node.scrollWidth > node.clientWidth + 1
    || node.scrollHeight > node.clientHeight + 1).map(node => node.textContent)"""
OUT_OF_SIGHT = """nodes => nodes.filter(node => {
    const box = node.getBoundingClientRect();
    return !node.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
}).map(node => node.textContent)"""
OKLAB = """dots => dots.map(dot => {
    dot.style.color = `oklab(from ${getComputedStyle(dot).backgroundColor} l a b)`;
    return getComputedStyle(dot).color.match(/-?[\\d.]+(e-\\d+)?/g).map(Number);
})"""


def level(second):
    return second // 10 % 2


def signs(seconds, labelled=40, start=START, column="label"):
    """A reading each second. It is 0 for `low` and 1 for `high`, which take turns."""
    names = (("low", "high")[level(second)] * (second < labelled) for second in range(seconds))
    return f"time,s.x,{column}\n" + "".join(f"{start + at},{level(at)},{name}\n" for at, name in enumerate(names))


def spans(first, last):
    rows = (f"{START + at},{START + at + 9},{('low', 'high')[level(at)]}\n" for at in range(first, last, 10))
    return "start,end,label\n" + "".join(rows)


@pytest.fixture
def report(tmp_path, open_page):
    """Replays a log. Returns the report's page, and what the command printed."""

    def report(log, *arguments, config=MAP, truth=None, status=0, **view):
        (tmp_path / "log.csv").write_text(log)
        for option, name, text in ("--config", "map.yaml", config), ("--truth", "truth.csv", truth):
            if text:
                (tmp_path / name).write_text(text)
                arguments += (option, name)
        arguments += ("--method", "centroids", "--report", "report.html")
        env = {**os.environ, "STANDIN_FOLDER": str(tmp_path)}
        result = run_command("replay", "log.csv", *arguments, status=status, cwd=tmp_path, env=env)
        return open_page((tmp_path / "report.html").as_uri(), **view), result.stdout + result.stderr

    return report


@pytest.mark.parametrize("every", ["1s", "message"])
def test_a_span_of_truth_is_wrong_from_the_death_of_the_only_sensor_on(report, every):
    truth = f"start,end,label\n{START + 40},{START + 999},low\n"
    log = signs(40) + "".join(f"{START + second},0,\n" for second in range(40, 1000))
    page, said = report(log, "--without", "s@+500s", truth=truth, config=MAP.replace("1s", every))
    assert re.search(r"accuracy is 0\.\d%, where it is 100\.0% as recorded", said)
    assert re.search(r"accuracy 0\.4[78]\d+ on 960 frames", said)
    line = {time - START: share for time, share in zip(*page.evaluate("report.lines.accuracy"), strict=True)}
    assert {share for time, share in line.items() if time < 500} == {1}
    assert {share for time, share in line.items() if 540 < time <= 999} == {0}
    assert max(line) >= 999
    assert "what-if" in page.inner_text("#summary").lower()


@pytest.mark.parametrize(
    ("death", "answer"), [("s@+2h", "The log ends before then"), ("s@+60s", "no frame has a label")]
)
def test_a_what_if_says_why_it_has_no_accuracy(report, death, answer):
    page, said = report(signs(100), "--without", death)
    assert answer in said
    assert answer in page.inner_text("#what-if")


def test_long_names_stay_apart_and_so_do_the_colours_of_many_classes(report):
    classes = [f"bearing_fault_on_the_outer_race_at_drive_end_{number:02}" for number in range(19)]
    sensors = [f"pump_station_north_vibration_{side}" for side in "ab"]
    rows = (f"{START + at},{at // 5 % 19},{at // 5 % 19},{classes[at // 5 % 19]}\n" for at in range(300))
    page, _ = report(f"time,{sensors[0]}.x,{sensors[1]}.x,label\n" + "".join(rows), config=None, **PHONE)
    assert page.locator(".matrix th, .matrix th span, .lane > span").evaluate_all(CUT_OFF) == []
    for scope in "row", "col":
        headings = page.locator(f".matrix th[scope={scope}]").all_inner_texts()
        assert len(set(headings)) == len(headings) >= 19
    assert fits(page)
    page.locator(".matrix tbody tr").last.scroll_into_view_if_needed()
    assert page.locator(".matrix th[scope=col]").evaluate_all(OUT_OF_SIGHT) == []
    assert re.search(rf"19\s+{classes[18]}\s+\d+ of 15 right", page.inner_text("#confusion"))
    colours = page.locator("#legend .dot").evaluate_all(OKLAB)
    assert min(itertools.starmap(math.dist, itertools.combinations(colours, 2))) > 0.08


@pytest.mark.parametrize(
    ("log", "advice"),
    [
        (signs(100, labelled=100, column="Machine state"), "--label 'Machine state'"),
        ("time,s.x,class\n" + "".join(f"{START + at},{at % 7},{level(at)}\n" for at in range(100)), "--label class"),
        (signs(100, labelled=100, column="Befund").replace("low", "gut").replace("high", "lose"), "--label Befund"),
        (signs(100, labelled=0), "--label COLUMN"),
    ],
    ids=["states", "words", "numbers", "none"],
)
def test_with_no_labels_the_advice_is_how_to_give_them(report, log, advice):
    page, said = report(log, "--fail-under", 0.5, config=None, status=2)
    for text in page.inner_text("#summary"), said.splitlines()[-1]:
        assert advice in text
        assert "--labels FILE" in text
        assert "--truth" not in text


def test_what_weakens_the_headline_stands_beside_it(report):
    log = signs(100) + "".join(f"soon,{number},\n" for number in range(300)) + "1,2,3,4,5\n"
    truth = spans(50, 130) + f"{START + 95},{START + 200},high\nnever,ever,low\n"
    page, _ = report(log, truth=truth, config=None)
    summary = page.inner_text("#summary")
    assert "3 of its labels lie outside the replay" in summary
    assert "1 of its labels reaches past the replay" in summary
    assert "1 of its lines could not be read" in summary
    assert "the map is inferred from the log" in summary
    assert "Much of the log could not be read: 301 lines or values were skipped, and 100 readings were used" in summary


def test_a_sound_replay_has_no_caveat(report):
    page, _ = report(signs(100), truth=spans(50, 100))
    assert page.locator("#summary li").all_inner_texts() == []


def test_a_cause_of_skipping_stands_with_its_example(report):
    page, _ = report(signs(100) + "soon,1,\n1,2,3,4,5\n")
    for cause, example in ("unreadable time", "soon,1"), ("too many cells", "1,2,3,4,5"):
        assert example in page.locator("#skipped tr", has_text=cause).inner_text()


@pytest.mark.torch
def test_a_handover_with_no_shared_frame_says_why_it_has_no_picture(tmp_path, open_page):
    later = (f"{START + second},,,,,{level(second)}\n" for second in range(END + 30, END + 50))
    (tmp_path / "log.csv").write_text(
        "".join([HEADER.replace("\n", ",third.x\n"), *(row.replace("\n", ",\n") for row in rows()), *later])
    )
    (tmp_path / "map.yaml").write_text(f"{SWAP}  third: {{channels: [x], timeout: 3s}}\n")
    run_command("replay", "log.csv", "--config", "map.yaml", "--report", "report.html", cwd=tmp_path)
    page = open_page((tmp_path / "report.html").as_uri())
    assert page.locator(".plane").count() == 1
    assert "Generation 2 to 3 has no picture" in page.inner_text("#latent")


def test_one_wrong_frame_of_thousands_shows_in_the_lanes(report):
    log = signs(40) + "".join(f"{START + second},{int(second == 3001)},\n" for second in range(40, 6001))
    page, _ = report(log, truth=f"start,end,label\n{START + 40},{START + 6000},low\n")
    for _ in range(2):
        drag(page, 0.45, 0.55)
    high = page.locator(".lane", has_text="Prediction").locator("[title=high]")
    assert high.count() == 1
    assert high.evaluate("box => parseFloat(box.style.width)") == pytest.approx(100 / 60, rel=0.1)
    drag(page, 0.5, 0.5)
    expect(page.locator(".lane", has_text="Wrong").locator(".track > div")).to_have_count(1)


@pytest.mark.parametrize(
    ("least", "status", "check", "accuracy"),
    [(0.8504, 1, "Failed: under 85.04%", "85.00%"), (0.84996, 0, "Passed: at least 84.996%", "85.000%")],
)
def test_a_check_shows_the_digits_that_decide_it(report, least, status, check, accuracy):
    truth = spans(40, 210) + f"{START + 210},{START + 219},low\n{START + 220},{START + 229},high\n"
    page, _ = report(
        signs(240), "--fail-under", least, truth=f"{truth}{START + 230},{START + 239},low\n", status=status
    )
    assert (page.inner_text("#check"), page.inner_text("#accuracy")) == (check, accuracy)


def test_a_log_with_no_dates_is_given_none(report):
    page, said = report(signs(30_000, start=0), "--without", "s@+90s")
    assert "had died at 00:01:30?" in said
    assert not re.search("1970|UTC", page.inner_text("body"))
    assert "no dates" in page.inner_text("#about")


def test_a_what_if_keeps_the_frames_that_it_lost_apart_from_those_that_it_has(report):
    page, _ = report(signs(100, labelled=100), "--without", "s@+50s")
    frames, scored = (int(text.split()[0]) for text in page.locator("#generations td").all_inner_texts()[1:3])
    assert scored <= frames < 60
    assert f"{100 - scored} with no answer" in page.inner_text("#generations")
    assert f"{frames} of 100\nframes" in page.inner_text(".facts")


def test_a_what_if_says_what_would_be_lost_and_asks_for_no_repair(report):
    rows = (f"{START + at},{level(at)},{at % 7},{('ok', 'worn')[level(at)]}\n" for at in range(100))
    config = "task: {classes: [ok, worn]}\nsensors: {s: &s {channels: [x], timeout: 3s}, t: *s}"
    page, said = report("time,s.x,t.x,label\n" + "".join(rows), "--without", "s@+50s", config=config)
    for text in said, page.inner_text("main"):
        assert "Bring that back" not in text
        assert "would not be called healthy, for lack of s.x" in text


def test_alarms_have_a_lane_and_a_table(report):
    page, _ = report(signs(100) + signs(20, start=START + 5000).partition("\n")[2], config=None)
    expect(page.locator("#alarms")).to_contain_text("Warning 1: no answer for too long. At first: Nothing comes from")
    expect(page.locator(".lane", has_text="Alarms").locator(".track > div")).to_have_count(1)


def test_a_log_with_no_labels_has_its_lanes_under_a_time_axis_and_no_empty_scores(report):
    page, _ = report(signs(100, labelled=0), config=None)
    for part in "#history", "#generations":
        assert not re.search("accuracy|on labels", page.inner_text(part), re.IGNORECASE)
    assert page.locator(".plot").bounding_box()["height"] < 70
    drag(page, 0.2, 0.6)
    expect(page.locator(".lane", has_text="Generation")).to_be_visible()
