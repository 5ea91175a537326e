"""Placement is tested on torch's meta device, which has no values to send to the host. The rest needs a GPU."""

import logging

import numpy as np
import onnxruntime
import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch

from edge_runtime.predictor.providers import open_checked  # noqa: E402
from tests.trainer.plant import Plant, commissioned  # noqa: E402
from trainer.devices import check, choice, timing  # noqa: E402
from trainer.interface import Frame, Options, Sensor  # noqa: E402
from trainer.methods import create  # noqa: E402
from trainer.network.step import SLICE  # noqa: E402
from trainer.recipe import Recipe  # noqa: E402

needs_gpu = pytest.mark.skipif(choice.probe("cuda") is not None, reason="there is no working CUDA device")
needs_provider = pytest.mark.skipif(
    "CUDAExecutionProvider" not in onnxruntime.get_available_providers(), reason="needs onnxruntime-gpu"
)
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


@pytest.mark.parametrize("case", ["30 features", "a 24 x 32 array"])
def test_training_makes_no_trip_to_the_host(case):
    fitter, table = timing.made_up(check.CASES[case], "abc", Recipe(), torch.device("meta"))
    fitter.fit(table, [0.2, 0.3, 0.5], None)
    assert {tensor.device.type for tensor in fitter.optimiser.tensors().values()} == {"meta"}


def test_auto_falls_back_with_the_reason_and_cuda_refuses(monkeypatch, caplog):
    def broken(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nand so on")

    monkeypatch.setattr(torch, "ones", broken)
    with caplog.at_level(logging.INFO):
        assert choice.usable("auto") == [torch.device("cpu")]
    assert caplog.messages == ["training on the CPU: CUDA error: no kernel image is available"]
    with pytest.raises(RuntimeError, match="no kernel image"):
        choice.usable("cuda")


def test_auto_takes_the_device_that_measures_faster(monkeypatch):
    devices = [torch.device("cpu"), torch.device("meta")]
    for faster in devices:
        monkeypatch.setattr(
            timing, "step_seconds", lambda _, table, faster=faster: 2 - (table.network.device == faster)
        )
        assert timing.fastest(devices, check.CASES["30 features"], "ab", Recipe()) == faster


@pytest.mark.parametrize("place", DEVICES)
def test_an_array_sensor_is_learned_and_handed_over(place):
    """A bar at any position, upright or lying. The second camera has another size and an inverted scale."""
    random, shapes = np.random.default_rng(0), {"old": (8, 8), "new": (8, 16)}
    learner = create("old3s-l", Options(device=place, effort=0.4))
    learner.declare(
        ["upright", "lying"],
        [Sensor(n, tuple(f"{n}.{c}" for c in range(h * w)), (h, w)) for n, (h, w) in shapes.items()],
    )
    right = []
    for stamp in range(500):
        image, lying = random.normal(0, 0.1, (8, 8)), stamp % 2
        (image if lying else image.T)[random.integers(8)] += 1
        views = {"old": np.float32(image.ravel()), "new": np.float32(30 - 5 * image.repeat(2, axis=1).ravel())}
        features = {name: views[name] for name in (["old"] if stamp < 200 else views if stamp < 400 else ["new"])}
        if stamp > 400:
            right.append(learner.predict(features).argmax() == lying)
        learner.observe(Frame(stamp, features, 1, frozenset(["new"] if stamp >= 200 else [])))
        if stamp < 200:
            learner.label(["upright", "lying"][lying], stamp, stamp)
        learner.learn()
    assert np.mean(right) > 0.95


@needs_gpu
@pytest.mark.parametrize("case", check.CASES)
def test_cuda_trains_as_the_cpu_does(case):
    assert check.check(case).difference <= check.PROBABILITY_TOLERANCE


@needs_gpu
@pytest.mark.parametrize("capture", [False, True])
def test_cuda_steps_never_wait_for_the_device(capture):
    fitter, table = timing.made_up(check.CASES["30 features"], "abc", Recipe(), torch.device("cuda"))
    fitter.capture, depths = capture, torch.full((3,), 1 / 3, device="cuda")
    fitter.fit(table, depths, None)
    torch.cuda.set_sync_debug_mode("error")
    try:
        fitter.fit(table, depths, None)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert fitter.optimiser.count.item() == 2 * SLICE


@needs_gpu
def test_graphs_train_as_single_steps_do_while_the_kind_of_batch_changes():
    weights, cuda = [], torch.device("cuda")
    for capture in (False, True):
        fitter, table = timing.made_up(check.CASES["30 features"], "abc", Recipe(), cuda)
        fitter.capture = capture
        for seed, (stride, aligned) in enumerate(2 * [(1, False), (3, False), (1, True), (3, True)]):
            batches = table.draw(SLICE, torch.Generator(cuda).manual_seed(seed), stride)
            fitter.run(batches, [0.2, 0.3, 0.5], table.shift, aligned)
        weights.append(table.network.vector)
    torch.testing.assert_close(*weights, rtol=0, atol=1e-4)


@needs_gpu
@needs_provider
def test_the_cuda_provider_gives_every_output_of_the_cpu_through_a_handover_and_with_gaps():
    plant = commissioned(device="cuda")
    exported = [plant.exported]
    plant.swap("a", "b")
    exported.append(plant.exported)
    plant.run("b", 450)
    for each in (*exported, plant.exported):
        rows = np.concatenate([each.probe, 3 * each.probe])
        rows[::2, 1] = np.nan
        on_cpu, on_gpu = (open_checked(each, provider).run(rows) for provider in ("cpu", "cuda"))
        assert len(on_cpu) > 1
        for name, values in on_cpu.items():
            np.testing.assert_allclose(on_gpu[name], values, rtol=2e-3, atol=2e-3, err_msg=name)


@needs_gpu
def test_a_whole_life_on_cuda_goes_on_on_the_cpu():
    plant = commissioned(device="cuda")
    plant.swap("a", "b")
    assert plant.run("b", 450) > 0.95
    assert plant.learner.report()["device"] == "cuda"
    assert plant.learner.latent_points() is not None
    state, plant.learner = plant.learner.state(), Plant().learner
    plant.learner.restore(state)
    plant.declare(plant.classes)
    plant.swap("b", "c")
    assert plant.run("c", 100) > 0.95
