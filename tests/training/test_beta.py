import math
from pathlib import Path

import pytest
import torch
from pytorch_lightning.plugins import MixedPrecision

import cvae_grounding as cg
from cvae_grounding import LinearBeta, PIBeta
from tests.training.runs import logged, quiet_trainer, tiny_data, tiny_module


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


def linear(ramp, cap=0.9):
    return "--model.beta=LinearBeta", f"--model.beta.ramp={ramp}", f"--model.beta.cap={cap}"


def test_a_ramp_may_be_a_share_of_the_run_and_keeps_its_slope_when_extended(cli, tmp_path, config):
    assert "KL term" not in cli("fit", "-c", config, *linear(0.75), "--trainer.max_epochs=2").err
    cli("fit", "--resume", "--trainer.max_epochs=3")
    ramp = 0.75 * 3  # of the three steps after the warm-up
    assert logged(tmp_path, "train/beta") == pytest.approx(
        [0] * 4 + [1 / ramp, 2 / ramp] + [0.9] * 3
    )


def test_a_share_counts_optimiser_steps_under_any_objective(cli, tmp_path, config):
    own = "--model.objective=tests.training.plugins.OnlyKL"
    cli("fit", "-c", config, own, *linear(0.5), "--trainer.accumulate_grad_batches=2")
    assert logged(tmp_path, "train/beta") == pytest.approx([0, 1 / 3, 2 / 3, 0.9, 0.9, 0.9])


def test_a_share_of_an_endless_run_is_refused(cli, config):
    error = cli("fit", "-c", config, *linear(0.5), "--trainer.max_epochs=-1", status=2).err
    assert "no set end" in error


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        (linear(20_000), "this run: 6. β reaches only 0.0003"),
        (["--model.beta.ki=-0.0001"], "raises β only to 0.0079"),
        (["--model.beta.ki=-0.0001", "--model.objective.weight=0"], None),
        (linear(6), None),
        ([], None),
    ],
)
def test_a_schedule_that_cannot_act_in_time_is_warned_of(cli, config, flags, warning):
    said = cli("fit", "-c", config, "--trainer.limit_val_batches=0", *flags).err
    _, *lines, last = said.splitlines()
    assert "too little data" in last
    assert [warning in line for line in lines] == ([True] if warning else [])


def test_a_q_that_has_never_trained_grounds_nothing(cli, config):
    said = cli("fit", "-c", config, "--model.objective.warmup_epochs=3", status=2).err
    assert "would end within its warm-up" in said
    assert not list(Path().glob("runs/*"))
    cli("fit", "-c", config, "--trainer.max_steps=2")
    assert "its q is untrained" in cli("test", status=2).err
    with pytest.raises(cg.InputError, match="its q is untrained"):
        cg.load("runs/tiny-001/checkpoints/last.ckpt")
    cli("test", "--java=false", "--model.grounding.by=p")
    cli("fit", "--resume", "--trainer.max_steps=4")
    cli("test", "--java=false")


class Overflowing(cg.HybridObjective):
    """Its loss and KL are NaN in the steps named."""

    def __init__(self, steps):
        super().__init__()
        self.steps, self._done = steps, 0

    def __call__(self, *args):
        loss, self._done = super().__call__(*args), self._done + 1
        spoil = math.nan if self._done in self.steps else 1
        return cg.Loss(loss.total * spoil, loss.count, {"kl": loss.terms["kl"] * spoil})


def fit_in_float16(config, overflows):
    module = tiny_module()
    module.objective = Overflowing(overflows)
    precision = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=8))
    trainer = quiet_trainer(max_epochs=3, plugins=precision, limit_val_batches=0)
    trainer.fit(module, datamodule=tiny_data(config))
    return module


def test_an_overflow_in_float16_costs_a_step_and_no_more(config):
    module = fit_in_float16(config, [2, 5])
    assert module.beta.steps == 7
    assert 0 < module.beta.value < 1
    assert all(weight.isfinite().all() for weight in module.parameters())


def test_lasting_overflows_stop_the_run(config):
    with pytest.raises(cg.InputError, match="step 6: the loss is not finite"):
        fit_in_float16(config, list(range(3, 10)))


def test_a_saved_nan_is_not_resumed():
    controller = PIBeta()
    controller.load_state_dict({"value": math.nan, "steps": 4, "integral": math.nan})
    assert (controller.steps, controller.value) == (4, 0)
    assert controller.next_value(1.0) == PIBeta().next_value(1.0)
