"""What every cuBLAS case shares: the prefix of its functions, and the handle."""

from __future__ import annotations

from typing import Self

from case import Case, is_complex


class CublasCase(Case):
    prefix = "cublas"

    def create_handle(self, scalars_on: str = "host") -> str:
        self.call("Create_v2", self.scratch("h"))
        if scalars_on == "device":
            self.call("SetPointerMode_v2", "*h", 1)
        return "*h"

    def destroy_handle(self) -> Self:
        self.call("Destroy_v2", "*h")
        return self


def by_value(kind: str, value: complex) -> complex:
    """A scalar argument of the legacy API. A real type takes the real part."""
    return value if is_complex(kind) else float(value.real)
