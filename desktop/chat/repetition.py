"""Notices a reply that has begun to repeat itself."""

_PROBE = 48
_FEWEST_REPEATS = 4
_SHORTEST_RUN = 400  # characters; a rule of dashes or a chorus is shorter
_LONGEST_UNIT = 2000


def is_looping(text: str) -> bool:
    """Whether the text ends in the same passage, over and over. Its length does not matter."""
    tail = text[-_LONGEST_UNIT * _FEWEST_REPEATS :]
    probe, end = tail[-_PROBE:], len(tail) - 1
    for _ in range(8):  # the probe may also occur within the passage
        if len(tail) < _SHORTEST_RUN or (at := tail.rfind(probe, 0, end)) < 0:
            break
        unit = len(tail) - _PROBE - at
        run = max(_SHORTEST_RUN, unit * _FEWEST_REPEATS)
        if run <= len(tail) and tail[-run:-unit] == tail[unit - run :]:
            return True
        end = at + _PROBE - 1
    return False
