"""An emulated Raspberry Pi: Debian's arm64 Python and the aarch64 wheels in a folder, run by qemu."""

import os
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass

from bench.suite import BUILD, PROJECT

FOLDER = BUILD / "arm"
_ROOT, _WHEELS = FOLDER / "root", FOLDER / "wheels"


@dataclass(frozen=True)
class Board:
    name: str
    cpu: str
    clock_ghz: float
    mca_cpu: str
    """The core in LLVM that is most like it and has a scheduling model of its own."""
    part: int
    features: str

    def python(self, *arguments: object, qemu_options: tuple[str, ...] = ()) -> str:
        """The standard output of Python on this board."""
        home = FOLDER / self.cpu
        environment = os.environ | {
            "PYTHONHOME": str(_ROOT / "usr"),
            "PYTHONPATH": f"{PROJECT}:{_WHEELS}",
            "PYTHONHASHSEED": "0",
            "NUMBA_CACHE_DIR": str(home / "cache"),
            # An emulated process cannot start another.
            "LOKY_MAX_CPU_COUNT": "1",
        }
        qemu = ["qemu-aarch64-static", "-cpu", self.cpu, "-L", home, *qemu_options]
        return run(*qemu, _ROOT / "usr/bin/python3", *arguments, env=environment)

    def prepare(self) -> None:
        """qemu looks for each file under this folder first. LLVM and onnxruntime read its `cpuinfo`."""
        home = FOLDER / self.cpu
        shutil.rmtree(home, ignore_errors=True)
        (home / "proc").mkdir(parents=True)
        (home / "usr").symlink_to(_ROOT / "usr")
        (home / "lib").symlink_to(_ROOT / "lib" if (_ROOT / "lib").exists() else _ROOT / "usr/lib")
        core = (
            f"Features\t: {self.features}\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
            f"CPU variant\t: 0x0\nCPU part\t: {self.part:#x}\nCPU revision\t: 1\n"
        )
        cores = (f"processor\t: {n}\n{core}\n" for n in range(os.cpu_count() or 1))
        (home / "proc/cpuinfo").write_text("".join(cores))


BOARDS = (
    Board("Pi 4", "cortex-a72", 1.8, "cortex-a57", 0xD08, "fp asimd evtstrm crc32 cpuid"),
    Board(
        "Pi 5", "cortex-a76", 2.4, "neoverse-n1", 0xD0B,
        "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp",
    ),
)  # fmt: skip


def run(*command: object, **options) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(
            f"{' '.join(map(str, command))} failed with status {done.returncode}:\n{done.stderr}"
        )
    return done.stdout


def install() -> None:
    """Fill the folder, unless it already holds the project's dependencies. It needs no root."""
    requirements = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    stamp = FOLDER / "installed"
    if stamp.exists() and stamp.read_text().splitlines() == requirements:
        return
    print(f"Fetching arm64 packages and wheels into {FOLDER.relative_to(PROJECT)}", file=sys.stderr)
    shutil.rmtree(FOLDER, ignore_errors=True)
    _install_python()
    version = (_ROOT / "usr/bin/python3").resolve().name.removeprefix("python")
    platforms = [f"--platform=manylinux_2_{glibc}_aarch64" for glibc in range(17, 37)]
    run(
        sys.executable, "-m", "pip", "install", "--target", _WHEELS, "--python-version", version,
        "--only-binary=:all:", "--platform=manylinux2014_aarch64", *platforms, *requirements,
    )  # fmt: skip
    stamp.write_text("\n".join(requirements))


def _install_python() -> None:
    """apt keeps its state in a folder of its own here, so the host's packages are left alone."""
    state = FOLDER / "apt"
    for partial in ("lists/partial", "archives/partial"):
        (state / partial).mkdir(parents=True)
    (state / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State::Lists": state / "lists",
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "Debug::NoLocking": 1,
    }
    apt = ["apt-get", *(f"-o{key}={value}" for key, value in settings.items())]
    # A third party's source may have nothing for arm64. If Debian's fails, so does the next command.
    subprocess.run([*apt, "update"], capture_output=True, check=False)
    run(*apt, "install", "--yes", "--download-only", "--no-install-recommends", "python3", "libstdc++6")
    for package in (state / "archives").glob("*.deb"):
        run("dpkg-deb", "--extract", package, _ROOT)
    shutil.rmtree(state)
