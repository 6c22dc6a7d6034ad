"""Collects the tokens of one window of audio into segments, and notices a decoder that loops."""

from dataclasses import dataclass, field

# Speech hardly ever repeats a phrase this often, and for this long, without a timestamp between.
_LOOP_REPEATS, _LOOP_TOKENS = 4, 24
_EQUAL_SEGMENTS = 3


@dataclass
class Phrase:
    """A segment's tokens, between two timestamps that count from the start of the window."""

    start: int
    end: int | None = None
    tokens: list[int] = field(default_factory=list)


class Phrases:
    def __init__(self, first_timestamp: int) -> None:
        self._first_timestamp = first_timestamp
        self.closed: list[Phrase] = []
        self.open: Phrase | None = None
        self.is_looping = False
        self.is_cut_short = False  # whether speech may go on after the closed ones

    def add(self, token: int) -> None:
        time = token - self._first_timestamp
        if self.open is None:
            self.open = Phrase(time)
        elif time < 0:
            self.open.tokens.append(token)
            if period := _period(self.open.tokens):
                _keep_one_turn(self.open.tokens, period)
                self.is_looping = True
        else:
            self.open.end = time
            latest = [*self.closed[1 - _EQUAL_SEGMENTS :], self.open]
            if [phrase.tokens for phrase in latest] == [self.open.tokens] * _EQUAL_SEGMENTS:
                self.is_looping = True
            else:
                self.closed.append(self.open)
                self.open = None


def _period(tokens: list[int]) -> int:
    """The length of the phrase that the tokens end by repeating, or 0."""
    for period in range(1, len(tokens) // _LOOP_REPEATS + 1):
        length = max(period * _LOOP_REPEATS, _LOOP_TOKENS)
        if tokens[-1] == tokens[-1 - period] and length <= len(tokens):
            tail = tokens[-length:]
            if tail[period:] == tail[:-period]:
                return period
    return 0


def _keep_one_turn(tokens: list[int], period: int) -> None:
    while len(tokens) > period and tokens[-1] == tokens[-1 - period]:
        tokens.pop()
