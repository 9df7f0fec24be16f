"""Rows of results: how they are judged, shown, and kept in build/bench/."""

import json
import os
import platform
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def row(title, value, relation=None, bound=None, **details):
    """A figure, with its target if it has one."""
    return {"title": title, "value": value, "relation": relation, "bound": bound} | details


def is_met(row):
    return row["value"] <= row["bound"] if row["relation"] == "at most" else row["value"] >= row["bound"]


def verdict(row):
    if not row["relation"]:
        return ""
    return f"{row['relation']} {row['bound']}: {'met' if is_met(row) else '**missed**'}"


def table(head, lines):
    lines = [head, ["---"] * len(head), *lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def pairs_table(rows):
    return table(
        ["work", "Paddock", "beside", "ratio", "target"],
        [[row["title"], row["ours"], row["theirs"], number(row["value"]), verdict(row)] for row in rows],
    )


def density_table(rows):
    return table(
        ["what", "figure", "target"], [[row["title"], number(row["value"]), verdict(row)] for row in rows]
    )


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    kernel = ".".join(platform.release().split(".")[:2])
    cgroups = "v2" if Path("/sys/fs/cgroup/cgroup.controllers").exists() else "v1"
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB of memory, "
        f"Linux {kernel} with cgroups {cgroups}"
    )


def read(name):
    path = ROOT / f"build/bench/{name}.json"
    return json.loads(path.read_text()) if path.exists() else {"rows": []}


def save(name, rows, scale):
    """Rows replace those of the same title, so a part can be run again alone. A scaled run is only a trial."""
    if scale != 1:
        return
    merged = {row["title"]: row for row in read(name)["rows"] + rows}
    saved = {"hardware": hardware(), "rows": list(merged.values())}
    (ROOT / f"build/bench/{name}.json").write_text(json.dumps(saved, indent=2) + "\n")
