#!/usr/bin/env python3
"""Checks that each folder of C code uses only the folders below it, and that modules form no circle.

    make programs && tests/lint/layers.py [PREFIX...]

Run it from the top of the tree. With prefixes, it shows only the faults that involve a file under one of them.
It reads the symbols of the built objects as well as the includes, so it sees a call whichever header declares it.
"""

import re
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

# Each program's layers, from the top down. Folders that share a layer may not use each other. A name that ends in
# /** takes in its subfolders. Every program may use common, whose public headers are in include/paddock.
LAYERS = {
    "server": [
        "server",
        "server/adapters/e2b server/adapters/mcp",
        "server/api/**",
        "server/workers server/store server/webhooks",
        "server/call",
        "server/database",
        "server/base",
    ],
    "worker": [
        "worker",
        "worker/control",
        "worker/sandbox",
        "worker/runtime",
        "worker/trees",
        "worker/images worker/disks worker/egress worker/proxy",
        "worker/uplink worker/inspect worker/network",
        "worker/base",
    ],
    "guest": ["worker/guest", "worker/guest/files worker/guest/code"],
    "cli": ["cli", "cli/commands", "cli/admin", "cli/terminal", "cli/client"],
    "common": ["common/manifest common/skill", "common/http", "common/protocol", "common/net", "common/base"],
}
ROOTS = ("cli", "common", "include", "server", "worker")
PUBLIC = "include/paddock/"


class Place(NamedTuple):
    program: str
    depth: int
    folder: str


class Use(NamedTuple):
    user: str
    used: str
    symbol: str | None  # None for an include

    def __str__(self) -> str:
        how = f"uses {self.symbol} of" if self.symbol else "includes"
        return f"{self.user} {how} {self.used}"


class Fault(NamedTuple):
    files: list[str]
    message: str


def place_of(path: str) -> Place | None:
    folder = PurePath(path.replace(PUBLIC, "common/", 1)).parent
    for program, layers in LAYERS.items():
        for depth, layer in enumerate(layers):
            for name in layer.split():
                if str(folder) == name or (name.endswith("/**") and folder.is_relative_to(name[:-3])):
                    return Place(program, depth, name)
    return None


def includes(files: dict[str, Place]) -> Iterator[Use]:
    for path in files:
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', Path(path).read_text(), re.MULTILINE):
            for folder in (Path(path).parent, "include", "."):
                header = Path(folder, name).resolve()
                if (
                    header.is_relative_to(Path.cwd())
                    and (used := str(header.relative_to(Path.cwd()))) in files
                ):
                    yield Use(path, used, None)
                    break


def symbols(options: str, files: Iterable[str]) -> list[tuple[str, str]]:
    """Gives the pairs of file and symbol that nm lists."""
    command = ["nm", "--portability", "--print-file-name", "--quiet", *options.split(), *files]
    listing = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return re.findall(r"^(\S+): ([^ @]+)", listing, re.MULTILINE)


def references(files: dict[str, Place]) -> Iterator[Use]:
    sources = {
        f"build/obj/{'static/' if place.program == 'guest' else ''}{path[:-2]}.o": path
        for path, place in files.items()
        if path.endswith(".c")
    }
    if not sources or not all(Path(built).exists() for built in sources):
        sys.exit("not every source has its object in build/obj: run `make programs` first")
    # A program may replace a function of the C library, as the guest does. That is no use of the program.
    libc = subprocess.check_output(["cc", "-print-file-name=libc.so.6"], text=True).strip()
    standard = {symbol for _, symbol in symbols("--dynamic --defined-only", [libc])}
    definers: dict[str, list[str]] = {}
    for built, symbol in symbols("--extern-only --defined-only", sources):
        definers.setdefault(symbol, []).append(sources[built])
    for built, symbol in symbols("--undefined-only", sources):
        if symbol in definers and symbol not in standard:
            # Two programs may define the same name. The linker takes the program's own, and then common's.
            path = sources[built]
            own = [other for other in definers[symbol] if files[other].program == files[path].program]
            shared = [other for other in definers[symbol] if files[other].program == "common"]
            yield Use(path, (own or shared or definers[symbol])[0], symbol)


def wrong_way(use: Use, user: Place, used: Place) -> str | None:
    if user.program != used.program:
        if used.program != "common":
            return "in another program"
        return None if use.symbol or use.used.startswith(PUBLIC) else "private to common"
    if used.depth < user.depth:
        return "above it"
    return "beside it" if used.depth == user.depth and used.folder != user.folder else None


def shortest_circle(start: str, graph: dict[str, dict[str, Use]]) -> list[Use]:
    seen = set()
    paths = deque([use] for use in graph[start].values())
    while paths:
        path = paths.popleft()
        last = path[-1].used
        if last == start:
            return path
        if last not in seen:
            seen.add(last)
            paths.extend([*path, use] for use in graph.get(last, {}).values())
    return []


def circles(uses: list[Use]) -> Iterator[Fault]:
    """Gives the shortest circle through each module that is on one."""
    graph: dict[str, dict[str, Use]] = {}
    for use in uses:
        if use.symbol:
            graph.setdefault(use.user, {}).setdefault(use.used, use)
    found = {frozenset(circle): circle for start in graph if (circle := shortest_circle(start, graph))}
    for circle in found.values():
        yield Fault([use.user for use in circle], "a circle: " + "; ".join(map(str, circle)))


def faults() -> Iterator[Fault]:
    files = {}
    for path in sorted(str(source) for root in ROOTS for source in Path(root).rglob("*.[ch]")):
        if place := place_of(path):
            files[path] = place
        else:
            yield Fault([path], f"{path} is in a folder that tests/lint/layers.py does not name")
    # A use that goes the wrong way is reported once, and not again for each circle that it closes.
    allowed = []
    for use in (*includes(files), *references(files)):
        if why := wrong_way(use, files[use.user], files[use.used]):
            yield Fault([use.user, use.used], f"{use}, which is {why}")
        else:
            allowed.append(use)
    yield from circles(allowed)


def main() -> int:
    prefixes = tuple(sys.argv[1:]) or ("",)
    shown = [fault for fault in faults() if any(path.startswith(prefixes) for path in fault.files)]
    for fault in shown:
        print(fault.message)
    return 1 if shown else 0


if __name__ == "__main__":
    sys.exit(main())
