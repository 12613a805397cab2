"""Where two stacks' time on the GPU differs, kernel by kernel."""

from __future__ import annotations

from dataclasses import dataclass

# For each kernel's name, its launches and its milliseconds in one iteration.
Profile = dict[str, tuple[float, float]]
SHOWN = 10


@dataclass(frozen=True)
class Difference:
    kernel: str
    launches: float
    milliseconds: float

    def __str__(self) -> str:
        return f"{self.milliseconds:+7.2f} ms {self.launches:+6.0f} launches  {self.kernel[:100]}"


def differences(ours: Profile, baseline: Profile) -> list[Difference]:
    """Sorted by greatest difference. A kernel that only one stack launches counts in full."""
    found = []
    for kernel in sorted(ours.keys() | baseline.keys()):
        here, there = (profile.get(kernel, (0, 0)) for profile in (ours, baseline))
        found.append(Difference(kernel, here[0] - there[0], here[1] - there[1]))
    return sorted(found, key=lambda difference: -abs(difference.milliseconds))


def describe(ours: Profile, baseline: Profile) -> list[str]:
    if not ours or not baseline:
        return ["the profiler saw no kernels; it needs NVIDIA's CUPTI"]
    found = differences(ours, baseline)
    busy = sum(milliseconds for _, milliseconds in ours.values())
    total = Difference(
        f"in all, of {busy:.2f} ms on the GPU",
        sum(difference.launches for difference in found),
        sum(difference.milliseconds for difference in found),
    )
    return [str(difference) for difference in (total, *found[:SHOWN])]
