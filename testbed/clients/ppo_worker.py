"""PPO on a synthetic task, in f32. Trains one iteration for each line read, and prints its time.

Its only BLAS calls are GEMMs, so that it also runs on stock ZLUDA.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ab import BATCHES, PROFILE, REPLY, Batches
from kernel_times import Profile

OBSERVATIONS, HIDDEN, ACTIONS = 128, (768, 768, 512), 90
STEPS = 65536
PROFILED_ITERATIONS = 3
DISCOUNT, SMOOTHING, CLIP, ENTROPY = 0.99, 0.95, 0.2, 0.01


def network(outputs: int) -> Any:
    layers = []
    for inputs, width in itertools.pairwise((OBSERVATIONS, *HIDDEN)):
        layers += [torch.nn.Linear(inputs, width), torch.nn.ReLU()]
    return torch.nn.Sequential(*layers, torch.nn.Linear(HIDDEN[-1], outputs))


class Trainer:
    """Each action pushes the state in a fixed direction, and the reward is for staying near 0."""

    def __init__(self, device: str, batches: Batches) -> None:
        torch.manual_seed(0)
        self.batches, self.horizon = batches, STEPS // batches.environments
        self.actor, self.critic = network(ACTIONS).to(device), network(1).to(device)
        self.parameters = [*self.actor.parameters(), *self.critic.parameters()]
        self.optimizer = torch.optim.Adam(self.parameters, lr=3e-4)
        self.pushes = torch.randn(ACTIONS, OBSERVATIONS).to(device) / 3
        self.state = torch.randn(batches.environments, OBSERVATIONS).to(device)

    def collect(self) -> list[Any]:
        steps = []
        for _ in range(self.horizon):
            log_odds = self.actor(self.state).log_softmax(1)
            action = (log_odds - torch.empty_like(log_odds).exponential_().log()).argmax(1)
            following = 0.9 * self.state + self.pushes[action]
            chosen = log_odds.gather(1, action[:, None])[:, 0]
            steps.append((self.state, action, chosen, -following.square().mean(1) / 10))
            self.state = following
        states, actions, log_odds, rewards = map(torch.stack, zip(*steps, strict=True))
        estimates = self.critic(torch.cat((states, self.state[None])))[..., 0]
        values, later = estimates[:-1], estimates[1:]
        advantages = rewards + DISCOUNT * later - values
        for time_step in reversed(range(self.horizon - 1)):
            advantages[time_step].add_(advantages[time_step + 1], alpha=DISCOUNT * SMOOTHING)
        columns = (states, actions, log_odds, advantages, advantages + values)
        return [column.flatten(0, 1) for column in columns]

    def learn(self, states: Any, actions: Any, before: Any, advantages: Any, returns: Any) -> Any:
        log_odds = self.actor(states).log_softmax(1)
        ratio = (log_odds.gather(1, actions[:, None])[:, 0] - before).exp()
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        gain = torch.min(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages).mean()
        entropy = -(log_odds.exp() * log_odds).sum(1).mean()
        value_loss = (self.critic(states)[:, 0] - returns).square().mean()
        self.optimizer.zero_grad()
        (value_loss / 2 - gain - ENTROPY * entropy).backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, 0.5)
        self.optimizer.step()
        return value_loss.detach()

    def iterate(self) -> float:
        """Returns the mean value loss. Reading it waits for the GPU."""
        with torch.no_grad():
            batch = self.collect()
        losses = []
        for _ in range(self.batches.epochs):
            order = torch.randperm(STEPS, device=self.state.device)
            for rows in order.split(self.batches.minibatch):
                losses.append(self.learn(*(column[rows] for column in batch)))
        return float(torch.stack(losses).mean())


def profile(iterate: Callable[[], float], device: str) -> Profile:
    """On the CPU, this reports operators in place of kernels."""
    activity = getattr(torch.profiler.ProfilerActivity, device.upper())
    with torch.profiler.profile(activities=[activity]) as profiler:
        for _ in range(PROFILED_ITERATIONS):
            iterate()
    times = {}
    for event in profiler.key_averages():
        if event.device_type == getattr(torch.autograd.DeviceType, device.upper()):
            own = event.self_cpu_time_total if device == "cpu" else event.self_device_time_total
            times[event.key] = (event.count / PROFILED_ITERATIONS, own / 1000 / PROFILED_ITERATIONS)
    return times


def keep_to_one_processor() -> None:
    """Every worker uses the same core, because cores differ in speed more than the stacks do."""
    if sys.platform == "linux":
        chosen = {max(os.sched_getaffinity(0))}
        for thread in Path("/proc/self/task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), chosen)


def main() -> None:
    device, batches = sys.argv[1:]
    torch.set_num_threads(1)
    trainer = Trainer(device, BATCHES[batches])
    facts = {
        "steps": STEPS,
        "parameters": sum(parameter.numel() for parameter in trainer.parameters),
        "gpu": torch.cuda.get_device_name() if device == "cuda" else device,
        "torch": torch.__version__,
    }
    for request in sys.stdin:
        if request.strip() == PROFILE:
            print(REPLY + json.dumps(profile(trainer.iterate, device)), flush=True)
            continue
        start = time.perf_counter()
        loss = trainer.iterate()
        timing = {"seconds": time.perf_counter() - start, "loss": loss}
        keep_to_one_processor()
        print(REPLY + json.dumps(facts | timing), flush=True)


if __name__ == "__main__":
    main()
