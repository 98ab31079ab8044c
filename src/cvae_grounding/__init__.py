"""Learn from captions alone which box each word refers to (GVD-CVAE).

The names here are the public API. Each is imported on first use, so importing the package is quick.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "ActivityNetDataModule": "data.activitynet",
    "Architecture": "model.architecture",
    "BetaSchedule": "callbacks.beta",
    "CaptionsDataModule": "data.captioned",
    "ConstantBeta": "callbacks.beta",
    "Decoding": "model.decoding",
    "DemoDataModule": "data.demo",
    "Flickr30kDataModule": "data.flickr30k",
    "Grounding": "model.grounding",
    "GroundingModule": "module",
    "HybridObjective": "model.objective",
    "InputError": "errors",
    "LSTMPosterior": "model.posterior",
    "LastCheckpoint": "callbacks.checkpoint",
    "LinearBeta": "callbacks.beta",
    "Loss": "model.objective",
    "Objective": "model.objective",
    "Optimisation": "optimisation",
    "PIBeta": "callbacks.beta",
    "Posterior": "model.posterior",
    "SelfCriticalObjective": "model.self_critical",
    "YouCook2DataModule": "data.youcook2",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
