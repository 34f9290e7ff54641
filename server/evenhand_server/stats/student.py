"""Student's t, which torch lacks a quantile for."""

import torch
from torch import Tensor

Z = 1.959963984540054


def t_critical(degrees: Tensor) -> Tensor:
    """The 97.5% point, within 0.2%: Abramowitz and Stegun 26.7.5, and exact below 3 degrees."""
    first = (Z**3 + Z) / 4
    second = (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96
    third = (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384
    fourth = (79 * Z**9 + 776 * Z**7 + 1482 * Z**5 - 1920 * Z**3 - 945 * Z) / 92160
    x = 1 / degrees
    series = Z + x * (first + x * (second + x * (third + x * fourth)))
    return torch.where(degrees < 2, 12.7062047362, torch.where(degrees < 3, 4.3026527297, series))
