"""The checks that every built-in detector passes, for plugin authors to run on theirs."""

from gadkit.testing.checks import CHECKS, CheckFailed
from gadkit.testing.runner import check_plugin, maker_for, run_checks

__all__ = ["CHECKS", "CheckFailed", "check_plugin", "maker_for", "run_checks"]
