"""Runs steps of a transformer with random weights, as `transformer_bench.py` asks for them."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import transformers

from ppo_worker import keep_to_one_processor, profile
from transformer_bench import REPLY


def gpt2_inference() -> Callable[[], float]:
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).cuda().eval()
    tokens = torch.randint(model.config.vocab_size, (4, 512)).cuda()

    def step() -> float:
        with torch.no_grad():
            return float(model(tokens).logits[:, -1].softmax(1).square().sum())

    return step


def bert_training() -> Callable[[], float]:
    config = transformers.BertConfig(num_hidden_layers=4)
    model = transformers.BertForMaskedLM(config).cuda().train()
    tokens = torch.randint(config.vocab_size, (8, 128)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def step() -> float:
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return step


@cache
def step_of(model: str) -> Callable[[], float]:
    """Each step returns a number that it has waited for the GPU to compute."""
    torch.manual_seed(0)
    return {"GPT-2 inference": gpt2_inference, "BERT training": bert_training}[model]()


def answer(action: str, model: str) -> dict[str, Any]:
    step = step_of(model)
    if action == "profile":
        return profile(step, "cuda")
    start = time.perf_counter()
    result = step()
    return {"milliseconds": 1e3 * (time.perf_counter() - start), "result": result}


def main() -> None:
    for request in sys.stdin:
        print(REPLY + json.dumps(answer(*json.loads(request))), flush=True)
        keep_to_one_processor()


if __name__ == "__main__":
    main()
