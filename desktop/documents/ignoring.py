"""Git's ignore rules, matched as git matches them: on bytes, one line at a time.

Not pathspec, which differs from git on `[[:alpha:]]` and the like, and hangs on many stars.
"""

import os
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from desktop.documents import git_files

_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "cntrl": "".join(map(chr, [*range(32), 127])),
    "digit": string.digits,
    "graph": "".join(map(chr, range(33, 127))),
    "lower": string.ascii_lowercase,
    "print": "".join(map(chr, range(32, 127))),
    "punct": string.punctuation,
    "space": " \t\n\r",
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}
_MEMBER = r"\[:(?P<named>[^\]]*):\]|(?P<low>\\.|[^\\])(?:-(?P<high>\\.|[^\]\\]))?"
_TOKEN = re.compile(rf"\[(?P<negated>[!^]?+)(?P<members>(?>{_MEMBER})+?)\]|\*+|\\.|.", re.DOTALL)
_Segment = re.Pattern[str] | None  # None is `**`, which is any number of folders


class _Rule(NamedTuple):
    base: int  # how many parts its folder's path has
    segments: tuple[_Segment, ...]
    is_anchored: bool
    only_folders: bool
    ignores: bool


@dataclass(frozen=True)
class Ignoring:
    """The rules that hold inside one folder, the weakest first. Paths must be resolved."""

    _rules: tuple[_Rule, ...] = ()
    _folds_case: bool = False

    @classmethod
    def above(cls, folder: Path) -> Self | None:
        """What a folder inherits from its repository. None if that ignores the folder itself."""
        ignoring, chain = cls(), [folder, *folder.parents]
        top = next((at for at, each in enumerate(chain) if git_files.repository(each)), 0)
        for at in range(top, 0, -1):
            ignoring = ignoring.inside(chain[at])
            if ignoring.ignores(chain[at - 1], is_folder=True):
                return None
        return ignoring

    def inside(self, folder: Path) -> Self:
        files = [own] if not (own := folder / ".gitignore").is_symlink() else []
        outer = self
        if found := git_files.repository(folder):  # outer rules stop at a repository's edge
            outer, files = type(self)((), found.folds_case), [*found.exclude_files, *files]
        rules = [rule for file in files for rule in _read(file, folder, outer._folds_case)]
        return replace(outer, _rules=(*outer._rules, *rules))

    def ignores(self, path: Path, is_folder: bool) -> bool:
        names = [os.fsencode(name).decode("latin-1") for name in path.parts]
        for rule in reversed(self._rules):
            inner = names[rule.base if rule.is_anchored else -1 :]
            if (is_folder or not rule.only_folders) and _matches(rule.segments, inner):
                return rule.ignores
        return False


def _matches(segments: tuple[_Segment, ...], names: list[str]) -> bool:
    reached = {0}
    for segment in segments:
        if segment is None:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and segment.fullmatch(names[at])}
        if not reached:
            return False
    return len(names) in reached


def _read(file: Path, folder: Path, folds_case: bool) -> Iterator[_Rule]:
    data = file.read_bytes() if file.is_file() else b""
    for line in data.removeprefix(b"\xef\xbb\xbf").decode("latin-1").split("\n"):
        if line.startswith("#"):
            continue
        line = line.removesuffix("\r")
        bare = line.rstrip(" ")
        is_space_escaped = (len(bare) - len(bare.rstrip("\\"))) % 2
        line = line[: len(bare) + is_space_escaped]
        glob = line.removeprefix("!").removesuffix("/")
        try:
            segments = tuple(_segments(glob, re.IGNORECASE if folds_case else re.NOFLAG))
        except ValueError:  # in git too, a malformed line matches nothing
            continue
        if glob:
            yield _Rule(len(folder.parts), segments, "/" in glob, line[-1] == "/", line[0] != "!")


def _segments(glob: str, flags: re.RegexFlag) -> Iterator[_Segment]:
    parts: list[list[re.Match[str]]] = [[]]
    for token in _TOKEN.finditer(glob.removeprefix("/")):
        if token[0] in ("/", "\\/"):
            parts.append([])
        else:
            parts[-1].append(token)
    for tokens in parts:
        if len(tokens) == 1 and tokens[0][0].startswith("**"):
            yield None
            if tokens is not parts[-1]:
                continue  # else it needs one name at least, as `*` does
        runs = [""]
        for token in tokens:
            if token[0].startswith("*"):
                runs.append("")
            else:
                runs[-1] += _one_character(token)
        # Atomic groups, or a line with many stars would take exponential time.
        middle = "".join(f"(?>.*?{run})" for run in runs[1:-1])
        last = f".*{runs[-1]}" if runs[1:] else ""
        yield re.compile(runs[0] + middle + last, flags | re.DOTALL | re.ASCII)


def _one_character(token: re.Match[str]) -> str:
    if token[0] in ("[", "\\"):
        raise ValueError(token[0])
    if not token["members"]:
        return "." if token[0] == "?" else re.escape(token[0][-1])
    members = ""
    for member in re.finditer(_MEMBER, token["members"], re.DOTALL):
        if member["low"]:
            low, high = member["low"][-1], (member["high"] or member["low"])[-1]
            members += low + "".join(map(chr, range(ord(low), ord(high) + 1)))
        elif member["named"] in _CLASSES:
            members += _CLASSES[member["named"]]
        else:
            raise ValueError(member[0])
    return f"[{'^' * bool(token['negated'])}{re.escape(''.join(sorted(set(members))))}]"
