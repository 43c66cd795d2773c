"""The errors that users can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

AFTER_LOST_RANK = "Unless that one reports an error, run the same command again to go on from the last checkpoint."


class GadkitError(Exception):
    """Base of every error that gadkit raises on purpose."""


class InputError(GadkitError, ValueError):
    """Data, a file or a setting is not what it must be."""


class NotFittedError(GadkitError, RuntimeError):
    """A detector was used before `fit`."""


class BackendError(GadkitError, RuntimeError):
    """The compiled kernels cannot run on the asked device."""


class RankError(GadkitError, RuntimeError):
    """Another process of a distributed run has stopped, or does not answer."""


def unknown_name(kind: str, name: object, known: Iterable[str], remedy: str = "") -> InputError:
    """The error for a name that is not among `known`, with the nearest match and the choices."""
    choices = sorted(known)
    nearest = get_close_matches(str(name), choices, n=1)
    suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(choices[:40]) + (", ..." if len(choices) > 40 else "")
    return InputError(f"Unknown {kind} {name!r}.{suggestion} Available: {listed or 'none'}. {remedy}".strip())
