"""The client for asyncio. `make stubs` makes the blocking one from it."""
