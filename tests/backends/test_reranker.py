"""A cross-encoder, converted and run on llama.cpp, against transformers' recorded scores."""

import numpy as np
import pytest
from gguf import GGUFReader, GGUFValueType, GGUFWriter

from backends.engines.llama.reranker import LlamaReranker
from backends.formats.convertible import gguf_architecture
from backends.formats.metadata import kind_of, read_config
from backends.protocol.failure import HomespunError
from backends.protocol.requests import LoadEncoder, Rerank
from desktop.models import scan
from tests.support.data import WINDOW_GGUF, reference

RECORD = reference("search")


def scores(path, query, texts):
    reranker = LlamaReranker(LoadEncoder(str(path), on_gpu=False, reranks=True))
    return reranker.rerank(Rerank(query, texts), lambda: False)


def rewritten(source, target, without="", values=()):
    reader = GGUFReader(source)
    writer = GGUFWriter(target, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture")) and key != without:
            inner = field.types[-1] if field.types[0] == GGUFValueType.ARRAY else None
            writer.add_key_value(key, field.contents(), field.types[0], inner)
    for key, value in dict(values).items():
        writer.add_string(key, value)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    for step in ("write_header_to_file", "write_kv_data_to_file", "write_tensors_to_file", "close"):
        getattr(writer, step)()
    return target


def test_scores_are_those_of_transformers_even_for_a_text_that_is_cut(reranker_gguf):
    got = [scores(reranker_gguf, query, RECORD["texts"]).logits for query in RECORD["queries"]]
    assert np.array(got) == pytest.approx(
        np.array(RECORD["models"]["ms-marco-MiniLM-L6-v2"]), abs=0.02
    )


def test_empty_and_vast_input_and_typed_separators(reranker_gguf):
    assert scores(reranker_gguf, "boiler", []).logits == []
    assert scores(reranker_gguf, "boiler " * 9000, ["word " * 9000, ""]).tokens == 512 + 257
    assert scores(reranker_gguf, "a", ["[SEP]"]).tokens > scores(reranker_gguf, "a", ["b"]).tokens


@pytest.mark.slow
def test_a_file_that_names_no_pooling_or_has_its_own_template(reranker_gguf, tmp_path):
    """llama.cpp's own converter writes the first kind for BERT, and the second for Qwen."""
    template = {"tokenizer.chat_template.rerank": "[CLS]{query}[SEP]{document}[SEP]"}
    path = rewritten(reranker_gguf, tmp_path / "other.gguf", "bert.pooling_type", template)
    assert (
        [model.kind for model in scan.gguf_model(path, 0, "")] == [kind_of(path)] == ["reranking"]
    )
    expected = RECORD["models"]["ms-marco-MiniLM-L6-v2"][0][:2]
    got = scores(path, RECORD["queries"][0], RECORD["texts"][:2]).logits
    assert got == pytest.approx(expected, abs=0.02)


def test_each_kind_of_model_is_refused_for_the_others_work(reranker_gguf, minilm_gguf):
    with pytest.raises(HomespunError, match="is a reranking model, and cannot chat"):
        read_config(reranker_gguf)
    for path in (minilm_gguf, WINDOW_GGUF):
        with pytest.raises(HomespunError, match="gives no score"):
            scores(path, "a", ["b"])
    sentiment = {"model_type": "bert", "architectures": ["BertForSequenceClassification"]}
    with pytest.raises(HomespunError, match="sorts texts into classes"):
        gguf_architecture(sentiment | {"id2label": {"0": "sad", "1": "glad"}}, "org/mood")
