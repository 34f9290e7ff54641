"""The clients of a gateway, and the handles on jobs and boards.

`asynchronous/` is written by hand. `scripts/blocking_client.py` makes `blocking/` from it, all but
`channel.py`, which holds what differs between the two.
"""
