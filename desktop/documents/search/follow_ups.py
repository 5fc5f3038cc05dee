"""A question that leans on the turns before it is searched together with what it leans on."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from backends.protocol.messages import Message, TextPart
from desktop.documents.search import terms
from desktop.store.words import UNSPACED

_LONGEST, _LONGEST_CONTEXT = 2000, 300  # characters
_MOST_EARLIER = 3
_FEW_WORDS, _SOME_WORDS = 2, 5  # that say something, so without stop words
_GOES_ON = re.compile(
    r"[\W_]*(?:(?:and|but|also|so|then|or|what about|how about|tell me more|what else"
    r"|und|aber|auch|et|mais|y|pero|e|mas|ma|en|maar|а|и|но|ещё)\b|那|还有|然后|では|じゃあ|それ|그럼)",
    re.I,
)
_POINTS_BACK = re.compile(
    r"\b(?:it|its|they|them|their|those|these|that|this|he|she|him|his|her|there|ones?|same|former"
    r"|latter|dies\w*|da(?:von|für|bei|zu)|cela|ça|celui|celle|es[eao]|est[eao]|это\w*|он[аи]?|его"
    r"|её|их)\b|[它他她]|[这那][个些]|その|この",
    re.I,
)
# Each picks an item from a list in the last answer.
_ORDINALS = {
    0: r"first|1st|former|erste\w?|premi[eè]re?|primer[oa]?|перв\w+|第一个?",
    1: r"second|2nd|zweite\w?|deuxième|segund[oa]|втор\w+|第二个?",
    2: r"third|3rd|dritte\w?|troisième|tercer[oa]?|трет\w+|第三个?",
    3: r"fourth|4th|vierte\w?|quatrième|cuart[oa]|четв[её]рт\w+|第四个?",
    4: r"fifth|5th|fünfte\w?|cinquième|quint[oa]|пят[ыао]\w+|第五个?",
    -1: r"last|latter|letzte\w?|derni[eè]re?|últim[oa]|последн\w+|最后一个",
}
_EDGE = rf"(?:\b|(?<={UNSPACED})|(?={UNSPACED}))"
_FILLERS = re.compile(r"\b(?:tell|more|else|please|explain|details?|points?|items?)\b", re.I)
_LIST_ITEM = re.compile(r"^(?:\d{1,3}[.)、]|[-*•] |#{2,4} ) *(.+)", re.M)


class Query(NamedTuple):
    own: str  # the question's own words
    context: str = ""

    @property
    def text(self) -> str:
        return f"{self.context} {self.own}".strip()


def alone(question: str) -> Query:
    return Query(question[-_LONGEST:])


def in_context(messages: Sequence[Message]) -> Query:
    """For the last of these messages."""
    *earlier, question = ["", *(_typed(each) for each in messages if each.role == "user")]
    earlier = [each for each in earlier if each.strip()]
    if not (earlier and _leans(question)):
        return alone(question)
    chain = [earlier.pop()]
    while earlier and len(chain) < _MOST_EARLIER and _leans(chain[0]):
        chain.insert(0, earlier.pop())
    answer = next((each.text for each in reversed(messages) if each.role == "assistant"), "")
    own = _FILLERS.sub("", _POINTS_BACK.sub("", _with_item(question, answer)))
    return Query(own, " ".join(each[-_LONGEST_CONTEXT:] for each in chain))


def _typed(message: Message) -> str:
    """Without the passages that an earlier question came with."""
    last = message.parts[-1] if message.parts else None
    return last.text[-_LONGEST:] if isinstance(last, TextPart) else ""


def _leans(question: str) -> bool:
    words = terms.asked(_FILLERS.sub("", question))[0]
    count = sum(0.5 if re.match(UNSPACED, word) else 1 for word in words)
    if count <= _FEW_WORDS:
        return True
    has_sign = _GOES_ON.match(question) or _POINTS_BACK.search(question) or _ordinal(question)
    return bool(has_sign) and count <= _SOME_WORDS


def _ordinal(question: str) -> tuple[int, re.Match[str]] | None:
    for number, words in _ORDINALS.items():
        if found := re.search(f"{_EDGE}(?:{words}){_EDGE}", question, re.I):
            return number, found
    return None


def _with_item(question: str, answer: str) -> str:
    """ "The second one" becomes the second item of the answer's list, if it has one."""
    items = _LIST_ITEM.findall(answer)
    if not ((ordinal := _ordinal(question)) and len(items) > max(1, ordinal[0])):
        return question
    number, found = ordinal
    return (
        f"{question[: found.start()]}{items[number][:_LONGEST_CONTEXT]} {question[found.end() :]}"
    )
