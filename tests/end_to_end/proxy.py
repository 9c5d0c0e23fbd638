"""Stands between workers and their scheduler, to hold checkpoints up on their way."""

import contextlib
import socket
import threading


class Proxy:
    """A connection stalls once its client has sent `limit` bytes, until `release` or `cut`.

    A worker's reports have a connection of their own, and stay below any such limit.
    """

    def __init__(self, lineal, limit):
        self.target = (lineal.home / "address").read_text().split(":")
        self.limit = limit
        self.sent = 0
        self.stalled = []
        self.released = threading.Event()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def release(self):
        self.released.set()

    def cut(self):
        """Breaks the connections that are stalled."""
        while self.stalled:
            for end in self.stalled.pop():
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            client, _ = self.listener.accept()
            server = socket.create_connection(self.target)
            for ends in (client, server, True), (server, client, False):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, source, sink, counted):
        passed = 0
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
                passed += len(data) * counted
                self.sent += len(data) * counted
                if passed >= self.limit and not self.released.is_set():
                    self.stalled.append((source, sink))
                    self.released.wait()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
