"""Records what transformers answers. No test runs this: it needs torch.

python -m tests.support.record_references NAME FOLDER, where FOLDER holds the fetched models.
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

from tests.support.data import DATA
from tests.support.idefics3 import drawn, outline, random_idefics3

# The content of a question, and the longest edge that the processor is given (None: its own).
TINY = (
    ([["circle", "red", 14, 14], "colour?"], 32),
    ([["circle", "red", 30, 30], "colour?"], 64),
    ([["square", "blue", 150, 47], "colour?"], None),
    (["say", ["square", "green", 41, 99], "and", ["circle", "red", 70, 70], "colour?"], None),
    ([["circle", "red", 900, 4], ["square", "blue", 3, 900], "colour?"], None),
    (["say otter"], None),
)
SMOLVLM = (
    ([["circle", "red", 256, 256], "What colour is the circle?"], 512),
    ([["square", "blue", 900, 200], "What colour is the square?"], None),
    (
        [
            ["circle", "green", 200, 200],
            ["square", "red", 240, 160],
            "What colour is the shape in each picture?",
        ],
        512,
    ),
    (["What is the capital of France?"], None),
)
SMOLLM = ("Name three rivers in Europe.", "Write a Python function that doubles a number.")


def answer(model, inputs, longest):
    made = model.generate(
        **inputs,
        max_new_tokens=longest,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    best = [step[0].topk(8) for step in made.logits]
    return {
        "tokens": made.sequences[0, inputs["input_ids"].shape[1] :].tolist(),
        "margins": [round((step.values[0] - step.values[1]).item(), 3) for step in best],
        "first_logits": {
            token.item(): round(logit.item(), 4) for logit, token in zip(*best[0], strict=True)
        },
    }


def seeing(folder, cases, cells, longest):
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    processor = transformers.Idefics3Processor(
        Idefics3ImageProcessorPil.from_pretrained(folder),
        transformers.AutoTokenizer.from_pretrained(folder),
        image_seq_len=cells,
        chat_template=json.loads((folder / "chat_template.json").read_text())["chat_template"],
    )
    for content, edge in cases:
        parts = [
            {"type": "text", "text": each} if isinstance(each, str) else {"type": "image"}
            for each in content
        ]
        inputs = processor(
            text=processor.apply_chat_template(
                [{"role": "user", "content": parts}], add_generation_prompt=True
            ),
            images=[drawn(*each) for each in content if not isinstance(each, str)] or None,
            return_tensors="pt",
            **({"size": {"longest_edge": edge}} if edge else {}),
        )
        prompt = outline(inputs["input_ids"][0].tolist(), model.config.image_token_id)
        asked = {"content": content, "longest_edge": edge, "prompt": prompt}
        yield asked | answer(model, inputs, longest)


def chatting(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for question in SMOLLM:
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
        )
        asked = {"content": [question], "prompt": inputs["input_ids"][0].tolist()}
        yield asked | answer(model, inputs, 12)


def main(name, models):
    with tempfile.TemporaryDirectory() as scratch:
        if name == "tiny-idefics3":
            cases = seeing(random_idefics3(Path(scratch, name)), TINY, 16, 1)
        elif name.startswith("SmolVLM"):
            cases = seeing(Path(models, name), SMOLVLM, 64, 16)
        else:
            cases = chatting(Path(models, name))
        method = f"transformers {transformers.__version__}, float32, CPU, greedy"
        record = {"model": name, "method": method, "cases": list(cases)}
    (DATA / f"reference/{name}.json").write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
