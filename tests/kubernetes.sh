#!/bin/sh
# Applies deploy/kubernetes to a real API server on loopback, with its controllers. There is no kubelet, so pods are
# made and admitted but never run.
set -eu
cd "$(dirname "$0")/.."
for program in etcd kube-apiserver kube-controller-manager kubectl; do
    command -v $program >/dev/null && continue
    echo "$program is not on PATH; conda-forge has etcd, kubernetes-server and kubernetes-client." >&2
    exit 1
done

dir=$(mktemp -d)
children=
clean_up() {
    status=$?
    [ $status = 0 ] || tail -n 5 "$dir"/*.log
    # shellcheck disable=SC2086 # a list of ids
    kill -KILL $children || true
    wait
    rm -rf "$dir"
    exit $status
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

start() {
    "$@" >"$dir/$1.log" 2>&1 &
    children="$! $children"
}

await() {
    for _ in $(seq 180); do
        ! "$@" >/dev/null 2>&1 || return 0
        sleep 1
    done
    "$@"
}

pods_are() {
    [ "$(kubectl get pods -o name -l "app.kubernetes.io/component=$1" | wc -l)" = "$2" ]
}

start_cluster() {
    port=$(shuf -i 20000-30000 -n 1) token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >"$dir/tokens"
    openssl genrsa -out "$dir/accounts.key" 2048
    start etcd --data-dir "$dir/etcd" --listen-client-urls "http://127.0.0.1:$((port + 1))" \
        --advertise-client-urls "http://127.0.0.1:$((port + 1))" --listen-peer-urls http://127.0.0.1:0
    start kube-apiserver --etcd-servers "http://127.0.0.1:$((port + 1))" --cert-dir "$dir" --allow-privileged \
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$port" --endpoint-reconciler-type none \
        --token-auth-file "$dir/tokens" --authorization-mode RBAC --service-cluster-ip-range 192.0.2.0/24 \
        --service-account-issuer https://127.0.0.1 --service-account-key-file "$dir/accounts.key" \
        --service-account-signing-key-file "$dir/accounts.key"
    export KUBECONFIG="$dir/config" KUBECACHEDIR="$dir/cache"
    cat >"$KUBECONFIG" <<END
clusters: [{name: test, cluster: {server: "https://127.0.0.1:$port", certificate-authority: apiserver.crt}}]
users: [{name: test, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: test, namespace: paddock}}]
current-context: test
END
    await kubectl get --raw /readyz
    start kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false \
        --controllers deployment,replicaset,daemonset,job,serviceaccount
}

start_cluster
kubectl version
kubectl create -f - <<'END'
{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "chosen", "labels": {"paddock/worker": "true"}}}
{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}}
END
kubectl taint nodes --all node.kubernetes.io/not-ready-
kubectl apply --validate=strict --warnings-as-errors -k deploy/kubernetes
await pods_are migrate 1
await pods_are server 2
await pods_are worker 1
kubectl get pods

echo "Only the worker should fall short of the restricted profile:"
kubectl label --dry-run=server --overwrite namespace paddock pod-security.kubernetes.io/enforce=restricted 2>&1 |
    tee "$dir/warnings"
[ "$(grep -oE '^Warning: paddock-[a-z]+' "$dir/warnings")" = "Warning: paddock-worker" ]
echo "The manifests are accepted."
