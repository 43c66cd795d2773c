"""GAGA. Wang et al.: Label Information Enhanced Fraud Detection against Low Homophily in Graphs. WWW 2023."""

from gadkit import hookimpl
from gadkit_gaga.detector import GAGA
from gadkit_gaga.tokens import GroupTokens, TokenEncodings
from gadkit_gaga.transformer import Transformer

__all__ = ["GAGA", "GroupTokens", "TokenEncodings", "Transformer"]


@hookimpl
def gadkit_encoders() -> dict[str, type]:
    return {"token-encodings": TokenEncodings, "transformer": Transformer}


@hookimpl
def gadkit_filters() -> dict[str, type]:
    return {"group-tokens": GroupTokens}


@hookimpl
def gadkit_detectors() -> dict[str, type]:
    return {"gaga": GAGA}
