"""An earlier spelling of names that `cvae_grounding` itself exports."""

from cvae_grounding.core.predictions import GroundedSentence, GroundedWord, Predictions

__all__ = ["GroundedSentence", "GroundedWord", "Predictions"]
