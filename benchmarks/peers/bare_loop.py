"""llama.cpp's ceiling: feeds known tokens one at a time, with no sampling, text or pipe.

Takes a GGUF file and a thread count. For each line `[prompt, tokens]` of JSON on standard input,
prints the seconds that the prompt took, and tokens a second after it.
"""

import ctypes
import json
import os
import sys
import time

import llama_cpp


def serve(path: str, threads: int) -> None:
    llama_cpp.llama_backend_init()
    params = llama_cpp.llama_model_default_params()
    params.n_gpu_layers = 0
    model = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
    options = llama_cpp.llama_context_default_params()
    options.n_ctx = 4096
    options.n_threads = options.n_threads_batch = threads
    context = llama_cpp.llama_init_from_model(model, options)
    batch = llama_cpp.llama_batch_ext_init(context)

    def feed(chunk: list[int], start: int) -> None:
        llama_cpp.llama_batch_ext_clear(batch)
        for position, token in enumerate(chunk, start):
            row = llama_cpp.llama_batch_ext_add_token(batch, 0, token)
            llama_cpp.llama_batch_ext_set_pos(batch, row, ctypes.byref(ctypes.c_int32(position)))
        llama_cpp.llama_batch_ext_set_output_logits(batch, row, True)
        if llama_cpp.llama_process(context, llama_cpp.LLAMA_PROCESS_TYPE_DECODE, batch):
            raise RuntimeError("llama.cpp refused the batch")
        llama_cpp.llama_synchronize(context)

    for line in sys.stdin:
        prompt, tokens = json.loads(line)
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), False)
        asked = time.perf_counter()
        for start in range(0, len(prompt), options.n_batch):
            feed(prompt[start : start + options.n_batch], start)
        began = time.perf_counter()
        for position, token in enumerate(tokens, len(prompt)):
            feed([token], position)
        print([began - asked, len(tokens) / (time.perf_counter() - began)], flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
