"""What the client and the server must agree on. With `v1`, all that the server imports."""
