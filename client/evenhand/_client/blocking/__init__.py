"""The client for ordinary code. All but `channel.py` is generated from `asynchronous/`."""
