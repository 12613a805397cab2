"""One signed release, made of every kind of input, for the tests to share."""

import atexit
import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PASSWORD = "correct horse"


def run(*line: str | Path, cwd: Path, typed: str = "") -> subprocess.CompletedProcess[str]:
    secrets = {"SHIMFORGE_KEY_PASSWORD": PASSWORD, "SHIMFORGE_CERTIFICATE_PASSWORD": PASSWORD}
    return subprocess.run(
        line, cwd=cwd, input=typed, env=os.environ | secrets, capture_output=True, text=True
    )


def must(*line: str | Path, cwd: Path, typed: str = "") -> None:
    done = run(*line, cwd=cwd, typed=typed)
    if done.returncode != 0:
        raise AssertionError(f"{line} exited with {done.returncode}\n{done.stdout}{done.stderr}")


def tool(*arguments: str | Path) -> list[str | Path]:
    return [os.environ["SHIMFORGE"], "--cache", "cache", "--gfx", "gfx1200", *arguments]


@dataclass(frozen=True)
class Release:
    """`home` has the keys, `home/out` the stack and the zip, and `home/unpacked` its files."""

    home: Path
    archive: Path

    def copy(self, folder: str) -> Path:
        """A copy of `out` or `unpacked` to tamper with."""
        copy = Path(tempfile.mkdtemp(dir=self.home)) / folder
        shutil.copytree(self.home / folder, copy, ignore=shutil.ignore_patterns("reference"))
        return copy


def pinned_zip(path: Path, members: dict[str, Path]) -> str:
    with zipfile.ZipFile(path, "w") as archive:
        for name, file in members.items():
            archive.write(file, name)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return f"{{ url = '{path.as_uri()}', sha256 = '{digest}' }}"


def write_config(home: Path) -> None:
    """The reference device's DLLs stand in for AMD's wheel and for ZLUDA's release."""
    must(*tool("build", "--out", "plain"), cwd=home)
    runtime = home / "plain/reference/bin/amdhip64_7.dll"
    wheel = pinned_zip(
        home / "rocm_sdk_core-7.2.1-py3-none-win_amd64.whl",
        {"_rocm_sdk_core/bin/amdhip64_7.dll": runtime},
    )
    zluda = pinned_zip(
        home / "zluda.zip", {"zluda/nvcuda.dll": runtime, "zluda/nvcudart_hybrid64.dll": runtime}
    )
    config = f"[sdk.test]\nfiles = [{wheel}]\n[zluda]\nrelease = {zluda}\n"
    (home / "pins.toml").write_text(config)


def write_keys(home: Path) -> None:
    must("minisign", "-G", "-W", "-s", "release.key", "-p", "release.pub", cwd=home)
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout code.pem -out code.crt"
    must("openssl", *request.split(), "-addext", "extendedKeyUsage=codeSigning", cwd=home)
    export = "pkcs12 -export -inkey code.pem -in code.crt -out code.pfx -passout stdin"
    must("openssl", *export.split(), cwd=home, typed=f"{PASSWORD}\n")


@functools.cache
def release() -> Release:
    home = Path(tempfile.mkdtemp(prefix="shimforge-interop-"))
    atexit.register(shutil.rmtree, home)
    write_config(home)
    write_keys(home)
    inputs = ["--config", "pins.toml", "--sdk", "test", "--zluda", "release", "--out", "out"]
    must(*tool("dist", *inputs, "--key", "release.key", "--authenticode", "code.pfx"), cwd=home)
    (archive,) = (home / "out").glob("*.zip")
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(home / "unpacked")
    return Release(home, archive)


def flip_a_bit(path: Path) -> None:
    changed = bytearray(path.read_bytes())
    changed[len(changed) // 2] ^= 1
    path.write_bytes(changed)
