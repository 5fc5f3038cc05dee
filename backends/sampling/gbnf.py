"""llama.cpp's GBNF grammars, as rules for llguidance."""

import re

from backends.protocol.failure import HomespunError
from backends.sampling import schemas

LONGEST = 200_000  # characters
ROOT = "gbnf"  # the rule that stands for the whole
_TOKEN = re.compile(
    r'(?P<text>"(?:\\.|[^"\\])*")|(?P<set>\[(?:\\.|[^\]\\])*\])|(?P<comment>#[^\r\n]*)'
    r"|\{[\d,\s]*\}|(?P<name>[\w-]+)|(?P<any>\.)",
    re.S,
)
_CHARACTER = re.compile(r"\\x\w{2}|\\u\w{4}|\\U\w{8}|\\.|.", re.S)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def as_rules(grammar: str) -> str:
    from llguidance.gbnf_to_lark import gbnf_to_lark

    if len(grammar) > LONGEST:
        raise refusal(f"it is over {LONGEST:,} characters long")
    # The converter lets names collide, and garbles some escapes, so it is given plain ones.
    names = {"root": "r0"}

    def plain(token: re.Match[str]) -> str:
        if token["name"]:
            return names.setdefault(token[0], f"r{len(names)}")
        if token["any"]:
            return "[\\x00-\U0010ffff]"
        if token["text"] or token["set"]:
            written = _CHARACTER.findall(token[0][1:-1])
            pieces = _members(written) if token["set"] else map(_character, written)
            return token[0][0] + "".join(pieces) + token[0][-1]
        return "" if token["comment"] else token[0]

    try:
        renamed = _TOKEN.sub(plain, grammar)
        defined = set(re.findall(r"(?m)^\s*(r\d+)\s*::=", renamed))
        if missing := [name for name, plain_name in names.items() if plain_name not in defined]:
            raise ValueError(f"it has no rule named {missing[0][:80]}")
        # Below another root, a grammar with no recursion becomes one exact regular expression.
        lark = gbnf_to_lark(f"{renamed}\nroot ::= r0\n")
    except RecursionError:
        raise refusal("it is nested too deeply") from None
    except Exception as error:  # the converter raises nothing narrower
        given = {plain_name: name for name, plain_name in names.items()}
        raise refusal(re.sub(r"\br\d+\b", lambda n: given.get(n[0], n[0]), str(error))) from None
    return lark.replace("%llguidance {}", "", 1).replace("\nstart:", f"\n{ROOT}:", 1)


def _members(written: list[str]) -> list[str]:
    start = int(written[:1] == ["^"])
    members, at = written[:start], start
    while at < len(written):
        is_range = written[at + 1 : at + 2] == ["-"] and at + 2 < len(written)
        members.append("-".join(map(_character, written[at : at + 1 + 2 * is_range : 2])))
        at += 1 + 2 * is_range
    return members


def _character(written: str) -> str:
    letter = _ESCAPES.get(written[1:], written[-1])
    letter = chr(int(written[2:], 16)) if written[2:] else letter
    return letter if letter.isalnum() or not letter.isascii() else f"\\x{ord(letter):02x}"


def check(grammar: str) -> None:
    if problem := schemas.problem_with(f"start: {ROOT}\n{as_rules(grammar)}"):
        raise refusal(problem)


def refusal(problem: str) -> HomespunError:
    reason = problem.partition("\n")[0][:300].rstrip(". ")
    remedy = "Write it in GBNF, with a rule named root, or simplify it."
    return HomespunError("input", f"This grammar cannot be enforced: {reason}.", remedy, problem)
