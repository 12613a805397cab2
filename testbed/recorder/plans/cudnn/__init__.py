"""cuDNN's cases."""

from __future__ import annotations

from case import Plan

DRIVER_FAILURES = {8: (4, 7, 8), 9: range(4000, 6000)}

PLANS: dict[str, Plan] = {}
