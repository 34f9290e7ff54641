"""Finds the voters who disagree with the rest, or who lean to one side or on one model.

Honest people differ, so no test asks whether a voter is exactly like the crowd. Each asks whether
they are past a tolerance, given their own taste for each control. Its evidence is a log-likelihood
ratio L. By Chernoff's bound, exp(−L) is a p-value even with few votes, where normal tails are not.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.panel.crowd import Crowd, ask_the_others
from evenhand_server.stats.panel.small_fits import Rows, fit_each
from evenhand_server.stats.tensors import ratio, renumber, sum_by

# A voter's sharpness multiplies the crowd's gaps: 1 is usual, 0 is random, and less is contrary.
# To be listed, it must be clearly under the first, and be estimated at under the second.
HONEST_SHARPNESS, LISTED_SHARPNESS = 0.6, 0.2
# A lean is in log-odds. It must be clearly over the first, and be estimated at over the second.
HONEST_LEAN, LISTED_LEAN = math.log(2), math.log(5)
# The prior precision of a voter's own coefficients, and that which keeps a lean finite.
OWN_PRECISION, LEAN_PRECISION = 1.0, 0.01
# A voter's share of the false discovery rate grows with their prompts, up to this many.
FULL_SHARE_PROMPTS = 200
REASONS = ("favours_model", "opposes_model", "favours_a", "favours_b", "disagrees")


@dataclass(frozen=True)
class Findings:
    """One entry for each voter who was tested.

    `reason` indexes `REASONS`, and `model` goes with the first two. `observed` is how often the
    voter chose what the reason names, in `prompts` prompts, and `expected` is the crowd's rate.
    """

    voter: Tensor
    p_value: Tensor
    q_value: Tensor
    reason: Tensor
    model: Tensor
    prompts: Tensor
    observed: Tensor
    expected: Tensor


class _Test(NamedTuple):
    """One reason's figures, for each voter. `gain` is how much of their voting it explains."""

    log_p: Tensor
    gain: Tensor
    prompts: Tensor
    observed: Tensor
    expected: Tensor
    model: Tensor


def screen_voters(
    votes: Votes,
    voter: Tensor,
    tastes: Tensor,
    position: Tensor,
    category: Tensor | None,
    fewest_prompts: int,
    monitor: Monitor,
) -> Findings | None:
    """Tests each voter with `fewest_prompts` or more. Returns None if there is no such voter.

    `votes` must all have a winner, and their weights are not used. `voter` is negative where it is
    unknown. `tastes` is (controls, votes), and `position` is 1 where A is known to have been first.
    """
    voter = voter.long()
    weight = _once_a_prompt(voter + 1, votes.prompt)
    voters, place = renumber(voter + 1)
    is_tested = (sum_by(place, weight, len(voters)).round() >= fewest_prompts) & (voters > 0)
    kept = is_tested[place].nonzero()[:, 0]
    if not len(kept):
        return None
    tastes = ratio(tastes, tastes.square().mean(1, keepdim=True).sqrt())
    columns = torch.cat([tastes, position[None]])
    once = Votes(votes.num_models, votes.model_a, votes.model_b, votes.outcome, weight)
    crowd = ask_the_others(once, columns, voter, category, monitor)

    monitor.report("testing voters")
    tested, group = renumber(voter[kept])
    rows = Rows(group, len(tested), votes.outcome[kept], weight[kept])
    crowd = Crowd(crowd.gap[kept], crowd.bias[kept], crowd.error[:, kept])
    category = None if category is None else category[kept].long()
    found = _run_tests(rows, votes.take(kept), columns[:, kept], category, crowd, fewest_prompts)
    tests = _Test(*map(torch.stack, zip(*found, strict=True)))
    p_value = (tests.log_p.amin(0).exp() * len(REASONS)).clamp(max=1)
    shares = rows.total(torch.ones_like(rows.weight)).clamp(max=FULL_SHARE_PROMPTS)
    # Of the reasons with any evidence, name the best fit. Rounding lets the first win a tie.
    reason = tests.gain.masked_fill(tests.log_p >= 0, -1).round(decimals=4).argmax(0)
    named = _Test(*(part.gather(0, reason[None])[0] for part in tests))
    figures = named.model, named.prompts, named.observed, named.expected
    return Findings(tested, p_value, q_values(p_value, shares), reason, *figures)


def q_values(p_value: Tensor, shares: Tensor) -> Tensor:
    """Benjamini and Hochberg's adjusted p-values, with each test's share of the error rate."""
    rising, order = (p_value * shares.sum() / shares).sort()
    adjusted = rising / torch.ones_like(rising).cumsum(0)
    return adjusted.flip(0).cummin(0).values.flip(0).clamp(max=1)[order.argsort()]


def lean_evidence(rows: Rows, logit: Tensor) -> Tensor:
    """For each group, the evidence that its outcomes are 1 more often than an honest lean allows.

    `logit` is each row's log-odds with no lean.
    """
    allowed = logit + HONEST_LEAN
    (beyond,), best = fit_each(rows, allowed, torch.ones_like(logit)[None], LEAN_PRECISION)
    return torch.where(HONEST_LEAN + beyond > LISTED_LEAN, best - rows.log_likelihood(allowed), 0)


def _once_a_prompt(group: Tensor, prompt: Tensor | None) -> Tensor:
    """Weights that add up to 1 over each group's rows on a prompt, since those may all be alike."""
    ones = torch.ones_like(group, dtype=torch.float64)
    if prompt is None or not len(group):
        return ones
    cells, cell = renumber(group * (prompt.max().long() + 1) + prompt)
    return 1 / sum_by(cell, ones, len(cells))[cell]


def _run_tests(
    rows: Rows, votes: Votes, columns: Tensor, category: Tensor | None, crowd: Crowd, fewest: int
) -> list[_Test]:
    """The tests, in the order of `REASONS`."""
    at_the_limit = crowd.bias + HONEST_SHARPNESS * crowd.gap
    _, honest = fit_each(rows, at_the_limit, columns, OWN_PRECISION)
    theta, best = fit_each(rows, at_the_limit, torch.cat([columns, crowd.gap[None]]), OWN_PRECISION)
    own = theta[:, rows.group]
    # The sharpness stays honest here, or a fan of a weak model would pass for a contrarian.
    logit = at_the_limit + (own[:-1] * columns).sum(0) + own[-1].clamp(min=0) * crowd.gap

    first = rows.group * votes.num_models
    cells, cell = renumber(torch.cat([first + votes.model_a, first + votes.model_b]))
    chance = (crowd.gap + crowd.bias).sigmoid()

    # The crowd's error on a model may be shared by all categories, or differ in each.
    groupings = [(cells // votes.num_models, cell)]
    if category is not None:
        parts, part = renumber(category.repeat(2) * len(cells) + cell)
        groupings.append((cells[parts % len(cells)] // votes.num_models, part))

    def inflation(column: Tensor) -> Tensor:
        """By what factor the crowd's own errors widen the variance of each voter's score."""
        pull = chance * (1 - chance) * column
        moved = rows.weight * pull * crowd.error
        by_side, extra = torch.cat([moved[0], -moved[1]]), moved.new_zeros(rows.size)
        for owner, place in groupings:
            squares = sum_by(place, by_side, len(owner)).square()
            extra = torch.maximum(extra, sum_by(owner, squares, rows.size))
        return 1 + ratio(extra, rows.total(pull * column))

    found = _model_tests(rows, votes, cells, cell, logit, crowd, fewest)
    position = columns[-1]
    ordered, unmoved = rows._replace(weight=rows.weight * position), logit - own[-2] * position
    for sign in (1, -1):
        side = ordered._replace(outcome=_towards(sign, rows.outcome))
        test = _lean_test(side, sign * unmoved, _towards(sign, chance), inflation(position))
        found.append(test)

    evidence = (best - honest) * (HONEST_SHARPNESS + theta[-1] < LISTED_SHARPNESS)
    stronger = crowd.gap.sign()
    agreeing = rows._replace(outcome=_towards(stronger, rows.outcome))
    rates = _rates(agreeing, _towards(stronger, chance))
    return [*found, _Test(-evidence / inflation(crowd.gap), best - honest, *rates)]


def _model_tests(
    rows: Rows, votes: Votes, cells: Tensor, cell: Tensor, logit: Tensor, crowd: Crowd, fewest: int
) -> list[_Test]:
    """Each voter's strongest lean towards a model, and against one.

    `cells` are the voters' models, and `cell` places each vote's A and then each vote's B in them.
    """
    is_contest = (votes.model_a != votes.model_b).repeat(2)
    entries = (is_contest & (sum_by(cell, is_contest, len(cells)) >= fewest)[cell]).nonzero()[:, 0]
    used, group = renumber(cell[entries])
    voter, model = cells[used] // votes.num_models, cells[used] % votes.num_models
    vote, is_a = entries % len(votes), 1.0 - 2 * (entries // len(votes)).double()
    weight = _once_a_prompt(group, None if votes.prompt is None else votes.prompt[vote])
    chance = (crowd.gap + crowd.bias)[vote].sigmoid()
    slope, error = chance * (1 - chance), crowd.error[:, vote].square().sum(0).sqrt()
    log_models = sum_by(voter, torch.ones_like(voter), rows.size).log()[voter]
    places = torch.arange(len(used), device=used.device)

    found = []
    for sign in (is_a, -is_a):
        wins = Rows(group, len(used), _towards(sign, rows.outcome[vote]), weight)
        inflation = 1 + ratio(wins.total(slope * error).square(), wins.total(slope))
        test = _lean_test(wins, sign * logit[vote], _towards(sign, chance), inflation)
        test = test._replace(log_p=test.log_p + log_models, model=model)
        least = logit.new_zeros(rows.size).scatter_reduce_(0, voter, test.log_p, "amin")
        # A voter with no evidence on any model points past the end, at a row of zeros.
        candidates = places.masked_fill(test.log_p > least[voter], len(used))
        chosen = voter.new_full((rows.size,), len(used))
        chosen.scatter_reduce_(0, voter, candidates, "amin")
        found.append(_Test(*(torch.cat([part, part.new_zeros(1)])[chosen] for part in test)))
    return found


def _lean_test(rows: Rows, logit: Tensor, chance: Tensor, inflation: Tensor) -> _Test:
    evidence = lean_evidence(rows, logit)
    gain = evidence + rows.log_likelihood(logit + HONEST_LEAN) - rows.log_likelihood(logit)
    return _Test(-evidence / inflation, gain, *_rates(rows, chance))


def _rates(rows: Rows, chance: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The last four fields of a `_Test`, with no model."""
    prompts = rows.total(torch.ones_like(chance))
    observed, expected = (ratio(rows.total(each), prompts) for each in (rows.outcome, chance))
    return prompts, observed, expected, torch.zeros_like(prompts, dtype=torch.long)


def _towards(sign: Tensor | int, share_for_a: Tensor) -> Tensor:
    """The share for A where `sign` is 1, and that for B where it is −1."""
    return 0.5 + sign * (share_for_a - 0.5)
