"""How much to ask for at once, of a provider that does not publish its cap."""

_SUCCESSES_BEFORE_GROWING = 20


class RequestSize:
    """Halves at a refusal, and grows again, since a rate limit or a cap on results bites only at times."""

    def __init__(self, first: int, most: int) -> None:
        self.value, self._most, self._successes = first, most, 0

    def refused(self, asked: int) -> None:
        self.value, self._successes = max(asked // 2, 1), 0

    def accepted(self) -> None:
        self._successes += 1
        if self._successes % _SUCCESSES_BEFORE_GROWING == 0:
            self.value = min(2 * self.value, self._most)
