"""Records what transformers gives for the search models. See tests/data/README.md."""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

RERANKERS = ("ms-marco-MiniLM-L6-v2", "mmarco-mMiniLMv2-L12-H384-v1")
EMBEDDERS = ("granite-embedding-30m-english", "paraphrase-multilingual-MiniLM-L12-v2")
QUERIES = ["How do I reset the boiler?", "Wann fährt die Fähre nach Tromsø?"]
TEXTS = [
    "To reset the boiler, hold the green button for nine seconds.",
    "The boiler was made in 1998, and weighs 41 kg.",
    "Die Fähre nach Tromsø legt täglich um 7:45 Uhr ab.",
    "Паром отправляется утром. 渡轮每天早上出发。",
    "Otters sleep on their backs. " * 200,  # past the longest pair
]


def scores(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32)
    options = {"truncation": "only_second", "max_length": 512, "return_tensors": "pt"}
    return [
        [round(model(**tokenizer(query, text, **options)).logits.item(), 4) for text in TEXTS]
        for query in QUERIES
    ]


def similarities(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModel.from_pretrained(folder, dtype=torch.float32)
    takes_first = json.loads((folder / "1_Pooling/config.json").read_text())[
        "pooling_mode_cls_token"
    ]

    def vectors(texts):
        options = {"truncation": True, "max_length": 512, "return_tensors": "pt"}
        states = [model(**tokenizer(text, **options)).last_hidden_state[0] for text in texts]
        rows = torch.stack([each[0] if takes_first else each.mean(0) for each in states])
        return torch.nn.functional.normalize(rows)

    return [[round(n, 4) for n in row] for row in (vectors(QUERIES) @ vectors(TEXTS).T).tolist()]


if __name__ == "__main__":
    root = Path(sys.argv[1])
    with torch.no_grad():
        recorded = {name: scores(root / name) for name in RERANKERS}
        recorded |= {name: similarities(root / name) for name in EMBEDDERS}
    target = Path(__file__).parents[1] / "data" / "reference" / "search.json"
    record = {"queries": QUERIES, "texts": TEXTS, "models": recorded}
    target.write_text(json.dumps({"cases": record}, ensure_ascii=False) + "\n", "utf-8")
