"""Real chat templates, with a vocabulary in which their markers are control tokens."""

import functools
import json
import re

from backends.runtime.prompt import PromptBuilder
from tests.support.dummy_engine import ByteVocabulary
from tests.support.rig import Rig

_MARKER = re.compile(
    r"<[|｜][^<>\s']+>|<[^<>\s']+[|｜]>|\[/?[A-Z][A-Z_]+\]|</?(?:\w+:)?(?:tool_call|tool_response)>"
    r"|</?arg_(?:key|value)>"
)


def source_of(templates, name):
    return (templates / f"{name}.jinja").read_text("utf-8")


def markers_in(source):
    return sorted(set(_MARKER.findall(source)))


@functools.cache
def builder_for(templates, name, markers=True, context=100_000):
    source = source_of(templates, name)
    vocabulary = ByteVocabulary(control_tokens=markers_in(source) * markers)
    builder = PromptBuilder(vocabulary, source, context)
    builder.spell = lambda tokens: b"".join(map(vocabulary.token_bytes, tokens)).decode()
    return builder


def scripted(folder, templates, name, reply, more_tokens=(), context=16_384):
    """A model of that family which says this, as far as a grammar lets it."""
    source = source_of(templates, name)
    tokens = [*markers_in(source), *more_tokens]
    behaviour = {"template": source, "script": {"": reply}, "control_tokens": tokens}
    (path := folder / "scripted.dummy").write_text(json.dumps(behaviour | {"context": context}))
    return Rig(path, "dummy", context=context)
