"""Reaches a scheduler, over gRPC and through the `lineal` program."""

import base64
import fcntl
import ipaddress
import os
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import Message

from lineal._client.errors import LinealError, NoSchedulerError, NotFoundError
from lineal.v1.study_service_pb2_grpc import StudyServiceStub

_CHANNEL_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", 64 << 20),
    # A new channel must not inherit the back-off of one to a scheduler that has since restarted.
    ("grpc.use_local_subchannel_pool", 1),
    # Otherwise each message of a stream is handed over from another thread.
    ("SingleThreadedUnaryStream", 1),
)
_ERRORS = {
    grpc.StatusCode.NOT_FOUND: NotFoundError,
    grpc.StatusCode.UNAVAILABLE: NoSchedulerError,
    grpc.StatusCode.CANCELLED: NoSchedulerError,
    grpc.StatusCode.DEADLINE_EXCEEDED: TimeoutError,
}
_FLOCK = struct.Struct("hhqqi4x")


class Scheduler:
    """Each call connects anew, so that schedulers may come and go between calls."""

    def __init__(self, home: Path | None, address: str | None, token: str | None) -> None:
        data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
        self.home = Path(home or os.environ.get("LINEAL_HOME") or Path(data, "lineal")).absolute()
        file = os.environ.get("LINEAL_TOKEN_FILE")
        given = token or (Path(file).read_text() if file else os.environ.get("LINEAL_TOKEN", ""))
        self._given = given.strip()
        # A join token is SECRET@HOST:PORT, and then #pin= or #ca= with certificates in base64url.
        front, _, self._trust = self._given.partition("#")
        self._token, _, self._joined = front.partition("@")
        self.address = address or self._joined
        if address and not self._joined:
            self.address = _on_loopback(address)

    def is_running(self) -> bool:
        return self._live_address() is not None

    def call(self, method: str, request: Message) -> Any:
        with self._connect() as (stub, metadata):
            return getattr(stub, method)(request, metadata=metadata)

    def stream(self, method: str, request: Message, timeout: float | None = None) -> Iterator[Any]:
        with self._connect() as (stub, metadata):
            yield from getattr(stub, method)(request, metadata=metadata, timeout=timeout)

    def execute(self, command: str, *arguments: str, text: str = "") -> str:
        """Runs a command with `text` as its input, and returns its output."""
        with self._start(command, *arguments) as process:
            return _finish(process, text)

    @contextmanager
    def training(
        self, command: str, *arguments: str, text: str
    ) -> Iterator[tuple[str, "subprocess.Popen[str]"]]:
        """Starts `run` or `replay`, and yields its study's name once that is stored.

        It then waits for the command. An exception stops the command, which pauses the study.
        """
        with ExitStack() as held:
            reader, writer = os.pipe()
            notice = held.enter_context(open(reader))
            with open(writer, "w"):
                process = held.enter_context(
                    self._start(command, f"--notify-fd={writer}", *arguments, only_output=writer)
                )
            held.callback(process.wait)
            held.callback(process.terminate)
            assert process.stdin
            with suppress(BrokenPipeError), process.stdin:  # It may refuse before it reads.
                process.stdin.write(text)
            process.stdin = None
            if not (name := notice.read()):
                _finish(process)
                raise LinealError(f"`lineal {command}` ended without a study")
            yield name, process
            _finish(process)

    def _start(
        self, command: str, *arguments: str, only_output: int | None = None
    ) -> "subprocess.Popen[str]":
        """Starts a command of the `lineal` program, with pipes for its streams.

        It inherits the descriptor `only_output`, and its standard output is then dropped.
        """
        target = [f"--scheduler={self.address}"] if self.address else []
        ours = {"LINEAL_HOME": str(self.home), "LINEAL_TOKEN": self._given, "LINEAL_TOKEN_FILE": ""}
        # A notebook's environment is seldom activated, but has the program and the trials' Python.
        ours["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        try:
            return subprocess.Popen(
                ["lineal", command, *target, *arguments],
                env=os.environ | ours,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if only_output is None else subprocess.DEVNULL,
                pass_fds=() if only_output is None else (only_output,),
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
            )
        except FileNotFoundError:
            raise LinealError(
                "The program `lineal` is not on the PATH. Install Lineal's wheel, or in a clone, "
                "start Python through `./dev exec`."
            ) from None

    def _live_address(self) -> str | None:
        if self.address:
            return self.address
        # A killed scheduler leaves its address behind, and the token must not go to whoever has
        # that port now. A live one holds the lock.
        try:
            address = (self.home / "address").read_text().strip()
            with open(self.home / "lock", "rb") as lock:
                held = fcntl.fcntl(lock, fcntl.F_OFD_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
        except FileNotFoundError:
            return None
        return None if _FLOCK.unpack(held)[0] == fcntl.F_UNLCK else address

    def _read_token(self) -> str:
        try:
            return self._token or (self.home / "token").read_text().strip()
        except FileNotFoundError:
            raise LinealError(
                f"{self.home} holds no token. Pass the scheduler's as `token`, or set LINEAL_TOKEN."
            ) from None

    def _open(self, address: str) -> grpc.Channel:
        if not self._joined:
            return grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        kind, _, encoded = self._trust.partition("=")
        trusted = base64.urlsafe_b64decode(encoded + "==") or None
        pinned = (("grpc.ssl_target_name_override", "lineal"),) if kind == "pin" else ()
        credentials = grpc.ssl_channel_credentials(trusted)
        return grpc.secure_channel(address, credentials, (*_CHANNEL_OPTIONS, *pinned))

    @contextmanager
    def _connect(self) -> Iterator[tuple[StudyServiceStub, list[tuple[str, str]]]]:
        with ExitStack() as held:
            if address := self._live_address():
                token = self._read_token()
            else:
                server = held.enter_context(self._start("serve-queries"))
                # It would end with its input, but a fork of this process may hold that open.
                held.callback(server.kill)
                assert server.stdout
                address, token = (server.stdout.readline() or _finish(server)).split()
            channel = held.enter_context(self._open(address))
            try:
                yield StudyServiceStub(channel), [("authorization", f"Bearer {token}")]
            except grpc.RpcError as error:
                raise _ERRORS.get(error.code(), LinealError)(error.details()) from None


def _finish(process: "subprocess.Popen[str]", text: str | None = None) -> str:
    """Returns the rest of a command's output, or raises its error."""
    output, error = process.communicate(text)
    if process.returncode:
        cause = error.strip().removeprefix("lineal: ")
        raise LinealError(cause or f"`lineal` ended with status {process.returncode}")
    return output


def _on_loopback(address: str) -> str:
    host, _, port = address.rpartition(":")
    host = "127.0.0.1" if host == "localhost" else host
    try:
        if port.isdigit() and ipaddress.ip_address(host.strip("[]")).is_loopback:
            return f"{host}:{port}"
    except ValueError:
        pass
    raise LinealError(
        "The address is not HOST:PORT on loopback, so `token` must be a join token: the text of "
        "submit.join or read.join in the scheduler's data folder."
    )
