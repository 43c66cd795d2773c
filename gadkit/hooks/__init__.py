"""What a plugin implements, and the registry that finds it."""

from gadkit.hooks.discovery import Registry, register, registry
from gadkit.hooks.parts import BatchSampler, Encoder, Filter, Loss, Part, Sampler
from gadkit.hooks.settings import Between, Count, Natural, NonNegative, Positive, Probability, Share
from gadkit.hooks.specs import hookimpl
from gadkit.hooks.state import State
from gadkit.hooks.steps import Planning, Step

__all__ = [
    "BatchSampler",
    "Between",
    "Count",
    "Encoder",
    "Filter",
    "Loss",
    "Natural",
    "NonNegative",
    "Part",
    "Planning",
    "Positive",
    "Probability",
    "Registry",
    "Sampler",
    "Share",
    "State",
    "Step",
    "hookimpl",
    "register",
    "registry",
]
