"""An earlier spelling of names that `cvae_grounding` itself exports."""

from cvae_grounding.core.samples import Box, Mention, Sample, Sentence

__all__ = ["Box", "Mention", "Sample", "Sentence"]
