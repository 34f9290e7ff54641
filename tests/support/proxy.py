"""A loopback TCP proxy whose link can go silent or slow, or lead somewhere else."""

import asyncio
import re
import threading
from contextlib import suppress

import uvloop


class Proxy:
    """New connections go to the port `target`. Each piece that passes waits for `delay` seconds."""

    def __init__(self, target):
        self.target, self.delay, self._era = target, 0, 0
        # Only pieces that match this pattern are delayed.
        self.delayed = b""
        # Once this many more bytes have passed either way, nothing does.
        self.bytes_left = float("inf")
        self._ready = threading.Event()
        self._thread = threading.Thread(target=lambda: uvloop.run(self._serve()), daemon=True)
        self._thread.start()
        self._ready.wait()
        self.address = f"127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def silence(self):
        """The connections that are open stay open, and pass nothing more. New ones work."""
        self._era += 1

    async def _serve(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._link, "127.0.0.1", 0)
        self.port = server.sockets[0].getsockname()[1]
        self._ready.set()
        await self._stop.wait()
        server.close()

    async def _link(self, from_client, to_client):
        with suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self.target)
            await asyncio.gather(
                self._pump(from_client, to_server), self._pump(from_server, to_client)
            )
        to_client.close()

    async def _pump(self, reader, writer):
        era = self._era
        with suppress(OSError, RuntimeError):  # uvloop's error for a write after the close.
            while data := await reader.read(1 << 16):
                self.bytes_left -= len(data)
                if era != self._era or self.bytes_left < 0:
                    await self._stop.wait()
                    break
                if self.delay and re.search(self.delayed, data):
                    await asyncio.sleep(self.delay)
                writer.write(data)
                await writer.drain()
        writer.close()
