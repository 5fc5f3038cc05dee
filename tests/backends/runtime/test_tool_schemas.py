import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.protocol.messages import Tool
from backends.runtime import patterns, tool_schemas
from backends.runtime.calls import CallChecker
from backends.runtime.tool_call_formats import JSON_IN_TAGS
from backends.runtime.tool_schemas import violation

SLOW, TEXT = "^(a|aa|a?)+$", "a" * 200 + "!"


def test_a_call_that_misses_a_pattern_is_malformed():
    tool = Tool("post", "", {"properties": {"zip": {"type": "string", "pattern": r"^\d{4}$"}}})

    def problem(text):
        body = json.dumps({"name": "post", "arguments": {"zip": text}})
        return CallChecker(JSON_IN_TAGS, [tool]).calls_in("", body, "", True)[0].problem

    assert problem("0150") == ""
    assert "zip: '015x' does not match" in problem("015x")


@pytest.mark.parametrize(
    ("pattern", "fits", "misses"),
    [
        ("b+", "abc", "ac"),
        ("^a$", "a", "a\n"),
        (r"^\d\w$", "1a", "١é"),
        (r"^\s$", "\ufeff", "\x1c"),
        ("^.$", "🦦", "\r"),
        (r"\bx", "éx", "ax"),
        ("^[^]$|[]", "\n", "ab"),
        (r"^[\w-.]+$", "a-.", "/"),
        (r"^[^\D5]$", "4", "5"),
        ("^[[:alpha:]]$", "a]", "b"),
        ("^a{,2}b{e<=1}$", "a{,2}b{e<=1}", "ab"),
        (r"^(?!\.)(?!.*\.\.)[a-z.]+$", "a.b", "a..b"),
        (r"^(?<q>['`])?a\k<q>$", "a", "'a`"),
        (r"^\p{Lu}\u{1F9A6}\ud83e\udda6\cJ$", "É🦦🦦\n", "é🦦🦦\n"),
    ],
)
def test_patterns_mean_what_they_do_in_javascript(pattern, fits, misses):
    assert [patterns.search(pattern, text, 5) for text in (fits, misses)] == [True, False]


def test_pattern_properties_are_checked_and_are_not_additional():
    schema = {"patternProperties": {r"^\p{Ll}_": {"type": "integer"}}}
    schema["additionalProperties"] = False
    assert violation({"é_a": 1}, schema) == ""
    assert "not of type" in violation({"é_a": "1"}, schema)
    assert "does not match" in violation({"É_a": 1}, schema)


@pytest.mark.parametrize("pattern", ["(", r"\Aa", "((a{999}){999}){999}", "(" * 999 + ")" * 999])
def test_a_pattern_that_cannot_be_read_costs_only_itself(pattern):
    schema = {"properties": {"a": {"pattern": pattern}, "b": {"not": {"pattern": pattern}}}}
    schema["required"] = ["a"]
    assert violation({"a": "x"}, schema) == ""
    assert "required" in violation({"b": "x"}, schema)


@pytest.mark.parametrize(
    "schema",
    [
        {"additionalProperties": {"pattern": SLOW}},
        {"propertyNames": {"pattern": SLOW}},
        {"patternProperties": {SLOW: {}}},
        {"additionalProperties": False, "patternProperties": {SLOW: {}}},
        {"unevaluatedProperties": False, "patternProperties": {SLOW: {}}},
        {
            "additionalProperties": {
                "$schema": "http://json-schema.org/draft-07/schema#",
                "pattern": SLOW,
            }
        },
    ],
)
def test_no_pattern_can_hang_the_check(schema, monkeypatch):
    monkeypatch.setattr(tool_schemas, "MATCHING_S", 0.02)
    began = time.thread_time()
    assert "too long to check" in violation({TEXT: TEXT}, schema)
    assert time.thread_time() - began < 2


def test_a_long_literal_is_quick():
    began = time.thread_time()
    assert patterns.search("a" * 2000, "a" * 3000, 5)
    assert time.thread_time() - began < 0.5


@given(st.lists(st.sampled_from([*"\\[]()^$*+?{}|-,.<>=!1adkpux", "(?", "{2}"])).map("".join))
def test_no_pattern_raises(pattern):
    assert patterns.search(pattern, "a1-", 5) in (True, False, None)
