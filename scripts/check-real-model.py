"""Runs SmolLM3-3B with its real weights: against the transformers library, and through the server with the Agents SDK.

It downloads 6 GB, and needs 14 GB of memory, torch, transformers and openai-agents. `TURNSTILE_BINARY` is the program.
"""

import asyncio
import gc
import sys
from pathlib import Path
from typing import Any

import agents
import openai
import torch
from pydantic import BaseModel
from transformers import AutoModelForCausalLM, AutoTokenizer

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "server"))
from serving import CHAT, chat, serve

MODEL = "HuggingFaceTB/SmolLM3-3B"
PROMPTS = [
    "Why is the sky blue?",
    "Write a Python function that reverses a string.",
    "Traduis en français : good night.",
]
TOKENS = 16


class Report(BaseModel):
    city: str
    celsius: int


def greedy_in_transformers() -> list[tuple[int, str]]:
    """For each prompt, the number of its tokens and the reply."""
    tokenizer, replies = AutoTokenizer.from_pretrained(MODEL), []
    model: Any = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    for prompt in PROMPTS:
        messages = [{"role": "user", "content": prompt}]
        inputs: Any = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, enable_thinking=False, return_tensors="pt"
        )
        length = inputs["input_ids"].shape[1]
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=TOKENS, use_cache=True)[0, length:]
        replies.append((length, str(tokenizer.decode(tokens, skip_special_tokens=True))))
    return replies


def check_greedy_tokens() -> None:
    expected = greedy_in_transformers()
    gc.collect()
    with serve("--dtype", "f32", model=MODEL) as server:
        for prompt, theirs in zip(PROMPTS, expected, strict=True):
            reply = server.http.post(
                CHAT, json=chat(prompt, max_tokens=TOKENS, reasoning_effort="none"), timeout=900
            ).json()
            ours = reply["usage"]["prompt_tokens"], reply["choices"][0]["message"]["content"]
            print(ours)
            assert ours == theirs, f"transformers gives {theirs}"


def check_an_agent() -> None:
    cities = []

    @agents.function_tool
    def get_weather(city: str) -> str:
        """The weather in a city."""
        cities.append(city)
        return "4 degrees Celsius, and rain"

    agents.set_tracing_disabled(True)
    with serve(model=MODEL) as server:
        model = agents.OpenAIResponsesModel(MODEL, openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none"))
        agent = agents.Agent(name="weather", model=model, tools=[get_weather], output_type=Report)
        result = asyncio.run(agents.Runner.run(agent, "What is the weather in Oslo?"))
    kinds = [item.type for item in result.new_items]
    print(kinds, repr(result.final_output))
    assert "reasoning_item" in kinds and cities == ["Oslo"] and result.final_output == Report(city="Oslo", celsius=4)


if __name__ == "__main__":
    check_an_agent()
    check_greedy_tokens()
