"""Student's t, which torch lacks a quantile for."""

import torch
from torch import Tensor

# The normal distribution's 97.5% point, for two-sided 95% intervals.
Z = 1.959963984540054
# The same point of t with one and with two degrees of freedom, where the series is poor.
T_ONE_DEGREE, T_TWO_DEGREES = 12.7062047362, 4.3026527297


def t_critical(degrees: Tensor) -> Tensor:
    """The 97.5% point of t for each number of `degrees` of freedom.

    From 3 degrees it is the series of Abramowitz and Stegun 26.7.5, good to 0.2%. Below that, it is
    the exact value for 2 degrees, and below 2 that for 1.
    """
    first = (Z**3 + Z) / 4
    second = (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96
    third = (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384
    fourth = (79 * Z**9 + 776 * Z**7 + 1482 * Z**5 - 1920 * Z**3 - 945 * Z) / 92160
    x = 1 / degrees
    series = Z + x * (first + x * (second + x * (third + x * fourth)))
    return torch.where(degrees < 2, T_ONE_DEGREE, torch.where(degrees < 3, T_TWO_DEGREES, series))
