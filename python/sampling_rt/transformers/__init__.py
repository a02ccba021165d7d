"""The plug-in for transformers: pass `custom_generate=sampling_rt.transformers.generate`."""

from ._generate import generate

__all__ = ["generate"]
