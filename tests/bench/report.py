"""Fills the tables of docs/performance.md, and draws docs/performance.svg, from the saved results."""

import html
import math
import re

import results

LABELS, HALF, LINE, TOP = 470, 190, 24, 44  # pixels
WIDEST = 8  # the ends of the axis, as a multiple of the target


def bar(row, y):
    """Its length is how many times better or worse than its target the ratio is, on a logarithmic scale."""
    margin = row["value"] / row["bound"] if row["relation"] == "at least" else row["bound"] / row["value"]
    length = max(-1, min(1, math.log(margin, WIDEST))) * HALF
    middle, met = LABELS + HALF, results.is_met(row)
    figure = f"{results.number(row['value'])} ({row['relation']} {row['bound']})"
    return (
        f'<text x="{LABELS - 10}" y="{y + 13}" text-anchor="end">{html.escape(row["title"].replace("`", ""))}</text>'
        f'<rect x="{middle + min(0, length):.0f}" y="{y}" width="{max(1, abs(length)):.0f}" height="17" '
        f'fill="{"#2b7a78" if met else "#c8553d"}"/>'
        f'<text x="{middle + (-6 if met else 6)}" y="{y + 13}" text-anchor="{"end" if met else "start"}">'
        f"{figure}</text>"
    )


def chart(rows):
    width, height = LABELS + 2 * HALF + 40, TOP + LINE * len(rows) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" '
        'font-size="13" fill="#222"><title>Each ratio against its target</title>',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
    ]
    for times, label in (1 / 4, "4× worse"), (1, "target"), (4, "4× better"):
        x = round(LABELS + HALF + math.log(times, WIDEST) * HALF)
        parts.append(f'<path d="M{x} {TOP - 10}V{height - 8}" stroke="{"#222" if times == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x}" y="{TOP - 18}" text-anchor="middle">{label}</text>')
    parts += [bar(row, TOP + LINE * index) for index, row in enumerate(rows)]
    return "\n".join([*parts, "</svg>\n"])


def fill(page, name, text):
    pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    return pattern.sub(lambda found: f"{found[1]}{text}\n{found[2]}", page)


def main():
    path = results.ROOT / "docs/performance.md"
    pairs, density, trees = map(results.read, ["pairs", "density", "trees"])
    if not pairs["rows"] and not density["rows"] and not trees["rows"]:
        raise SystemExit("there are no results: run `make bench` or `make bench-density` first")
    page = path.read_text()
    if pairs["rows"]:
        path.with_suffix(".svg").write_text(chart([row for row in pairs["rows"] if row["bound"]]))
        picture = "![Each ratio against its target](performance.svg)"
        page = fill(
            page, "pairs", f"On {pairs['hardware']}.\n\n{picture}\n\n{results.pairs_table(pairs['rows'])}"
        )
    if density["rows"]:
        page = fill(page, "density", f"On {density['hardware']}.\n\n{results.density_table(density['rows'])}")
    if trees["rows"]:
        page = fill(page, "trees", f"On {trees['hardware']}.\n\n{results.pairs_table(trees['rows'])}")
    path.write_text(page)


if __name__ == "__main__":
    main()
