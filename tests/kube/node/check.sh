#!/bin/sh
# Runs inside the virtual machine, from the folder that cluster.py packed for it, and makes it a Kubernetes node.
set -eux
exec 2>&1
[ -e /sys/fs/cgroup/cgroup.controllers ]
modprobe -a nf_conntrack br_netfilter loop overlay
sysctl -q net.ipv4.ip_forward=1
ip address add 192.0.2.2/24 dev eth0
ip link set eth0 up
cp -r etc /

systemctl restart containerd
for image in /dev/vdc /dev/vdd; do
    ctr --namespace k8s.io images import - <$image
done
systemd-run --unit kubelet -p StandardOutput=tty -p TTYPath=/dev/ttyS0 \
    "$PWD/kubelet" --kubeconfig "$PWD/kubeconfig" --hostname-override node-1 --node-ip 192.0.2.2 \
    --node-labels paddock/worker=true --config "$PWD/kubelet.yaml"
exec ./kube-proxy --kubeconfig kubeconfig --hostname-override node-1 --conntrack-max-per-core 0
