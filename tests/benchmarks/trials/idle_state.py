"""The state of a trial that computes nothing, for both Lineal and Ray."""

import os

BLOCK_BYTES = 1 << 20


class IdleState:
    def __init__(self, size_bytes):
        block = os.urandom(min(size_bytes, BLOCK_BYTES))
        self.bytes = bytearray(block) * (size_bytes // len(block))

    def save(self, folder):
        """Every block of every save differs, so that no store can share them."""
        for start in range(0, len(self.bytes), BLOCK_BYTES):
            self.bytes[start : start + 8] = os.urandom(8)
        with open(os.path.join(folder, "state.bin"), "wb") as file:
            file.write(self.bytes)

    def load(self, folder):
        with open(os.path.join(folder, "state.bin"), "rb") as file:
            assert file.readinto(self.bytes) == len(self.bytes)


def loss(step, learning_rate):
    return abs(learning_rate - 0.01) + 1 / step
