"""Lists and lookups through the API, at 10,000 scopes and at 100,000, with ten commands in each."""

import http.client
import statistics
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import Stack, bulk

SIZES = 10_000, 100_000


def median_ms(stack, key, path):
    connection, times = http.client.HTTPConnection(stack.listen), []
    for _ in range(200):
        began = time.perf_counter()
        connection.request("GET", path, headers={"Authorization": f"Bearer {key}"})
        response = connection.getresponse()
        body = response.read()
        times.append((time.perf_counter() - began) * 1000)
        assert response.status == 200, body
    return statistics.median(times)


def measure(stack, model):
    routes, times = bulk.routes(), {}
    for operation, params, _ in bulk.lookups(stack, model):
        if routes[operation]["method"] == "GET":
            query = {name: value for name, value in params.items() if name not in ("id", "scope")}
            path = f"{routes[operation]['path'].format(**params)}?{urlencode(query)}"
            title = " ".join(
                [operation, *(f"{name}={str(value)[:8]}" for name, value in query.items() if name != "limit")]
            )
            times[title] = median_ms(stack, model.client.key, path)
    return times, max(rows.total() for rows in bulk.rows_read(stack, model).values())


def main():
    with tempfile.TemporaryDirectory(prefix="paddock-bench-", dir="/var/tmp") as folder:
        stack = Stack(folder).start()
        try:
            model, results = stack.tenant().scope(), []
            for first, last in zip((0, *SIZES), SIZES, strict=False):
                bulk.fill(stack, model, first + 1, last)
                results.append(measure(stack, model))
        finally:
            stack.stop()
    (small, small_rows), (large, large_rows) = results
    print(f"\n{'median ms, pages of 20, at this many scopes':46}{SIZES[0]:>9,}{SIZES[1]:>9,}{'ratio':>7}")
    for title, ms in small.items():
        print(f"{title:46}{ms:9.2f}{large[title]:9.2f}{large[title] / ms:7.2f}")
    print(f"{'most rows that any request reads':46}{small_rows:9}{large_rows:9}")


if __name__ == "__main__":
    main()
