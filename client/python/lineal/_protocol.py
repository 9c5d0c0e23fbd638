"""The wire format of proto/lineal/trial/v1/trial.proto: protobuf JSON, a message to a line."""

from __future__ import annotations

import json
import math
import os
import socket
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    Message = dict[str, Any]


class Channel:
    """One end of a connection. Any thread may send; one at a time may receive."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._lines = connection.makefile("rb")
        self._sending = threading.Lock()
        os.register_at_fork(after_in_child=self._abandon)

    def _abandon(self) -> None:
        """Keeps a forked child, such as a data loader, from holding the connection open."""
        if (descriptor := self._socket.detach()) >= 0:
            os.close(descriptor)

    @classmethod
    def connect(cls, address: str) -> Channel:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(socket_address(address))
        except OSError:
            connection.close()
            raise
        return cls(connection)

    def send(self, message: Message) -> None:
        line = json.dumps(message, separators=(",", ":"), allow_nan=False).encode() + b"\n"
        with self._sending:
            self._socket.sendall(line)

    def receive(self) -> Message | None:
        """Returns None once the other end has closed."""
        try:
            line = self._lines.readline()
        except ConnectionResetError:
            return None
        return json.loads(line) if line.endswith(b"\n") else None


def socket_address(name: str) -> str:
    return "\0" + name[1:] if name.startswith("@") else name


def encode_number(value: float) -> float | str:
    return value if math.isfinite(value) else json.dumps(value)


def encode_numbers(values: list[float]) -> list[float] | list[float | str]:
    return values if math.isfinite(sum(values)) else [encode_number(value) for value in values]


def decode_params(params: Mapping[str, Message]) -> dict[str, Any]:
    decoders: Message = {"number": float, "integer": int, "text": str, "flag": bool}
    decoders["json"] = json.loads
    return {
        name: decoders[kind](value)
        for name in sorted(params)
        for kind, value in params[name].items()
    }


def read_welcome() -> Message:
    """The `Welcome` that the worker left in the environment; empty outside a study."""
    welcome: Message = json.loads(os.environ.get("LINEAL_WELCOME", "{}"))
    return welcome
