"""report.html: one offline page with the metrics, their curves, the spectrum and the explained top suspects."""

from gadkit.analysis.report.page import write_report
from gadkit.analysis.report.suspects import top_suspects

__all__ = ["top_suspects", "write_report"]
