"""Student's t, which torch lacks a quantile for."""

import math
from statistics import NormalDist

import torch
from torch import Tensor

# The normal distribution's 97.5% point, for two-sided 95% intervals.
Z = 1.959963984540054


def t_critical(degrees: Tensor, miss_rate: float = 0.05) -> Tensor:
    """For each number of `degrees` of freedom, the point that |t| passes at the `miss_rate`.

    From 3 degrees it is the series of Abramowitz and Stegun 26.7.5: good to 0.2% at the usual rate,
    and at any rate down to 1 in 4,000 from 8 degrees. Below 3, it is the exact value for 2 degrees,
    and below 2 that for 1.
    """
    degrees = degrees.double()
    z, inside = NormalDist().inv_cdf(1 - miss_rate / 2), 1 - miss_rate
    first = (z**3 + z) / 4
    second = (5 * z**5 + 16 * z**3 + 3 * z) / 96
    third = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    fourth = (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160
    powers = degrees.unsqueeze(-1) ** degrees.new_tensor([0, -1, -2, -3, -4])
    series = powers @ degrees.new_tensor([z, first, second, third, fourth])
    for_one, for_two = math.tan(math.pi * inside / 2), inside * math.sqrt(2 / (1 - inside**2))
    return torch.where(degrees < 2, for_one, torch.where(degrees < 3, for_two, series))
