"""The bounded buffer between the capture thread and the scoring loop."""

import threading
from collections import deque

from edgeasd.audio.window import Block

MAX_BYTES = 24 << 20


class Ring:
    """When it is full the oldest block goes, which the reader sees as a jump in position."""

    def __init__(self, capacity_s: float) -> None:
        self.overruns = 0
        self._capacity_s = capacity_s
        self._blocks: deque[Block] = deque()
        self._bytes = 0
        self._changed = threading.Condition()
        self._woken = self._closed = self._dropping = False

    def __len__(self) -> int:
        return len(self._blocks)

    def _fits(self, block: Block) -> bool:
        bytes_per_s = block.rate_hz * block.samples.shape[1] * block.samples.itemsize
        limit = min(MAX_BYTES, self._capacity_s * bytes_per_s)
        return not self._blocks or self._bytes + block.samples.nbytes <= limit

    def put(self, block: Block, wait: bool = False) -> bool:
        """`wait` is for a source that can be held back, and so need lose nothing. Returns whether it was."""
        with self._changed:
            if held_back := wait and not self._fits(block):
                self._changed.wait_for(lambda: self._fits(block) or self._closed)
            while not self._fits(block):
                self._bytes -= self._blocks.popleft().samples.nbytes
                self.overruns += not self._dropping
                self._dropping = True
            self._blocks.append(block)
            self._bytes += block.samples.nbytes
            self._changed.notify_all()
        return held_back

    def get(self, timeout_s: float) -> Block | None:
        """The oldest block; None if the time runs out or `wake` is called first."""
        with self._changed:
            self._changed.wait_for(lambda: self._blocks or self._woken, timeout_s)
            self._woken = self._dropping = False
            if not self._blocks:
                return None
            self._bytes -= self._blocks[0].samples.nbytes
            self._changed.notify_all()
            return self._blocks.popleft()

    def wake(self) -> None:
        with self._changed:
            self._woken = True
            self._changed.notify_all()

    def close(self) -> None:
        """Release whoever waits."""
        self._closed = True
        self.wake()
