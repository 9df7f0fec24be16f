#!/bin/sh
# Runs jobs under prove, which takes these arguments. The jobs share a folder of templates that lasts for this run
# (see tests/e2e/harness/templates.py).
set -eu
PADDOCK_TEMPLATES=$(mktemp -d -t paddock-templates-XXXXXXXX)
export PADDOCK_TEMPLATES
trap 'rm -rf "$PADDOCK_TEMPLATES"' EXIT
trap 'exit 130' INT TERM HUP
prove --norc --timer --exec tests/job.sh "$@"
