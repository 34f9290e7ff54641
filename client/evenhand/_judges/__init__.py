"""Asks a panel of judges for votes. It runs in the client, so keys and texts stay there."""
