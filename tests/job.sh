#!/bin/sh
# Runs one of prove's jobs from the top of the tree, and prints TAP. tests/tests.mk lists the jobs.
set -eu
job=$1
export PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tests/e2e

# Makes one test of a command that does not speak TAP. A compiler's notes, three lines each, would drown its errors.
one_test() {
    echo 1..1
    if said=$("$@" 2>&1); then
        echo "ok 1 - $job"
    else
        echo "not ok 1 - $job"
        printf '%s\n' "$said" | awk '/: note: / { rest = 3 } /: error: / { rest = 0 } rest-- <= 0' | tail -n 150 | sed 's/^/# /' >&2
    fi
}

# tests/fuzz/NAME/ may hold seeds, and tests/fuzz/NAME.dict a dictionary. A failing input is kept beside the program.
fuzz() {
    name=tests/fuzz/${job##*/}
    corpus=$(mktemp -d)
    trap 'rm -rf "$corpus"' EXIT
    set -- -max_total_time="${FUZZ_SECONDS:-2}" -seed="${FUZZ_SEED:-1}" -timeout=20 -artifact_prefix="$job-" "$corpus"
    [ ! -d "$name" ] || set -- "$@" "$name"
    [ ! -f "$name.dict" ] || set -- "$@" -dict="$name.dict"
    one_test "$job" "$@"
}

# The job is BUILD/tests/e2e/test_NAME.py. pytest's own report, with each test's time, is kept as BUILD/test_NAME.log.
e2e() {
    export PADDOCK_BUILD="${job%%/tests/*}"
    log=$PADDOCK_BUILD/$(basename "$job" .py).log
    exec build/venv/bin/python -m pytest "${job#"$PADDOCK_BUILD"/}" --durations=0 --tap=3 3>&1 >"$log"
}

case $job in
lint/*) one_test tests/lint/lint.sh "${job#lint/}" ;;
*/tests/e2e/*.py) e2e ;;
*/unit/*) exec "$job" ;;
*/fuzz/*) fuzz ;;
*.sql) exec build/venv/bin/python -m harness.pgtap "$job" ;;
*)
    echo "Bail out! tests/job.sh does not know $job"
    exit 2
    ;;
esac
