"""What `SHIMFORGE_STATS` says of the calls that our cuDNN served."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import overlay_statistics


@dataclass(frozen=True)
class Statistics:
    """Counts of calls: all by function, those that ran on our kernels, and those that failed."""

    functions: dict[str, int]
    served: dict[str, int]
    refusals: dict[str, int]

    def report(self, needed: Iterable[str], may_refuse: bool = False) -> bool:
        """Prints a summary. Returns whether our library served the `needed` functions."""
        print(
            f"cuDNN: {sum(self.functions.values()):,} calls to {len(self.functions)} functions,"
            f" {sum(self.served.values()):,} on our kernels, {sum(self.refusals.values())} refused"
        )
        print("".join(f"  {calls} x {it}\n" for it, calls in self.refusals.items()), end="")
        # A search for an algorithm launches nothing, so it is answered on the host.
        answered = {*self.served, *(it for it in self.functions if it.startswith("cudnnFind"))}
        if missing := [function for function in needed if function not in answered]:
            print(f"  our library served no call to {', '.join(missing)}")
        return bool(self.served) and not missing and (may_refuse or not self.refusals)


def read(path: Path) -> Statistics:
    functions, served, refusals = Counter[str](), Counter[str](), Counter[str]()
    for entry in overlay_statistics.entries(path):
        function, calls = entry["function"], entry["calls"]
        functions[function] += calls
        if entry["status"] != "CUDNN_STATUS_SUCCESS":
            refusals[f"{function}: {entry['status']}"] += calls
        elif entry["route"] == "own":
            served[function] += calls
    return Statistics(*(dict(counts.most_common()) for counts in (functions, served, refusals)))
