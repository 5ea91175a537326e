"""Maps that extend a base, and what several maps may not have in common."""

import json

import pytest

from edge_runtime.sensor_map import load_map
from edge_runtime.sensor_map.site import plan_site, site_advice
from edge_runtime.store.state import StateDir
from edge_runtime.store.state.site import SiteDir
from sensor_adapters.errors import InputError
from trainer.interface import State

BASE = """\
task: {classes: [ok, worn]}
sources:
  bus: {type: modbus-rtu, port: /dev/bus}
  plant: {type: mqtt}
sensors:
  vibration: {source: bus, channels: [x, y]}
  heat: {source: plant, topic: "plant/${task}/heat", channels: [t]}
outputs:
  - {type: mqtt, source: plant, topic: "plant/${task}"}
"""


@pytest.fixture
def write(tmp_path):
    (tmp_path / "_pump.yaml").write_text(BASE)

    def write(name, number=1, **own):
        own = {"extends": "_pump.yaml", "sensors": {"vibration": {"device_id": number}}, **own}
        (path := tmp_path / f"{name}.yaml").write_text(json.dumps(own, indent=1))
        return path

    return write


def test_a_map_says_only_what_differs_from_its_base(write):
    pump = load_map(write("pump7", 7))
    assert (pump.task.name, pump.outputs[0].topic) == ("pump7", "plant/pump7")
    assert (pump.sensors["vibration"].device_id, pump.sensors["vibration"].channel_names) == (7, ("x", "y"))
    other = load_map(write("x", task={"name": "fan"}, sensors={"vibration": None}, outputs=[]))
    assert ([each.topic for each in other.sensors.values()], other.outputs) == (["plant/fan/heat"], ())


@pytest.mark.parametrize(
    ("base", "own", "message"),
    [
        (BASE.replace("port:", "prot:"), {}, r"_pump.yaml:3: sources.bus.prot: unknown key"),
        (BASE, {"sources": {"bus": {"baud": "fast"}}}, r"pump1.yaml:10: sources.bus.baud: should be a whole number"),
        (BASE, {"extends": "gone.yaml"}, r"pump1.yaml:2: extends: .*gone.yaml: No such file"),
        (BASE, {"extends": ["a"]}, r"pump1.yaml:2: extends: should be text"),
        (BASE, {"extends": "a\0"}, r"pump1.yaml:2: extends: should be the name of a file"),
        ("extends: pump1.yaml", {}, "in a circle"),
        ("- a list", {}, "_pump.yaml:1: not a sensor map"),
    ],
)
def test_a_mistake_is_shown_in_the_file_that_has_it(write, tmp_path, base, own, message):
    (tmp_path / "_pump.yaml").write_text(base)
    with pytest.raises(InputError, match=message):
        load_map(write("pump1", **own))


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"task": {"name": "pump2"}}, "task.name 'pump2' is also that of"),
        ({"task": {"name": "../x"}}, "cannot be the name of the task's folder"),
        ({"sources": {"bus": {"baud": 19200}}}, "pump2.yaml, with another baud"),
        ({"outputs": [{"type": "mqtt", "source": "plant", "topic": "plant/pump2"}]}, "outputs[0].topic is also"),
        (
            {
                "sources": {"plant": {"host": "127.0.0.1"}},
                "outputs": [{"type": "mqtt", "source": "plant", "topic": "plant/pump2"}],
            },
            "topic is also",
        ),
        ({"outputs": [{"type": "jsonl", "path": "all.jsonl"}]}, "outputs[0].path is also"),
    ],
)
@pytest.mark.parametrize("running", [False, True])
def test_a_map_that_conflicts_never_displaces_one_that_runs(write, tmp_path, own, message, running):
    outputs = [{"type": "mqtt", "source": "plant", "topic": "plant/pump2"}, {"type": "jsonl", "path": "all.jsonl"}]
    write("pump2", 2, outputs=outputs)
    if running:
        write("pump1")
    before = plan_site([tmp_path], {}).tasks
    path = write("pump1", **own)
    tasks, refused, _ = plan_site([tmp_path], before)
    assert tasks == before
    assert list(refused) == [path]
    assert message in refused[path]


@pytest.mark.parametrize("own", [{"task": {"name": "pump2"}}, {"sources": {"bus": {"baud": 19200}}}])
@pytest.mark.parametrize("others", [[], ["pump3"]])
def test_nor_does_it_at_the_next_start(write, tmp_path, own, others):
    """With no record of the last run, most maps are right, and so is the file that has the task's name."""
    good = {name: write(name, 2) for name in ["pump2", *others]}
    write("pump10", 10, **own)
    tasks = plan_site([tmp_path], {}, {} if others else good).tasks
    assert {name: each.path for name, each in tasks.items()} == good


def test_a_copy_does_not_take_over_a_task_whose_own_map_is_broken(write, tmp_path):
    (own := write("pump2", 2)).write_text("task: [")
    write("pump10", 10, task={"name": "pump2"})
    tasks, refused, stranded = plan_site([tmp_path], {}, {"pump2": own})
    assert (tasks, len(refused), stranded) == ({}, 2, {"pump2": own})


def test_a_task_that_is_restored_alone_is_found_without_its_name(tmp_path):
    site = SiteDir(StateDir(tmp_path / "spare"))
    assert site.choose("pump", new=True).path == site.choose(None).path == tmp_path / "spare/pump"


def test_a_change_of_the_base_changes_the_shared_port_for_all_at_once(write, tmp_path):
    write("pump1"), write("pump2", 2)
    before = plan_site([tmp_path], {}).tasks
    (tmp_path / "_pump.yaml").write_text(BASE.replace("port:", "baud: 19200, port:"))
    tasks, refused, _ = plan_site([tmp_path], before)
    assert ([each.sensor_map.sources["bus"].baud for each in tasks.values()], refused) == ([19200, 19200], {})


def test_a_copy_that_still_reads_the_first_machine_is_pointed_out(write, tmp_path):
    write("pump1"), write("pump2", 2), write("pump3")
    [advice] = site_advice(plan_site([tmp_path], {}).tasks)
    assert "pump3.yaml: sensors.vibration reads just what pump1 reads" in advice


def test_a_move_into_the_tasks_folder_is_completed_and_overwrites_no_state(tmp_path):
    site, state = SiteDir(StateDir(tmp_path)), State({}, {"map": {"task": {"name": "pump"}}})
    site.root.save("runtime", state)
    site.task("pump").save("learner", state)  # as a power cut would leave it
    (tmp_path / "notes.txt").touch()
    assert site.choose("pump").path == tmp_path
    site.move_in("pump")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.txt", "pump"]
    assert site.choose("pump").path == tmp_path / "pump"
    with pytest.raises(InputError, match="did you mean 'pump'"):
        site.choose("pumpp")
    site.root.save("runtime", state)
    with pytest.raises(InputError, match="Move one of them away"):
        site.move_in("pump")
