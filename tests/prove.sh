#!/bin/sh
# Runs jobs under prove, which takes these arguments. The jobs share a folder of templates that lasts for this run
# (see tests/e2e/harness/templates.py). The end-to-end failures are repeated in brief at the end, where a reader looks.
set -eu
PADDOCK_TEMPLATES=$(mktemp -d -t paddock-templates-XXXXXXXX)
PADDOCK_FAILURES=$(mktemp -t paddock-failures-XXXXXXXX)
export PADDOCK_TEMPLATES PADDOCK_FAILURES
trap 'cat "$PADDOCK_FAILURES" >&2; rm -rf "$PADDOCK_TEMPLATES" "$PADDOCK_FAILURES"' EXIT
trap 'exit 130' INT TERM HUP
prove --norc --timer --exec tests/job.sh "$@"
