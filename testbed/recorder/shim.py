"""One major version of a shim, as shims/NAME/shim.toml declares it."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import prototypes
from prototypes import Prototype

SHIMS = Path(__file__).resolve().parents[2] / "shims"


class ShimError(ValueError):
    """The command line or shim.toml lacks something that the recorder needs."""


@dataclass(frozen=True)
class Shim:
    folder: Path
    version: int
    declared: dict[str, Any]

    @classmethod
    def read(cls, name: str, version: int | None = None, shims: Path = SHIMS) -> Shim:
        """The newest version is the default."""
        known = sorted(path.parent.name for path in shims.glob("*/shim.toml"))
        if name not in known:
            raise ShimError(f"there is no shims/{name}/shim.toml; choose from {', '.join(known)}")
        declared = tomllib.loads((shims / name / "shim.toml").read_text(encoding="utf-8-sig"))
        versions = declared["versions"]
        if version is not None and version not in versions:
            raise ShimError(f"{name} has no version {version}; choose from {versions}")
        return cls(shims / name, versions[-1] if version is None else version, declared)

    @property
    def title(self) -> str:
        return str(self.declared["title"])

    @property
    def not_supported(self) -> int:
        status = self.declared["not_supported"]
        return int(status[str(self.version)] if isinstance(status, dict) else status)

    @property
    def version_query(self) -> str | None:
        queries = (library.get("version_query") for library in self.declared["library"])
        return next(filter(None, queries), None)

    def shared_objects(self) -> list[str]:
        """A library may import those after it."""
        return [f"lib{library['stem']}.so.{self.version}" for library in self.declared["library"]]

    def cases(self) -> Path:
        if "cases" not in self.declared:
            raise ShimError(f"set `cases` in shims/{self.folder.name}/shim.toml")
        return self._path(self.declared["cases"])

    def exported(self) -> set[str]:
        return self._names([library["exports"] for library in self.declared["library"]])

    def unimplemented(self) -> set[str]:
        return self._names(self._optional("unimplemented"))

    def prototypes(self) -> dict[str, Prototype]:
        paths = map(self._path, [self.declared["bindings"], *self._optional("undeclared")])
        return prototypes.parse("\n".join(path.read_text() for path in paths))

    def _optional(self, key: str) -> list[str]:
        return [self.declared[key]] if key in self.declared else []

    def _path(self, declared: str) -> Path:
        return (self.folder / declared.replace("{version}", str(self.version))).resolve()

    def _names(self, lists: list[str]) -> set[str]:
        lines = (line for path in lists for line in self._path(path).read_text().splitlines())
        return {name for line in lines for name in line.partition("#")[0].split()}
