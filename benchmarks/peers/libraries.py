"""A library's own generator, in a process of its own: `libraries NAME MODEL OPTIONS`.

For each line `[messages, most tokens, sampling]` of JSON, prints the seconds until the first token,
tokens a second after it, and their count.
"""

import json
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

Generator = Callable[[list[dict[str, str]], int, dict[str, Any]], Iterable[object]]


def _llama_cpp_python(path: str, options: dict[str, Any]) -> Generator:
    from llama_cpp import Llama
    from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

    if options.pop("lookup", False):
        options |= {"draft_model": LlamaPromptLookupDecoding(3, 15), "logits_all": True}
    model = Llama(path, n_ctx=4096, verbose=False, **options)
    return lambda messages, most, sampling: (
        chunk
        for chunk in model.create_chat_completion(
            messages, max_tokens=most, stream=True, **sampling
        )
        if "content" in chunk["choices"][0]["delta"]
    )


def _mlx_lm(path: str, options: dict[str, Any]) -> Generator:
    import mlx.core as mx
    from mlx_lm import load, stream_generate
    from mlx_lm.sample_utils import make_sampler

    model, tokenizer = load(path)
    if options.get("float32"):
        model.set_dtype(mx.float32)
    return lambda messages, most, sampling: stream_generate(
        model,
        tokenizer,
        tokenizer.apply_chat_template(messages, add_generation_prompt=True),
        most,
        sampler=make_sampler(sampling["temperature"], sampling["top_p"], sampling["min_p"]),
    )


if __name__ == "__main__":
    make = {"llama-cpp-python": _llama_cpp_python, "mlx-lm": _mlx_lm}[sys.argv[1]]
    generate = make(sys.argv[2], json.loads(sys.argv[3]))
    for line in sys.stdin:
        asked = time.perf_counter()
        times = [time.perf_counter() for _ in generate(*json.loads(line))] or [time.perf_counter()]
        rate = (len(times) - 1) / (times[-1] - times[0]) if times[1:] else 0
        print([times[0] - asked, rate, len(times)], flush=True)
