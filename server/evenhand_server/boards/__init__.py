"""Boards: leaderboards that last. A gateway and a local command both use `service.Boards`.

Every change to a board's votes or settings makes a new revision, and nothing of an old one is
overwritten. So a revision names the input of a fit for good, and is read with no lock. Writers
take turns on the board's row, which numbers its events without a gap.

Read `schema`, then `ledger`, and then `batches`, `settings`, `fits`, `gating` and `history`.
"""
