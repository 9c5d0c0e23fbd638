"""Makes the processes of one torchrun launch look like one to the worker.

Rank 0 talks to the worker and relays to the others over a socket of its own. That needs no
process group, and still works when a rank has failed in the middle of a collective.
"""

from __future__ import annotations

import os
import queue
import socket
import struct
import threading
import time
from typing import TYPE_CHECKING

from lineal._protocol import Channel, socket_address

if TYPE_CHECKING:
    from lineal._protocol import Message


def join(address: str, rank: int, size: int) -> Leader | Follower:
    return Follower(address) if rank else Leader(address, size - 1)


def _relay_address(address: str) -> str:
    return f"@{address.lstrip('@')[-90:]}.ranks"


class Leader:
    """Passes on `ready` and `finish` once every rank has sent its own."""

    def __init__(self, address: str, followers: int) -> None:
        self._worker = Channel.connect(address)
        self._followers: list[tuple[Channel, queue.SimpleQueue[Message | None]]] = []
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(socket_address(_relay_address(address)))
            listener.listen(followers)
            while len(self._followers) < followers:
                connection, _ = listener.accept()
                peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                if struct.unpack("3i", peer)[1] != os.getuid():
                    connection.close()
                    continue
                self._followers.append((Channel(connection), queue.SimpleQueue()))
                threading.Thread(target=self._listen, args=self._followers[-1], daemon=True).start()

    def _listen(self, follower: Channel, inbox: queue.SimpleQueue[Message | None]) -> None:
        while (message := follower.receive()) and "failure" not in message:
            inbox.put(message)
        if message:
            self._worker.send(message)
            follower.send({})
        inbox.put(None)

    def send(self, message: Message) -> None:
        for kind in message.keys() & {"ready", "finish"}:
            for _, inbox in self._followers:
                if kind not in (inbox.get() or {}):
                    raise RuntimeError("another rank ended, or left the loop over the segments")
        self._worker.send(message)

    def receive(self) -> Message | None:
        message = self._worker.receive()
        for follower, _ in self._followers:
            follower.send(message or {})
        return message


class Follower:
    """Takes part in every segment, but its metrics are dropped."""

    def __init__(self, address: str) -> None:
        while True:  # If rank 0 dies before it listens, torchrun ends this process.
            try:
                self._leader = Channel.connect(_relay_address(address))
                return
            except ConnectionRefusedError:
                time.sleep(0.02)

    def send(self, message: Message) -> None:
        if "metrics" not in message:
            self._leader.send(message)
        if "failure" in message:
            # Exiting sooner would make rank 0 fail first, with a broken connection as its cause.
            while self.receive():
                pass

    def receive(self) -> Message | None:
        return self._leader.receive() or None
