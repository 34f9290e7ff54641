"""Quantiles of Student's t, which torch lacks."""

import numpy as np
from scipy.special import stdtrit
from torch import Tensor

# The normal distribution's 97.5% point, for two-sided 95% intervals.
Z = 1.959963984540054


def t_critical(degrees: Tensor, miss_rate: float = 0.05) -> Tensor:
    """For each number of `degrees` of freedom, the point that |t| passes at the `miss_rate`.

    Fewer than one degree counts as one.
    """
    # A quantile takes microseconds, and most models share their number of prompts with others.
    distinct, place = np.unique(degrees.double().clamp(min=1).cpu().numpy(), return_inverse=True)
    points = stdtrit(distinct, 1 - miss_rate / 2)[place]
    return degrees.double().new_tensor(points).reshape(degrees.shape)
