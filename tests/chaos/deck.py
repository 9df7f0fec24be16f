"""The kinds of fault, how often each comes, and the seeded order in which they are dealt."""

import itertools
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from . import greed

# The host stays away until its scopes are recovered, or an empty one takes its place at once.
DESTRUCTIONS = "destroy", "replace"
# A worker gives a guest 10 s to end a command, a dispatch 10 s to arrive, and a call 30 s to be answered.
STALL_SECONDS = [14, 14, 14, 35]
BRIEF = "pause", "cut"
SNAPSHOT = "a snapshot"

SERVERS, WORKERS, DATABASE = [("server-1",), ("server-2",)], [("worker-1",), ("worker-2",)], [("database",)]


class Fault(NamedTuple):
    kind: str
    targets: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.kind} {' and '.join(self.targets)}"

    @property
    def holds_clients_up(self) -> bool:
        """Every client may soon be waiting for it to end."""
        return self.kind in ("stall", *DESTRUCTIONS)

    @property
    def is_slow(self) -> bool:
        return self.holds_clients_up or self.kind == "greed"


class Card(NamedTuple):
    kind: str
    choices: list[tuple[str, ...]]
    rarity: int = 1  # it is in one hand of this many


def _links(ends: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    return [server + end for server in SERVERS for end in ends]


# Pauses and cuts are the most frequent, since the fleet is at work again as soon as they end. If programs were killed
# as often, nothing that takes a few seconds would finish. The checker also excuses some things after a kill or a fill.
DECK = [
    *(Card("pause", group) for group in (SERVERS, WORKERS, DATABASE)),
    *(Card("cut", _links(ends)) for ends in (WORKERS, DATABASE, [("clients",)])),
    Card("kill", SERVERS, 4),
    Card("kill", WORKERS, 8),
    Card("kill", DATABASE, 24),
    Card("restart", SERVERS, 18),
    Card("restart", WORKERS, 24),
    Card("fill", WORKERS, 24),
    Card("fill", DATABASE, 16),
    Card("fill", [("store",)], 24),
    Card("destroy", WORKERS, 90),
    Card("replace", WORKERS, 16),
    *(Card("greed", [(kind,)], 56) for kind in greed.KINDS),
    Card("stall", [*SERVERS, *WORKERS, *DATABASE, *((*w, "its guests") for w in WORKERS), (SNAPSHOT,)], 42),
]
KINDS = sorted({card.kind for card in DECK})


def deal(seed: int, only: Sequence[str] = ()) -> Iterator[Fault]:
    """Without end. The first hand has every card, so a short run has each."""
    chance = random.Random(seed)
    deck = [(card, chance.randrange(card.rarity)) for card in DECK if card.kind in only or not only]
    for number in itertools.count():
        hand = [card for card, turn in deck if not number or number % card.rarity == turn]
        for card in chance.sample(hand, len(hand)):
            yield Fault(card.kind, chance.choice(card.choices))


def clash(one: Fault, other: Fault) -> bool:
    """Whether one must wait until the other is over."""
    if one.holds_clients_up and other.holds_clients_up:
        return True  # a recovery needs a worker that is left, and two stalls would pass for a worker's death
    if "cut" in (one.kind, other.kind):
        return one.targets == other.targets
    names = {one.targets[0], other.targets[0]}
    # A snapshot's job may be on either worker.
    return len(names) == 1 or SNAPSHOT in names and any(name.startswith("worker") for name in names)
