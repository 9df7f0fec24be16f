"""When faults come. They come in rounds, and a slow one goes on while later rounds hit other parts of the fleet."""

import collections
import concurrent.futures
import itertools
import random
import threading
import time
from collections.abc import Callable, Sequence

from .clients import Ledger
from .deck import BRIEF, DECK, STALL_SECONDS, Fault, clash, deal
from .faults import inflict
from .fleet import Fleet

MOST_IN_A_ROUND = 24
WORK_BETWEEN_ROUNDS = 3  # commands, files, decisions or snapshots
PATIENCE_SECONDS = 120


class Schedule:
    """Setting `stop` ends it early.

    With `seconds`, it aims to take that long: it pauses when it is ahead, and makes its rounds large when it is behind.
    """

    def __init__(
        self,
        seed: int,
        count: int,
        only: Sequence[str] = (),
        seconds: float = 0,
        on_round: Callable[[int, list[Fault]], None] = lambda begun, faults: None,
    ) -> None:
        self.seed, self.count, self.seconds, self.on_round = seed, count, seconds, on_round
        self.cards, self.random = deal(seed, only), random.Random(seed)
        self.spares = deal(seed + 1, [kind for kind in BRIEF if kind in only] or BRIEF)
        self.stop, self.begun = threading.Event(), 0
        self.waiting: list[Fault] = []
        self.active: dict[Fault, concurrent.futures.Future] = {}
        self.rounds: collections.Counter[str] = collections.Counter()

    def run(self, fleet: Fleet, ledger: Ledger) -> None:
        self.fleet, self.ledger, began = fleet, ledger, time.monotonic()
        try:
            while self.begun < self.count and not self.stop.is_set():
                ahead = began + self.seconds * self.begun / self.count - time.monotonic()
                if not self.stop.wait(ahead):
                    is_late = self.seconds and ahead < -10
                    self._round(MOST_IN_A_ROUND if is_late else self.random.randint(1, MOST_IN_A_ROUND))
        finally:
            while self.active:
                time.sleep(0.02)
                self._tend()

    def _round(self, most: int) -> None:
        faults, size = [], min(most, self.count - self.begun)
        for _ in range(2 * size):
            self._tend()
            if len(faults) < size and (fault := self._next()):
                faults.append(fault)
                self._begin(fault)
                time.sleep(self.random.uniform(0, 0.12))
        if not faults:
            return time.sleep(0.05)
        self.on_round(self.begun, faults)
        concurrent.futures.wait([task for fault, task in self.active.items() if not fault.is_slow], 0.6)
        self.rounds[self._await_work()] += 1

    def _next(self) -> Fault | None:
        """A fault whose target is taken waits its turn. But a pause or a cut is traded for one that can begin."""
        if self.begun + len(self.waiting) < self.count:
            self.waiting.append(next(self.cards))
        taken = list(self.active)
        for fault in self.waiting:
            obstacles = [each for each in taken if clash(fault, each)]
            if not obstacles:
                self.waiting.remove(fault)
                return fault
            if fault.kind in BRIEF and self.count > len(DECK):
                for spare in itertools.islice(self.spares, 5):
                    if not any(clash(spare, each) for each in taken):
                        self.waiting.remove(fault)
                        return spare
            if fault.is_slow and not any(each.is_slow for each in obstacles):
                taken.append(fault)  # or quick faults could keep it waiting for ever
        return None

    def _begin(self, fault: Fault) -> None:
        if fault.kind == "stall":
            seconds = self.random.choice(STALL_SECONDS)
        elif fault.is_slow:
            seconds = self.random.uniform(1, 3)
        else:
            seconds = self.random.uniform(*((0.05, 0.6) if self.random.random() < 0.995 else (3, 6)))
        # Now and then the next fault may find a program that is still starting.
        settle = fault.kind not in BRIEF and self.random.random() < 0.9
        self.active[fault] = self.fleet.threads.submit(
            inflict, self.fleet, self.ledger, fault, seconds, settle
        )
        self.begun += 1

    def _await_work(self) -> str:
        enough, began = self.ledger.size() + WORK_BETWEEN_ROUNDS, time.monotonic()
        while self.ledger.size() < enough:
            self._tend()
            waited = time.monotonic() - began
            if waited > 2 and any(fault.holds_clients_up for fault in self.active):
                return "while clients waited out a stall or a destroyed host"
            if waited > PATIENCE_SECONDS:
                self.ledger.surprise(f"the clients got no work done for {PATIENCE_SECONDS} s")
            if waited > PATIENCE_SECONDS or self.stop.is_set():
                return "followed by nothing"
            time.sleep(0.02)
        return "followed by acknowledged work"

    def _tend(self) -> None:
        """Forgets the faults that are over, and starts any program that has ended by itself."""
        self.active = {fault: task for fault, task in self.active.items() if not task.done()}
        taken = {fault.targets[0] for fault in self.active if fault.kind != "cut"}
        for node in self.fleet.nodes:
            if node.name not in taken and not node.running:
                if node is not self.fleet.database:  # which gives up if its disk is full while it recovers
                    self.ledger.surprise(
                        f"{node.name} ended with {node.process.returncode}: {node.latest_output()[-300:]}"
                    )
                node.start()
