apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
clusterDomain: cluster.local
clusterDNS: [192.0.2.1]
resolvConf: ""
registerWithTaints: [{key: paddock/worker, value: "true", effect: NoSchedule}]
# Only the test is on its network.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# The machine is emulated, and no image can be pulled again.
runtimeRequestTimeout: 15m
imageGCHighThresholdPercent: 100
