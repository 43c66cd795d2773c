"""The compiled kernels."""

# First, so that both use torch's OpenMP threads.
import torch  # noqa: F401

from gadkit.errors import BackendError

try:
    import gadkit._C as extension
except ImportError as error:
    raise BackendError(
        f"gadkit's compiled extension cannot be loaded ({error}). Install it with `pip install .`, and run Python "
        "outside the checkout unless the install was editable."
    ) from error

__all__ = ["extension"]
