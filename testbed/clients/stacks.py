"""The stacks that a program can run under, and how to start it under each."""

from __future__ import annotations

import importlib.util
import os
import struct
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROCM_NAMES = ("libamdhip64.so.7", "librocblas.so.5", "librocsolver.so.0", "libhipblaslt.so.1")
# Each new name has the old one's length, so it can be patched in place.
# testbed/nvidia/src/libraries.rs opens the copies.
PRIVATE_NAMES = {
    "libcudart.so.13": "libnvdart.so.13",
    "libcublas.so.13": "libnvreal.so.13",
    "libcublasLt.so.13": "libnvrealLt.so.13",
}


@dataclass(frozen=True)
class Route:
    """The Radeon that the NVIDIA device emulates, and the route that its GEMMs must take."""

    gfx: str
    shown: str
    forced: bool = False
    goal: float | None = None


ROUTES = {
    "hipblaslt": Route("gfx1200", "hipblaslt", forced=True, goal=0.99),
    "rocblas": Route("gfx1030", "rocblas", goal=0.95),
    "rocblas-only": Route("gfx1030", "rocblas", forced=True),
    "own": Route("gfx1030", "own", forced=True),
}


@dataclass(frozen=True)
class Stack:
    """`route` is one that the overlay must be seen to take, if it is known."""

    name: str
    environment: dict[str, str] = field(default_factory=dict)
    launcher: tuple[str, ...] = ()
    route: str | None = None
    goal: float | None = None
    is_ours: bool = False

    def statistics_file(self, work: Path) -> Path:
        return work / f"{self.name}-statistics.jsonl"

    def log_file(self, work: Path) -> Path:
        return work / f"{self.name}.log"

    def counting(self, work: Path) -> Stack:
        """The same stack, with the overlay writing its statistics."""
        variable = {"SHIMFORGE_STATS": str(self.statistics_file(work))}
        return replace(self, environment=self.environment | variable)

    def start(
        self, script: str, arguments: list[str], work: Path, pipes: int | None = None
    ) -> subprocess.Popen[str]:
        environment = os.environ | self.environment
        python = sys.executable
        if self.launcher:
            # ZLUDA's launcher does not quote arguments, so none may hold a path with spaces.
            environment["PATH"] = str(Path(python).parent) + os.pathsep + environment["PATH"]
            python = Path(python).name
        with self.log_file(work).open("a") as log:
            return subprocess.Popen(
                [*self.launcher, python, script, *arguments],
                cwd=HERE,
                env=environment,
                stdin=pipes or subprocess.DEVNULL,
                stdout=pipes or log,
                stderr=log,
                text=True,
                errors="replace",
            )


def require(path: Path, hint: str) -> Path:
    if not path.exists():
        sys.exit(f"error: {path} does not exist\nhint: {hint}")
    return path


def nvidia_library(name: str) -> Path:
    """The copy in NVIDIA's wheels, which is the one that PyTorch uses natively."""
    package = importlib.util.find_spec("nvidia")
    for folder in (package and package.submodule_search_locations) or ():
        for path in Path(folder).glob(f"*/lib/{name}"):
            return path
    sys.exit(f"error: no wheel provides {name}\nhint: install a PyTorch built for CUDA 13")


def copy_renamed(source: Path, target: Path) -> None:
    """Copies an ELF library, replacing NVIDIA's sonames in its dynamic string table."""
    image = bytearray(source.read_bytes())
    (headers,) = struct.unpack_from("<Q", image, 0x28)
    header_size, count = struct.unpack_from("<HH", image, 0x3A)
    sections = [
        struct.unpack_from("<4xI16xQQI", image, headers + i * header_size) for i in range(count)
    ]
    dynamic_section = 6
    strings = next(link for kind, _, _, link in sections if kind == dynamic_section)
    _, start, size, _ = sections[strings]
    table = bytes(image[start : start + size])
    for old, new in PRIVATE_NAMES.items():
        table = table.replace(old.encode(), new.encode())
    image[start : start + size] = table
    target.write_bytes(image)


def assemble_sdk(build: Path, sdk: Path) -> None:
    """Lays the device out as the overlay expects a ROCm SDK to be."""
    hint = "run `python3 testbed/clients/run.py build`"
    for library, targets in (("rocblas", ("gfx1030", "gfx1200")), ("hipblaslt", ("gfx1200",))):
        folder = sdk / "lib" / library / "library"
        folder.mkdir(parents=True)
        for gfx in targets:
            (folder / f"TensileLibrary_lazy_{gfx}.dat").touch()
            # NVIDIA's kernels stand in for every type, so each counts as tuned.
            for types in ("SS", "HH_HPA", "HS_HPA", "BB_HPA", "BS_HPA", "I8I_HPA"):
                (folder / f"TensileLibrary_Type_{types}_Contraction_{gfx}.co").touch()
    for name in ROCM_NAMES:
        (sdk / "lib" / name).symlink_to(require(build / "libshimforge_nvidia.so", hint))
    (sdk / "nvidia").mkdir()
    require(build / "kernels.cubin", hint)
    for cubin in build.glob("*.cubin"):
        (sdk / "nvidia" / cubin.name).symlink_to(cubin)
    for old, new in PRIVATE_NAMES.items():
        copy_renamed(nvidia_library(old), sdk / "nvidia" / new)


def on_nvidia(build: Path, routes: list[str], work: Path) -> list[Stack]:
    """Native cuBLAS, then the overlay on each route."""
    sdk = work / "sdk"
    assemble_sdk(build, sdk)
    # LD_PRELOAD cannot hold a path with a space or a colon.
    (work / "overlay").symlink_to(require(build / "stack" / "lib", "run the `build` command"))
    preload = ":".join(str(work / "overlay" / f"libcublas{lt}.so.13") for lt in ("Lt", ""))
    stacks = [Stack("native")]
    for name in routes:
        route = ROUTES[name]
        environment = {
            "LD_PRELOAD": preload,
            "HIP_PATH": str(sdk),
            "SHIMFORGE_NVIDIA_GFX": route.gfx,
            "SHIMFORGE_BLAS_ROUTE": route.shown if route.forced else "auto",
            "SHIMFORGE_TUNED": "off",
        }
        stacks.append(Stack(name, environment, route=route.shown, goal=route.goal, is_ours=True))
    return stacks


def with_cudnn(build: Path, work: Path) -> list[Stack]:
    """NVIDIA's libraries, then our cuDNN beside NVIDIA's cuBLAS, then our GEMM kernels."""
    native, gemm = on_nvidia(build, ["own"], work)
    library = require(build / "stack" / "lib" / "libcudnn.so.9", "run the `build` command")
    # PyTorch links only this file, by its soname. NVIDIA's sub-libraries are loaded by NVIDIA's.
    preload = {"LD_PRELOAD": str(work / "overlay" / library.name)}
    ours = Stack("own", gemm.environment | preload, route="own", is_ours=True)
    return [native, ours, replace(gemm, name="gemm")]


def on_radeon(stock: Path, ours: Path) -> list[Stack]:
    """Stock ZLUDA's folder, then a stack built with the same ZLUDA."""

    def stack(name: str, folder: Path, hint: str) -> Stack:
        if sys.platform == "win32":
            launcher = require(folder / "zluda.exe", hint)
            return Stack(name, launcher=(str(launcher), "--"))
        require(folder / "libcuda.so.1", hint)
        libraries = [folder / f"libcublas{lt}.so.{n}" for n in (11, 12, 13) for lt in ("Lt", "")]
        search = os.pathsep.join(filter(None, (str(folder), os.environ.get("LD_LIBRARY_PATH"))))
        preload = ":".join(library.name for library in libraries if library.exists())
        return Stack(name, {"LD_LIBRARY_PATH": search, "LD_PRELOAD": preload})

    inner = "bin" if sys.platform == "win32" else "lib"
    zluda = stack("zluda", stock, "give --zluda the `zluda` folder of an unpacked release")
    shimforge = stack("shimforge", ours / inner, "build the stack with `--zluda release`")
    return [zluda, replace(shimforge, goal=0.99, is_ours=True)]
