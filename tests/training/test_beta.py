import math

import pytest

from cvae_grounding import LinearBeta, PIBeta
from tests.training.runs import logged


def test_the_controller_follows_its_formula_while_unclipped():
    controller, integral = PIBeta(target=0.06, kp=0.01, ki=-0.001), 0.0
    for kl in (2.0, 1.0, 0.5, 0.01):
        integral += -0.001 * (0.06 - kl)
        assert controller.next_value(kl) == pytest.approx(
            0.01 / (1 + math.exp(0.06 - kl)) + integral
        )


@pytest.mark.parametrize(("stuck", "limit", "turned"), [(5.0, 1.0, 0.0), (0.0, 0.0, 2.0)])
def test_the_controller_leaves_a_limit_as_soon_as_the_error_turns(stuck, limit, turned):
    controller = PIBeta(target=1.0, ki=-0.1)
    assert [controller.next_value(stuck) for _ in range(1000)][-1] == pytest.approx(limit)
    assert 0.05 < controller.next_value(turned) < 0.95


def test_the_controller_settles_a_simple_plant_at_its_target():
    controller, beta = PIBeta(target=0.5, ki=-0.02), 0.0
    for _ in range(500):
        beta = controller.next_value(2 / (1 + 10 * beta))
    assert beta == pytest.approx(0.3, abs=1e-3)


def test_beta_moves_only_after_the_warm_up(cli, tmp_path, config):
    cli(
        "fit",
        "-c",
        config,
        f"--model.beta={LinearBeta.__name__}",
        "--model.beta.ramp=10",
        "--model.beta.cap=0.35",
    )
    assert logged(tmp_path, "train/lambda") == [0] * 3 + [0.5] * 6
    assert logged(tmp_path, "train/beta") == pytest.approx([0, 0, 0, 0, 0.1, 0.2, 0.3, 0.35, 0.35])
