"""The names that the manual of release 0.1 imports from here."""

from gadkit.explain import Effort, Explainer

__all__ = ["Effort", "Explainer"]
