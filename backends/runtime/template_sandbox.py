"""The Jinja sandbox in which chat templates run, with what they expect of transformers."""

import json
from datetime import datetime
from functools import lru_cache
from typing import Any, ClassVar, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment


class _GenerationTag(Extension):
    """`{% generation %}` marks text for training, and changes nothing in a prompt."""

    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    # Jinja's own filter escapes for HTML, which no model was trained on.
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


environment = SandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationTag]
)
environment.filters["tojson"] = _to_json
environment.globals |= {
    "raise_exception": _raise_exception,
    "strftime_now": lambda pattern: datetime.now().strftime(pattern),
}


@lru_cache
def compiled(source: str) -> jinja2.Template:
    tree = environment.parse(source)
    for loop in tree.find_all(nodes.For):
        _leave_when_done(loop)
    return environment.from_string(tree)


def _leave_when_done(loop: nodes.For) -> None:
    """Some loops idle on once a flag is set, in place of `break`.

    Gemma 4 scans the chat so for each message, which takes seconds in a long one.
    """
    if loop.else_ or len(loop.body) != 1 or not isinstance(branch := loop.body[0], nodes.If):
        return
    flag = branch.test.node if isinstance(branch.test, nodes.Not) else branch.test
    if not isinstance(flag, nodes.Getattr) or not isinstance(loop.target, nodes.Name):
        return
    if not isinstance(flag.node, nodes.Name) or flag.node.name in ("loop", loop.target.name):
        return
    if flag is branch.test:
        branch.body = branch.body or [nodes.Break(lineno=loop.lineno)]
    elif not branch.elif_:
        branch.else_ = branch.else_ or [nodes.Break(lineno=loop.lineno)]
