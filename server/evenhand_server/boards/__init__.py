"""Boards: leaderboards stored in SQL. A gateway and a local command both use `service.Boards`.

Every change to a board's votes or settings makes a new revision, and old revisions never change,
so readers need no lock. Writers lock the board's row, which keeps event numbers free of gaps.

Read `schema`, then `locking`, and then `batches`, `settings`, `fits`, `gating` and `history`.
`positions` and `feed` make one stream of all boards' events.
"""
