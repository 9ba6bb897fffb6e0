"""Puts a daemon far away: a relay on loopback that delays its answers to a negotiator, and counts the waits."""

import asyncio
import threading
from contextlib import suppress

ADDRESS = "127.0.0.2"
"""Where the relay listens. The daemon listens on 127.0.0.1 at the same port, with this as TCP_FORWARDING_HOST."""

_NEGOTIATE = b"Command = 416\0"


class Relay:
    def __init__(self, port: int, delay: float) -> None:
        self.waits = 0
        """The longest chain of answers in which each was asked for after the one before had come."""
        self._port = port
        self._delay = delay
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, ADDRESS, port))
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _stop(self) -> None:
        self._server.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        is_negotiation = False
        waits_before_question = 0

        async def pass_questions() -> None:
            nonlocal is_negotiation, waits_before_question
            try:
                while data := await from_client.read(1 << 16):
                    is_negotiation |= _NEGOTIATE in data
                    waits_before_question = self.waits
                    to_daemon.write(data)
            finally:
                to_daemon.close()

        async def pass_answers() -> None:
            while data := await from_daemon.read(1 << 16):
                if is_negotiation:
                    waits = waits_before_question + 1
                    await asyncio.sleep(self._delay)
                    self.waits = max(self.waits, waits)
                to_client.write(data)

        with suppress(OSError, asyncio.CancelledError):
            from_daemon, to_daemon = await asyncio.open_connection("127.0.0.1", self._port)
            await asyncio.gather(pass_questions(), pass_answers())
        to_client.close()
