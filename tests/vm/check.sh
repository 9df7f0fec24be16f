#!/bin/sh
# Runs as root in the virtual machine: installs paddock.deb as docs/operations.md says, and checks it. Prints TAP.
# shellcheck disable=SC2016 # sandboxes expand their own commands
set -u
CGROUP=/sys/fs/cgroup/system.slice/paddock-sandboxes.service
count=0

# Runs a function in a shell of its own, where the first command that fails ends it.
check() {
    count=$((count + 1))
    (
        set -ex
        "$1"
    ) >trace 2>&1 </dev/null
    status=$?
    [ $status = 0 ] || printf 'not '
    echo "ok $count - ${runtime:+$runtime: }$(echo "$1" | tr _ ' ')"
    [ $status = 0 ] || { tail -n 20 trace && journalctl -n 20 -o cat -u 'paddock-*'; } | cut -c-600 | sed 's/^/# /'
    return $status
}

await() {
    for _ in $(seq 120); do
        ! "$@" || return 0
        sleep 1
    done
    return 1
}

api() {
    curl -sS --fail-with-body -H "Authorization: Bearer $PADDOCK_KEY" "$PADDOCK_URL/v1$1" ${2:+--json "$2"}
}

# Runs shell text in the scope, and prints the command's record. $2 has more fields, as JSON.
run() {
    api "/scopes/$(cat scope)/commands" "$(jq -cn --arg command "$1" "{\$command, ${2:-}}")"
}

holds() {
    jq -en "input | debug | $1"
}

sandbox_cgroup() {
    echo "$CGROUP"/paddock-*-"$(cat scope)"
}

restart_worker() {
    "$@"
    started=$(date +%s)
    await worker_is_back
}

worker_is_back() {
    paddock worker list --json | jq -e ".items[0].seen_at[:19] + \"Z\" | fromdate > $started + 1"
}

nothing_is_left() {
    [ -z "$(pgrep -f '^/[^ ]*/guest')$(losetup -a)$(find /sys/fs/cgroup -name 'paddock-????????-*')" ]
}

the_host_has_systemd_and_only_cgroup_v2() {
    [ "$(stat -fc %T /sys/fs/cgroup)" = cgroup2fs ]
    [ "$(cat /proc/1/comm)" = systemd ]
}

the_package_installs() {
    dpkg -i paddock.deb
    await pg_isready
    runuser -u postgres -- psql -c "create role keeper login createrole password 'test'" -c 'create database paddock owner keeper'
    PADDOCK_DATABASE_URL=postgresql://keeper:test@127.0.0.1/paddock paddock init
    echo PADDOCK_STORE=/var/lib/paddock/store >>/etc/paddock/server.env
    systemctl enable --now paddock-server paddock-worker
}

an_image_and_a_tenant_are_added() {
    restart_worker true
    paddock image add busybox "$(/usr/share/paddock/images/busybox.sh /var/lib/paddock/images/busybox)" --default
    paddock tenant create acme --json | jq -er .key >key
}

a_private_registry_is_read_after_the_manuals_login() {
    perl -e 'print "robot:", crypt("secret", q($2b$04$) . "." x 22), "\n"' >/etc/docker/registry/htpasswd
    printf '%s\n' 'version: 0.1' 'http: {addr: "127.0.0.1:5000"}' 'storage: {filesystem: {rootdirectory: /var/lib/docker-registry}}' \
        'auth: {htpasswd: {realm: test, path: /etc/docker/registry/htpasswd}}' >/etc/docker/registry/config.yml
    systemctl restart docker-registry
    await curl -s 127.0.0.1:5000
    cp -r /var/lib/paddock/images/busybox private
    umoci config --image "private:$(umoci ls --layout private)" --config.env PRIVATE=yes
    skopeo copy --dest-tls-verify=false --dest-creds robot:secret oci:private docker://127.0.0.1:5000/app:1
    if paddock image add private 127.0.0.1:5000/app:1; then false; fi
    echo secret | skopeo login --authfile /var/lib/paddock/worker/registry-auth.json --tls-verify=false -urobot --password-stdin 127.0.0.1:5000
    paddock image add private 127.0.0.1:5000/app:1
}

the_host_has_terminals_for_many_sandboxes() {
    [ "$(cat /proc/sys/kernel/pty/max)" = 1048576 ]
}

doctor_is_content() {
    paddock doctor --runtime "$runtime"
}

a_command_runs_in_the_delegated_cgroup() {
    echo "PADDOCK_RUNTIME=$runtime" >>/etc/paddock/worker.env
    restart_worker systemctl restart paddock-worker
    api /scopes "{\"thread_id\": \"$runtime\", \"limits\": {\"memory_mb\": 64, \"pids\": 24, \"cpus\": 0.9}}" | jq -er .id >scope
    run 'echo hello >note; cat note' | holds '.stdout == "hello\n"'
    holds ".runtime | endswith(\"$runtime\")" <"/var/lib/paddock/worker/run/$(cat scope)/record.json"
    [ -d "$(sandbox_cgroup)" ]
}

usage_is_the_kernels() {
    run 'timeout 5 sh -c "while :; do :; done"'
    await cpu_time_agrees
    api "/scopes/$(cat scope)/metrics" | holds '.items[-1] | .memory_bytes > 0 and .processes > 0 and .disk_bytes > 0'
}

cpu_time_agrees() {
    used=$(sed -n 's/^usage_usec //p' "$(sandbox_cgroup)/cpu.stat")
    api "/usage?scope_id=$(cat scope)" | holds ".items[0].cpu_seconds * 1e6 / $used | . > 0.98 and . < 1.02"
}

the_memory_limit_holds() {
    run 'exec dd if=/dev/zero of=/dev/null bs=16M count=1' | holds '.exit_code == 0'
    run 'exec dd if=/dev/zero of=/dev/null bs=256M count=1' | holds '.exit_code == 137 and .oom_killed'
    run 'cat note' | holds '.stdout == "hello\n"'
}

the_pid_limit_holds() {
    run 'for i in $(seq 100); do sleep 900 & done' | holds '.stderr | contains("fork")'
    [ "$(cat "$(sandbox_cgroup)/pids.current")" -le 25 ]
    [ "$(cat "$(sandbox_cgroup)/pids.max")" -le 128 ]
    run 'kill -9 -1'
}

a_program_that_ignores_the_proxy_is_judged_by_name() {
    run 'wget -Y off -qO- http://denied.test/' 'interactive: false' | holds '.stderr | contains("403")'
}

a_sandbox_sleeps_and_wakes_with_its_processes() {
    run 'sleep 900 >/dev/null 2>&1 &'
    api "/scopes/$(cat scope)/pause" '{"keep_processes": true}' | holds .sandbox.asleep
    grep -x 'frozen 1' "$(sandbox_cgroup)/cgroup.events"
    api "/scopes/$(cat scope)/resume" '{}'
    run 'killall sleep' | holds '.exit_code == 0 and (.restarted | not)'
}

a_checkpoint_of_a_busy_sandbox_is_put_back() {
    run 'echo saved >undone; (while :; do echo line >>log; usleep 10000; done) >/dev/null 2>&1 &'
    taken=$(api "/scopes/$(cat scope)/checkpoints" '{}' | jq -er .id)
    run 'echo later >undone'
    api "/scopes/$(cat scope)/restore" "{\"checkpoint_id\": \"$taken\"}"
    run 'cat undone' | holds '.stdout == "saved\n"'
}

# The command waits for a file, which the next worker's command makes.
survives() {
    id=$(run 'echo before; until rm go 2>/dev/null; do sleep 1; done; cat note' 'background: true' | jq -er .id)
    await has_begun
    old=$(systemctl show -P MainPID paddock-worker)
    restart_worker "$@"
    [ "$(systemctl show -P MainPID paddock-worker)" != "$old" ]
    run 'touch go' | holds '.exit_code == 0'
    api "/commands/$id?wait=60" | holds '.exit_code == 0 and .stdout == "before\nhello\n"'
}

has_begun() {
    api "/commands/$id" | holds '.stdout == "before\n"'
}

a_command_survives_a_worker_restart() {
    survives systemctl restart paddock-worker
}

a_command_survives_a_killed_worker() {
    survives systemctl kill --signal KILL paddock-worker
}

a_command_survives_a_package_upgrade() {
    survives dpkg -i paddock.deb
}

the_limits_outlast_all_that() {
    [ "$(cat "$(sandbox_cgroup)/cpu.max")" = "90000 100000" ]
    the_memory_limit_holds
}

stopping_the_sandboxes_leaves_only_their_files() {
    if nothing_is_left; then false; fi
    systemctl stop paddock-sandboxes
    await nothing_is_left
    [ "$(systemctl show -P Result paddock-sandboxes)" = success ]
    restart_worker systemctl start paddock-worker
    run 'cat note' | holds '.stdout == "hello\n"'
}

the_confined_server_stores_a_snapshot() {
    api "/scopes/$(cat scope)/snapshots" '{}' | holds .id
    [ -n "$(find /var/lib/paddock/store -type f -user paddock)" ]
}

removal_stops_everything_and_keeps_the_data() {
    if nothing_is_left; then false; fi
    dpkg --purge paddock
    await nothing_is_left
    [ -z "$(pgrep ^paddock)" ]
    [ -s "/var/lib/paddock/worker/disks/$(cat scope).ext4" ]
    [ -s /etc/paddock/server.env ]
}

echo "# Linux $(uname -r); $(dpkg-query -W -f '${Package} ${Version}; ' systemd runc crun)"
check the_host_has_systemd_and_only_cgroup_v2
check the_package_installs || exit
while IFS= read -r setting; do export "${setting?}"; done </etc/paddock/operator.env
check an_image_and_a_tenant_are_added || exit
PADDOCK_KEY=$(cat key)
check a_private_registry_is_read_after_the_manuals_login
for runtime in runc crun; do
    check doctor_is_content
    check a_command_runs_in_the_delegated_cgroup || continue
    check usage_is_the_kernels
    check the_memory_limit_holds
    check the_pid_limit_holds
    check a_program_that_ignores_the_proxy_is_judged_by_name
    check a_sandbox_sleeps_and_wakes_with_its_processes
    check a_checkpoint_of_a_busy_sandbox_is_put_back
    check a_command_survives_a_worker_restart
    check a_command_survives_a_killed_worker
    check a_command_survives_a_package_upgrade
    check the_limits_outlast_all_that
    check stopping_the_sandboxes_leaves_only_their_files
done
runtime=
check the_host_has_terminals_for_many_sandboxes
check the_confined_server_stores_a_snapshot
check removal_stops_everything_and_keeps_the_data
echo "1..$count"
