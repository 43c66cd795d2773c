"""The Beta wavelet bank."""

from math import comb

import torch
from numpy.polynomial import Chebyshev

from gadkit.parts import Order, PolynomialFilter


class BetaWavelets(PolynomialFilter):
    """W_i = (C + 1) binom(C, i) (L / 2)^i (I - L / 2)^(C - i) for i = 0 … C: (N, F) to (N, C + 1, F).

    Filter i passes the band around the eigenvalue 2i / C.
    """

    def __init__(self, order: Order = 2, self_loops: bool = False) -> None:
        half = Chebyshev([0.5, -0.5])  # L / 2, in the variable I - L
        bank = [(order + 1) * comb(order, i) * half**i * (1 - half) ** (order - i) for i in range(order + 1)]
        super().__init__(torch.stack([torch.from_numpy(wavelet.coef) for wavelet in bank]), self_loops)
