"""The instructions that the kernels execute on an emulated board, and what llvm-mca makes of them."""

import bisect
import json
import re
import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from bench.arm._sysroot import Board, run

_KERNEL_BYTES = 1 << 16
_SAMPLES, _SAMPLE_INSTRUCTIONS = 100, 2_000
# Older releases give the Neoverse N1 the scheduling model of the Cortex-A57.
_LLVM_VERSIONS = range(30, 16, -1)
_NEON = re.compile(r"\b(v\d+\.|q\d+\b)")

Block = list[str]
"""Instructions up to and including a branch."""


@dataclass(frozen=True)
class Cost:
    instructions: int
    neon_share: float
    sdots: int
    seconds: float


def llvm_suffix() -> str | None:
    return next((f"-{version}" for version in _LLVM_VERSIONS if shutil.which(f"llvm-mca-{version}")), None)


def costs(board: Board, models: Path, log: Path) -> dict[str, dict[str, Cost]]:
    """By job and by kernel."""

    def guest(*qemu_options: str) -> dict:
        return json.loads(board.python("-m", "bench.arm._guest", models, log, qemu_options=qemu_options))

    # Logging all of Python would take hours. The first run fills the cache, the second finds where
    # cached kernels are loaded, and the third logs only those addresses.
    log.touch()
    guest()
    kernels = guest()["kernels"]
    lowest, highest = kernels[0][0], kernels[-1][0] + _KERNEL_BYTES
    found = guest("-d", "in_asm,exec,nochain", "-D", str(log), "-dfilter", f"{lowest:#x}..{highest:#x}")
    starts, names = zip(*found["kernels"], strict=True)
    if (starts[0], starts[-1] + _KERNEL_BYTES) != (lowest, highest):
        raise RuntimeError("the kernels moved between two emulated runs, so the trace would be incomplete")

    text = log.read_text()
    blocks = _blocks(text)
    result = {}
    for job, (begin, end) in found["spans"].items():
        traces = defaultdict(list)
        for match in re.finditer(r"^Trace [^/]*/(\w+)/", text[begin:end], re.MULTILINE):
            at = int(match[1], 16)
            kernel = bisect.bisect_right(starts, at) - 1
            if at < starts[kernel] + _KERNEL_BYTES:
                traces[names[kernel]].append(at)
        result[job] = {name: _cost(board, trace, blocks) for name, trace in traces.items()}
    return result


def _blocks(log: str) -> dict[int, Block]:
    """By address. qemu's disassembler is not LLVM's, so only the machine words are taken from its log."""
    listings = [re.findall(r"^0x(\w+):  (\w{8})", part, re.MULTILINE) for part in log.split("\nIN: ")[1:]]
    words = sorted({word for listing in listings for _, word in listing})
    source = "\n".join(" ".join(hex(byte) for byte in bytes.fromhex(word)[::-1]) for word in words)
    output = run(
        f"llvm-mc{llvm_suffix()}", "--disassemble", "-triple=aarch64", "-mcpu=cortex-a76", input=source
    )
    lines = [line for line in map(str.strip, output.splitlines()) if line[:1].isalpha()]
    text = dict(zip(words, lines, strict=True))
    return {int(listing[0][0], 16): [text[word] for _, word in listing] for listing in listings}


def _cost(board: Board, trace: list[int], blocks: dict[int, Block]) -> Cost:
    executed = [instruction for at in trace for instruction in blocks[at]]
    counts = Counter(executed)
    # Evenly spaced stretches of the real order of execution, so that each loop counts as often as it ran.
    step = max(len(executed) // _SAMPLES, _SAMPLE_INSTRUCTIONS)
    sample = [line for i in range(0, len(executed), step) for line in executed[i : i + _SAMPLE_INSTRUCTIONS]]
    report = run(
        f"llvm-mca{llvm_suffix()}", "-mtriple=aarch64", f"-mcpu={board.mca_cpu}", "-iterations=1",
        "-all-views=false", "-summary-view", input="\n".join(sample),
    )  # fmt: skip
    cycles = int(re.search(r"Total Cycles: +(\d+)", report)[1]) * len(executed) / len(sample)
    return Cost(
        instructions=len(executed),
        neon_share=sum(n for line, n in counts.items() if _NEON.search(line)) / len(executed),
        sdots=sum(n for line, n in counts.items() if line.startswith("sdot")),
        seconds=cycles / board.clock_ghz / 1e9,
    )
