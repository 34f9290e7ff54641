"""How sure a fit is: covariances, intervals, ranks and win rates."""
