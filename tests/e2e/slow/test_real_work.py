"""Large programs work under the default limits, and size their thread pools by the scope's."""

import os

from harness import expect

COUNTERS = {
    "count.c": '#include <omp.h>\n#include <stdio.h>\nint main(void) { printf("%d\\n", omp_get_max_threads()); }',
    "count.go": 'package main\nimport ("fmt"; "runtime")\nfunc main() { fmt.Println(runtime.GOMAXPROCS(0)) }',
    "Count.java": "class Count { public static void main(String[] words) {"
    " System.out.println(Runtime.getRuntime().availableProcessors()); } }",
    "count.py": 'import numpy, os\nprint(len(os.listdir("/proc/self/task")), os.cpu_count())',
}


def test_thread_pools_follow_cpus(tenant, programs):
    assert len(os.sched_getaffinity(0)) > 1, "this test needs a host with two processors"
    scope = tenant.scope(image=programs)
    for name, text in COUNTERS.items():
        expect(scope.put("/files", params={"path": f"/workspace/{name}"}, content=text))
    scope.sh("gcc -fopenmp count.c -o omp && go build -o go-count count.go && javac Count.java")
    for cpus in 1, 2:
        expect(scope.patch(json={"limits": {"cpus": cpus}}))
        counts = scope.sh("nproc && ./omp && ./go-count && java Count && python3 count.py")
        assert counts.split() == [str(cpus)] * 6


def test_three_browsers_fit_the_defaults(tenant, programs):
    scope = tenant.scope(image=programs)
    page = "data:text/html,<script>document.write(6*7)</script>"
    browse = f"chromium --headless --no-sandbox --user-data-dir=/tmp/$n --dump-dom '{page}'"
    record = scope.run(f"for n in 1 2 3; do {browse} & done; wait")
    assert (record["stdout"].count("<body>42"), record["limits_hit"]) == (3, []), record["stderr"]
    expect(scope.patch(json={"limits": {"pids": 32}}))
    assert scope.run(f"n=4; timeout 20 {browse}")["limits_hit"] == ["pids"]
