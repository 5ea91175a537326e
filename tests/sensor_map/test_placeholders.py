"""`${task}` in a map that stands alone, and what only looks like it."""

import pytest

from edge_runtime.sensor_map import load_map
from sensor_adapters.errors import InputError
from tests.support import run_command

MAP = """\
task: {classes: [ok, worn]}
sources:
  plant: {type: mqtt}
sensors:
  heat: {source: plant, topic: "plant/${task}/heat", channels: [t]}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "pump7.yaml").write_text(text)
        return load_map(tmp_path / "pump7.yaml", **options)

    return load


@pytest.mark.parametrize(("task", "name"), [("task: {", "pump7"), ("task: {name: fan, ", "fan")])
def test_a_single_map_reads_as_it_does_in_a_site(load, task, name):
    text = MAP.replace("task: {", task).replace("heat:", '"${task}_heat":')
    assert load(text).sensors[f"{name}_heat"].topic == f"plant/{name}/heat"
    assert load(text) == load(text, of_site=True)


def test_a_single_map_without_it_keeps_the_name_that_its_state_has(load):
    assert load(MAP.replace("${task}", "a")).task.name == "task"


@pytest.mark.parametrize("of_site", [False, True])
@pytest.mark.parametrize("written", ["${tsak}", "${TASK}", "${ task }", "${task.name}", "${task", "$task", "$(task)"])
def test_a_misspelt_placeholder_is_a_mistake(load, written, of_site):
    with pytest.raises(InputError, match=r"pump7.yaml:5: sensors.heat.topic: .* only placeholder is \$\{task\}"):
        load(MAP.replace("${task}", written), of_site=of_site)


def test_a_name_cannot_be_made_of_itself(load):
    with pytest.raises(InputError, match=r"pump7.yaml:1: task.name: "):
        load(MAP.replace("task: {", 'task: {name: "a-${task}", '))


def test_a_password_is_not_quoted_and_may_hold_any_text(load):
    def with_password(password):
        return load(MAP.replace("mqtt}", f"mqtt, username: u, password: '{password}'}}"))

    with pytest.raises(InputError, match="_env") as raised:
        with_password("${HUSH}")
    assert "HUSH" not in str(raised.value)
    for written, meant in ("$${HUSH}", "${HUSH}"), ("a$$b${9!", "a$$b${9!"):
        assert with_password(written).sources["plant"].password.get_secret_value() == meant


def test_a_drafted_map_keeps_names_that_look_like_placeholders(tmp_path):
    rows = (f"{1767225600 + at},{at % 7},{('${task}', '${worn}')[at // 10 % 2]}\n" for at in range(40))
    (tmp_path / "log.csv").write_text("time,s.x,label\n" + "".join(rows))
    run_command("init", "--from", "log.csv", "--out", "map.yaml", cwd=tmp_path)
    assert load_map(tmp_path / "map.yaml").task.classes == ("${task}", "${worn}")
