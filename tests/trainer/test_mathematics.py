"""Each loss and weight against a value worked out by hand, and ONNX against torch."""

from math import e, log

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch

from tests.trainer.plant import metadata, session  # noqa: E402
from trainer.devices import timing  # noqa: E402
from trainer.export import predictor  # noqa: E402
from trainer.interface import Sensor  # noqa: E402
from trainer.layout import Layout  # noqa: E402
from trainer.network import losses  # noqa: E402
from trainer.network.discriminant import Discriminant  # noqa: E402
from trainer.network.ensemble import Ensemble, Expert, Guard  # noqa: E402
from trainer.network.losses import Gaussian  # noqa: E402
from trainer.network.optimiser import Optimiser  # noqa: E402
from trainer.network.sampling import TrainingBatch  # noqa: E402
from trainer.network.step import depth_losses  # noqa: E402
from trainer.network.vae import Network  # noqa: E402
from trainer.numerics import scaling  # noqa: E402
from trainer.old3s.calibration import Calibration  # noqa: E402
from trainer.old3s.hedge import Hedge  # noqa: E402
from trainer.recipe import Recipe  # noqa: E402

T, CPU = torch.tensor, torch.device("cpu")


def test_eq_1_reparameterisation():
    assert Gaussian(T([1.0]), T([log(4)])).sample(T([0.5])).item() == pytest.approx(2)


def test_eq_2_reconstruction_skips_what_is_missing():
    assert losses.reconstruction(T([1.0, 2, 9]), T([0.0, 5, 0]), T([0.5, 0.5, 0])).item() == pytest.approx(5)


def test_eq_2_prior():
    # (4 + 1 - 1 - ln 4) / 2 for N(1, 4), and 0 for N(0, 1)
    assert losses.prior_divergence(Gaussian(T([1.0, 0]), T([log(4), 0]))).item() == pytest.approx(2 - log(2))


def test_eq_3_alignment_is_from_old_to_new():
    narrow, wide = Gaussian(T([0.0]), T([0.0])), Gaussian(T([1.0]), T([log(4)]))
    assert losses.alignment(narrow, wide).item() == pytest.approx(log(2) + 2 / 8 - 0.5)
    assert losses.alignment(wide, narrow).item() == pytest.approx(-log(2) + 5 / 2 - 0.5)


def test_eq_4_cross_entropy():
    logits = T([0.0, log(3)])
    assert losses.classification(logits, T([0.0, 1])).item() == pytest.approx(log(4 / 3))
    assert losses.classification(logits, T([0.5, 0.5])).item() == pytest.approx((log(4) + log(4 / 3)) / 2)


def test_eq_6_weights_follow_the_summed_risks():
    hedge = Hedge([0.5, 0.5], rate=0.5, floor=0, memory=1e9)
    hedge.update([1.0, 0.5], frames=4)
    assert hedge.weights[0] == pytest.approx(e**-2 / (e**-2 + e**-1))


def test_eq_7_weights_are_beta_to_the_loss():
    hedge = Hedge([1 / 3] * 3, rate=-log(0.9), floor=0)
    hedge.update([0, 1, 2])
    assert hedge.weights == pytest.approx(np.array([1, 0.9, 0.81]) / 2.71)


def test_a_weight_comes_back_after_any_length_of_losing():
    hedge = Hedge([0.5, 0.5], rate=0.2, floor=0.04)
    hedge.update([np.inf, 0], frames=10**9)
    assert hedge.weights[0] == pytest.approx(0.02)
    hedge.update([0, 3], frames=500)
    assert hedge.weights[0] > 0.9


def bare(recipe, features=1, classes="ab"):
    layout = Layout([Sensor("s", tuple(f"s.{n}" for n in range(features)))])
    return Network(
        layout, classes, scaling.statistics(np.float32([[0] * features, [1] * features]), recipe.bins), recipe, CPU
    )


def test_eq_7_and_8_sum_the_losses_at_each_depth():
    # With all other weights 0, depth 1 has the posterior N(0, 1) and depth 2 has N(2, 1); both decode to 0.
    network = bare(Recipe(depth=2, latent=1, bins=0, reconstruction=0.5, prior=0.1, alignment=0.2))
    network.weights["code.bias"][1, 0, 0] = 2
    zero = torch.zeros(1, 2, 1)
    batch = TrainingBatch(
        torch.zeros(1, 2),
        torch.zeros(1, 0),
        T([[3.0]]),
        T([[1.0]]),
        T([[1.0, 0]]),
        zero[0, :1],
        zero - 1,
        zero,
        T([1.0]),
    )
    own = np.array([log(2) + 0.5 * 9, log(2) + 0.5 * 9 + 0.1 * 2])
    assert depth_losses(network, batch, torch.zeros(2), False).numpy() == pytest.approx(own)
    assert depth_losses(network, batch, torch.zeros(2), True).numpy() == pytest.approx(own + 0.2 * np.array([0.5, 4.5]))


def test_eq_5_mixes_the_classifiers_and_their_depths():
    new, old = bare(Recipe(depth=2)), bare(Recipe(depth=2))
    new.weights["class.bias"][1, 0, 1] = log(3)  # depths answer (1/2, 1/2) and (1/4, 3/4)
    old.weights["class.bias"][:, 0, 0] = log(9)
    ensemble = Ensemble(Expert(new, (0.2, 0.8)), Expert(old, (0.5, 0.5)), teacher_weight=0.25)
    assert ensemble(np.float32([[0.5]]), ("a", "b"))[0, 0] == pytest.approx(0.25 * 0.9 + 0.75 * (0.1 + 0.2))


def test_the_first_step_of_the_optimiser():
    network = bare(Recipe(rate=0.1, decay=0.5))
    network.vector.fill_(2)
    optimiser = Optimiser(network)
    optimiser.step(3 * optimiser.trained.weights["output.bias"].sum())
    assert network.weights["output.bias"].item() == pytest.approx(2 * (1 - 0.1 * 0.5) - 0.1 * 0.3 / 3)


def test_scaling_ignores_a_spike():
    values = np.random.default_rng(0).normal(5, 2, (300, 1)).astype(np.float32)
    spiked = np.vstack([values, np.float32([[1e20]])])
    np.testing.assert_allclose(scaling.statistics(spiked, 8)[:2], scaling.statistics(values, 8)[:2], rtol=0.03)


@pytest.mark.parametrize("factor", [2.0**-100, 2.0**125])
def test_a_teacher_and_its_export_answer_alike_at_any_magnitude(factor):
    layout, classes, recipe = Layout([sensor("a", 3), sensor("b", 1)]), ("x", "y", "z"), Recipe(depth=1)
    probe = np.random.default_rng(0).uniform(-1, 1, (40, layout.width)).astype(np.float32)
    probe[:10, layout.mask("a")] = np.nan
    answers = []
    for values in (probe, probe * np.float32(factor)):
        network = Network(layout, classes, scaling.statistics(values, recipe.bins), recipe, CPU)
        network.initialise(0)
        ensemble = Ensemble(Expert(network, (1.0,)), Expert(network.copy("a"), (1.0,)), 0.4)
        exported = predictor.export(ensemble, classes, values, None)
        answers += [exported.expected, session(exported.model).run(["probabilities"], {"features": values})[0]]
    np.testing.assert_allclose(answers[1:], [answers[0]] * 3, atol=1e-5)


def test_calibration_softens_a_model_that_is_too_sure():
    calibration = Calibration()
    calibration.update(np.tile(np.float32([0.9, 0.1]), (1000, 1)), np.arange(1000) % 4 // 3)
    assert calibration.sharpness == pytest.approx(0.5, rel=0.08)  # 9 to 1 becomes the true 3 to 1


def sensor(name, *shape, array=False):
    return Sensor(name, tuple(f"{name}.{n}" for n in range(np.prod(shape))), shape if array else None)


LAYOUTS = {
    "narrow": [sensor("a", 3), sensor("b", 1)],
    "wide": [sensor("a", 300), sensor("b", 3000)],
    "arrays": [sensor("a", 24, 32, array=True), sensor("b", 100, array=True), sensor("c", 5, 7, 3, array=True)],
    "mixed": [sensor("a", 6, 6, array=True), sensor("b", 200), sensor("c", 2)],
}


@pytest.mark.parametrize("recipe", [Recipe(), Recipe(depth=1, bins=0, linear_mapping=True)], ids=["default", "least"])
@pytest.mark.parametrize("kind", LAYOUTS)
def test_onnx_answers_as_torch_does(kind, recipe):
    import onnx

    layout, classes, depths = Layout(LAYOUTS[kind]), ("x", "y", "z"), (1 / recipe.depth,) * recipe.depth
    network = timing.made_up(layout, classes, recipe, CPU)[1].network
    network.vector.mul_(3)
    guard = Guard(frozenset("b"), (False, True, False))
    random = np.random.default_rng(0)

    def expert(own, *needed):
        def discriminant(columns):
            needs = np.isin(np.arange(own.layout.width), columns)
            weights = random.normal(size=(own.layout.width, 3)) * needs[:, None]
            return Discriminant(needs, np.float32(weights), np.float32(random.normal(size=3)), 0.3)

        return Expert(own, depths, tuple(map(discriminant, needed)))

    ensemble = Ensemble(expert(network, [0, 1, 3], [3]), expert(network.copy("a"), [0, 2]), 0.4, guard, 1.5)
    probe = random.normal(0, 2, (40, layout.width)).astype(np.float32)
    probe[random.random(probe.shape) < 0.1] = np.nan
    probe[:10, layout.mask("a")] = probe[5:20, layout.mask("b")] = np.nan
    correction = (np.full(layout.width, 2, np.float32), np.ones(layout.width, np.float32))
    exported = predictor.export(ensemble, ("z", "x"), probe, correction)
    onnx.checker.check_model(onnx.load_from_string(exported.model), full_check=True)
    opened = session(exported.model)
    assert (metadata(opened, "features"), metadata(opened, "classes")) == (layout.features, ["z", "x"])
    assert exported.expected.std(axis=0).min() > 0.005
    np.testing.assert_allclose(
        opened.run(["probabilities"], {"features": exported.probe})[0], exported.expected, atol=1e-4
    )
