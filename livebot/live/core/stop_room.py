"""Why a venue finds no room for a stop in a position that, by the book, is large enough.

Three things get the same refusal, and they are ruled out from the most harmless on:

1. Exit orders claim the position. They are cancelled at the first refusal, and return once the stop rests.
2. The position is smaller than the book shows. That is waited out for as long as a fill can stay unheard, unless
   some of the position has no stop meanwhile.
3. The venue lets no stop rest beside another. From then on the old stop goes first, which leaves a short gap.
"""

from msgspec import Struct

_REFUSALS_TO_PROVE = 5


class StopRoom(Struct):
    refusals: int = 0  # in a row
    stops_clash: bool = False  # enough of them had nothing but other stops in the way
    since: float = 0.0  # when the wait for an unheard fill begins

    def note_refusal(self, now: float, *, by_stops_alone: bool) -> None:
        self.refusals = self.refusals + 1 if by_stops_alone and now >= self.since else 1
        if self.refusals == _REFUSALS_TO_PROVE and not self.stops_clash:
            self.stops_clash, self.since = True, now

    def old_stop_goes_first(self, now: float, wait: float) -> bool:
        return self.stops_clash and now >= self.since + wait
