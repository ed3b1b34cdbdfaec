"""What this account does with reduce-only stops, where its venue does not say. The drill or a real close shows it."""

from msgspec import Struct

from ports.execution import VenueTraits


class StopFacts(Struct, omit_defaults=True):
    """Each is None until it has been seen."""

    keeps_stops: bool | None = None  # a stop stays whole when the position closes, and is cut to size when it fires
    limit_exits_block_stops: bool | None = None
    hedge: bool | None = None  # the position mode in which they were seen
    drilled_at: int = 0
    # Real trades have shown `keeps_stops` once a stop has stayed whole through both of these.
    outlived_close: bool = False
    outlived_partial_close: bool = False

    def stops_are_kept(self, traits: VenueTraits) -> bool:
        return bool(self.keeps_stops if traits.keeps_stops is None else traits.keeps_stops)

    def limit_exits_may_block(self, traits: VenueTraits) -> bool:
        known = traits.limit_exits_block_stops
        return (self.limit_exits_block_stops if known is None else known) is not False

    def take_drill(self, drill: "StopFacts") -> None:
        """A drill that is newer than the last replaces all that was known."""
        if drill.drilled_at > self.drilled_at:
            for name in self.__struct_fields__:
                setattr(self, name, getattr(drill, name))

    def forget(self) -> None:
        self.keeps_stops = self.limit_exits_block_stops = None
        self.outlived_close = self.outlived_partial_close = False

    def note_position_mode(self, *, hedge: bool) -> None:
        if self.hedge is (not hedge):
            self.forget()
        self.hedge = hedge

    def note_stop_survived(self, *, flat: bool) -> None:
        self.outlived_close |= flat
        self.outlived_partial_close |= not flat
        if self.outlived_close and self.outlived_partial_close:
            self.keeps_stops = self.keeps_stops is not False

    def note_stop_lost(self) -> None:
        """It may have been cancelled by hand, so the next close can prove the opposite again."""
        self.outlived_close = False
        if self.keeps_stops:
            self.keeps_stops = None
