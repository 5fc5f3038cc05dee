"""Finds the line that says what went wrong, in all that a dying program printed."""

import re

_LONGEST = 300
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_FRAME = re.compile(r"\s+(at |from |File \"|\d+: |/|\.\.\. \d+ )|goroutine \d+ ")
_HEADLINE = re.compile(
    r"(Uncaught |Caused by: |Exception in thread \S+ |Unhandled exception\. )?"
    r"[\w.$]*(Error|Exception)( \[\w+\])?(:|$)|panic: |(fatal )?error: "
)
_NOISE = re.compile(
    r"\s|\W*$|(Node\.js|Bun) v\d|\(Use `node |note: |hint: |stack backtrace:|exit status \d"
    r"|goroutine \d+ |created by |[\w./*()]+\(.*\)$|(See|Run) '.*--help'"
    r"|\[signal |npm (notice|warn)"
)


def crash_line(stderr: str) -> str:
    text = _COLOUR.sub("", stderr)
    # Python draws a margin beside a group of exceptions, and uv one beside the cause.
    text = re.sub(r"(?m)^ +(\| |╰─▶ |× )", "", text)
    lines = [line.rstrip()[:_LONGEST] for line in text.splitlines() if line.strip()]
    if from_npm := [line for line in lines if re.match(r"npm (error|ERR!) (?!code|sys|err)", line)]:
        return from_npm[0]
    start = max((at for at, line in enumerate(lines) if _HEADLINE.match(line)), default=-1)
    if start >= 0:
        frames = [at for at in range(start, len(lines)) if _FRAME.match(lines[at])]
        if frames:  # a message that follows the stack is of a later error
            return _last_message(lines[frames[-1] :]) or lines[start]
        if start and lines[start - 1].startswith(" "):  # Python's stack comes first
            return lines[start]
    return _last_message(lines) or "".join(lines[-1:]).strip()


def _last_message(lines: list[str]) -> str:
    return next((line for line in reversed(lines) if not _NOISE.match(line)), "")
