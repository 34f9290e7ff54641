"""`evenhand forward`: follows a gateway's jobs and boards, and delivers their events over HTTP.

`streams` turns events into `notices`, each of the `destinations` gives a notice its own format,
`delivery` posts it until it is accepted, and `state` keeps the cursors. `forwarder` runs them all.
"""
