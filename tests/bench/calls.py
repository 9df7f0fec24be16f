"""File calls and commands' output on one stack, which is of this build or of the release."""

import json
import random
import time

from rig import BUILD, Rig, Stack, Turn, expect, load

OUTPUT_BYTES = 8 * 2**20


class Calls:
    def __init__(self, rig: Rig, stack: Stack) -> None:
        self.rig, self.stack, self.scope = rig, stack, stack.tenant().scope()
        self.files = f"{self.scope.path}/files"
        self.put("small", b"x" * 4096)

    def put(self, name: str, content: bytes, **query: str) -> None:
        expect(self.scope.put("/files", params={"path": f"/workspace/{name}"} | query, content=content))

    def load(self, count: int, *arguments: str) -> Turn:
        return lambda: load(self.scope.client, f"--count={self.rig.scaled(count)}", *arguments)

    def stat(self) -> Turn:
        return self.load(200, "post", f"{self.files}/stat", '{"path":"/workspace/small"}')

    def read(self) -> Turn:
        return self.load(200, "get", f"{self.files}?path=/workspace/small")

    def write(self) -> Turn:
        return self.load(100, "put", f"{self.files}?path=/workspace/written", "y" * 4096)

    def output(self, accept: str) -> Turn:
        dice = random.Random(1)
        words = ["".join(dice.choices("etaoinshrdlucmfp", k=dice.randint(2, 10))) for _ in range(2000)]
        text = "".join(" ".join(dice.choices(words, k=10)) + "\n" for _ in range(OUTPUT_BYTES // 60))
        self.put("text", text[:OUTPUT_BYTES].encode())
        body = json.dumps({"argv": ["cat", "text"]})
        return self.load(2, "drain", f"{self.scope.path}/commands", body, accept, str(OUTPUT_BYTES))

    def wal_position(self) -> int:
        return int(self.stack.sql("select pg_current_wal_insert_lsn() - '0/0' as position")[0]["position"])

    def lines(self) -> Turn:
        """Its times are from the printing of each line until a streaming client has it."""
        self.put("ticker", (BUILD / "bench/ticker").read_bytes(), mode="755")
        count = self.rig.scaled(2000)

        def turn() -> dict:
            before, delays, size, rest = self.wal_position(), [], 0, b""
            for event in self.scope.stream(["./ticker", str(count)]):
                if event.event == "stdout":
                    now, size = time.monotonic(), size + len(event.bytes)
                    *lines, rest = (rest + event.bytes).split(b"\n")
                    delays += [(now - float(line.split()[0])) * 1000 for line in lines]
            assert len(delays) == count
            return {"ms": delays, "wal": (self.wal_position() - before) / size}

        return turn
