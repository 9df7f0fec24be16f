#!/bin/sh
# What `make demo` runs, as root: a tour of Paddock on a stack that is removed afterwards. Nothing leaves loopback.
# shellcheck disable=SC2016 # the sandbox's shell expands what is in single quotes
set -eu
PATH=$(cd "${PADDOCK_BUILD:-$(dirname "$0")/../build}" && pwd):$PATH
unset PADDOCK_DATABASE_URL
dir=$(mktemp -d /var/tmp/paddock-demo.XXXXXX)
origin='' forge='' stack='' held=''

stop() {
    [ -z "$1" ] || ! kill "$1" 2>/dev/null || wait "$1" 2>/dev/null
}

clean_up() {
    status=$?
    stop "$held" || true
    stop "$origin" || true
    stop "$forge" || true
    stop "$stack" || status=1
    rm -rf --one-file-system "$dir"
    [ $status != 0 ] || printf '\nThat stack is gone. `make run` starts one to keep.\n'
    exit $status
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

step() {
    if [ -t 1 ]; then printf '\n\033[1m%s\033[0m\n' "$*"; else printf '\n%s\n' "$*"; fi
}

announce() {
    printf '$'
    for word; do
        case $word in *' '*) printf " '%s'" "$word" ;; *) printf ' %s' "$word" ;; esac
    done
    echo
}

show() {
    announce "$@"
    "$@"
}

quietly() {
    announce "$@"
    "$@" >/dev/null
}

# The URL goes in the environment in parts, to keep its password out of the process list.
query() {
    echo "sql> $1"
    password=${PADDOCK_DATABASE_URL#*//*:}
    PGPASSWORD=${password%@*} psql --no-psqlrc --pset pager=off --pset footer=off --command "$1" \
        "postgresql://postgres@${PADDOCK_DATABASE_URL#*@}"
}

# Waits until a command succeeds; fails if the process $1 ends first.
await() {
    process=$1
    shift
    for _ in $(seq 3000); do
        ! "$@" || return 0
        kill -0 "$process" 2>/dev/null || return 1
        sleep 0.1
    done
    return 1
}

origin_answers() {
    [ "$(curl --silent --noproxy '*' --max-time 2 "http://127.0.0.1:$port/forecast")" = "$forecast" ]
}

# A web server that stands in for the internet. It cannot choose its own port, so try a few.
start_origin() {
    forecast="Sunny, says the origin."
    mkdir "$dir/www"
    echo "$forecast" >"$dir/www/forecast"
    for port in $(shuf -i 20000-30000 -n 10); do
        busybox httpd -f -p "127.0.0.1:$port" -h "$dir/www" &
        origin=$!
        ! await "$origin" origin_answers || return 0
    done
    return 1
}

forge_answers() {
    curl --silent --noproxy '*' --max-time 2 --output /dev/null --cacert "$dir/forge/host.crt" \
        --resolve "git.example:$forge_port:127.0.0.1" "https://git.example:$forge_port/"
}

# A Git host behind TLS, with one private repository.
start_forge() {
    mkdir -p "$dir/forge/cgi-bin"
    echo "forge_$(openssl rand -hex 20)" >"$dir/token"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=git.example \
        -addext subjectAltName=DNS:git.example -keyout "$dir/forge/host.key" -out "$dir/forge/host.crt" 2>/dev/null
    git init --quiet --bare --initial-branch main "$dir/forge/app.git"
    echo "/:agent:$(cat "$dir/token")" >"$dir/forge/httpd.conf"
    printf '#!/bin/sh\nGIT_PROJECT_ROOT=%s GIT_HTTP_EXPORT_ALL=1 exec git http-backend\n' "$dir/forge" >"$dir/forge/cgi-bin/git"
    chmod +x "$dir/forge/cgi-bin/git"
    for forge_port in $(shuf -i 20000-30000 -n 10); do
        socat "OPENSSL-LISTEN:$forge_port,bind=127.0.0.1,fork,verify=0,cert=$dir/forge/host.crt,key=$dir/forge/host.key" \
            "EXEC:busybox httpd -i -h $dir/forge -c $dir/forge/httpd.conf" 2>/dev/null &
        forge=$!
        ! await "$forge" forge_answers || return 0
    done
    return 1
}

# Runs a command that will be held, until its approval is there.
hold() {
    announce "$@"
    "$@" </dev/null &
    held=$!
    await "$held" find_approval
    show paddock approvals list --state pending
}

decide() {
    quietly paddock approvals decide "$approval" "$1"
    wait "$held"
    held=''
}

find_approval() {
    approval=$(paddock approvals list --state pending --json | jq -r '(.items? // .)[0].id // empty')
    [ -n "$approval" ]
}

step "Starting PostgreSQL, a server and a worker"
start_origin
start_forge
paddock dev --dir "$dir/stack" --listen 127.0.0.1:0 --pin "weather.example=127.0.0.1:$port" \
    --pin "git.example=127.0.0.1:$forge_port" --worker-flag="--egress-ca-file=$dir/forge/host.crt" >/dev/null &
stack=$!
await "$stack" test -f "$dir/stack/env" || {
    echo "The stack did not start. \`sudo build/paddock doctor\` says what this host lacks." >&2
    exit 1
}
while IFS= read -r setting; do export "${setting?}"; done <"$dir/stack/env"
echo "Ready at $PADDOCK_URL"

step "1. Each conversation gets a scope: a private workspace and a sandbox. Output is streamed."
show paddock run --thread demo -- sh -c 'id; for n in 1 2 3; do echo "line $n" | tee -a notes; sleep 0.3; done'

step "2. The scope keeps its files. Another scope does not see them."
show paddock run --thread demo -- wc -l notes
show paddock run --thread other -- find /workspace

step "3. Nothing leaves without a rule or a person's consent. This download is held."
hold paddock run --thread demo -- wget -q -O - http://weather.example/forecast

step "4. A person allows it, and the same command goes on."
decide allow_temporary

step "5. An agent uses a token that it cannot read. It may fetch one repository, and a push needs a yes."
paddock image add git "$("$(dirname "$0")/demo-image.sh" "$dir/image")" >/dev/null
quietly paddock secret put forge --host git.example --basic-user agent <"$dir/token"
repository=/cgi-bin/git/app.git
quietly paddock scope create --thread coder --image git --secret forge --allow git.example \
    --request "allow GET git.example$repository/info/refs" --request "allow POST git.example$repository/git-upload-pack" \
    --request "prompt POST git.example$repository/git-receive-pack"
show paddock run --thread coder -- sh -c "git clone -q https://git.example$repository . && git commit -q --allow-empty -m Hello"
hold paddock run --thread coder -- git push origin HEAD:main
decide allow_once
echo "The host now has: $(git -C "$dir/forge/app.git" log --format=%s main)"
found=$(paddock run --thread coder -- sh -c \
    'grep -rlsE "forge_[0-9a-f]{40}" /proc/[0-9]*/environ /proc/[0-9]*/cmdline /.paddock/trust /etc /home /tmp /workspace; true')
if [ -n "$found" ]; then
    echo "The token is in the sandbox: $found" >&2
    exit 1
fi
echo "The token is in none of the sandbox's variables, processes or files."

step "6. It is all in PostgreSQL, for dashboards and auditors."
query "select command, state, exit_code from reporting.commands order by started_at"
query "select host, port, state, decision from reporting.approvals"
query "select method, path, status, verdict, secret from reporting.requests order by started_at"
query "select role, action, decision, reason from reporting.authorization_decisions order by created_at desc limit 4"
