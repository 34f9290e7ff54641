"""What one way of reading the votes says of every model."""

from dataclasses import dataclass

from torch import Tensor

# A reading that keeps less than this share of a model's votes is too thin to have to clear the bar.
THIN_SHARE = 1 / 3
# Unless it is this many of its own standard errors below the main fit. Chance does that 1 in 10.
USUAL_LENIENCY = 1.28


@dataclass(frozen=True)
class Readings:
    """By model: its lead over the baseline in log-odds, where the mask `applies` is set."""

    applies: Tensor
    gap: Tensor
    error: Tensor
    prompts: Tensor
    # The share of the model's votes that it keeps. 0 makes it count as thin, whatever it keeps.
    share: Tensor | float = 1.0
    # A thin reading must clear the bar only if it is this many errors below the main fit.
    leniency: float = USUAL_LENIENCY
    # Whether it is a figure in its own right, and not a change to the view's own fit.
    stands_alone: bool = False
    # As in the `Reading` message.
    subject: str = ""
    is_mean: bool = False
