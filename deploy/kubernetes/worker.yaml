# One worker on each node labelled paddock/worker=true. It enrols itself with the token in the Secret paddock-worker, and
# keeps its key, its certificate and its disks on the node.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: paddock-worker
spec:
  selector:
    matchLabels: &labels {app.kubernetes.io/name: paddock, app.kubernetes.io/component: worker}
  # Replacing the pod ends its sandboxes' processes, so the operator chooses when.
  updateStrategy: {type: OnDelete}
  template:
    metadata:
      labels: *labels
      annotations:
        # Has the autoscaler stop the pod, and so save its scopes, before it removes the node.
        cluster-autoscaler.kubernetes.io/enable-ds-eviction: "true"
    spec:
      nodeSelector: {paddock/worker: "true"}
      # Give the nodes this taint, to keep other pods away from tenants' code.
      tolerations:
        - {key: paddock/worker, operator: Exists}
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A little longer than --save-on-stop.
      terminationGracePeriodSeconds: 300
      containers:
        - name: worker
          image: paddock
          args:
            - sh
            - -ec
            - |
              # Each sandbox may open 256 terminals. With the kernel's default total, a few could take all the others'.
              echo 1048576 >/proc/sys/kernel/pty/max || true
              # A node may have settings of its own, such as a key from `paddock worker add`.
              set -a
              [ ! -e /etc/paddock/worker.env ] || . /etc/paddock/worker.env
              exec "$@"
            - sh
            - paddock-worker
            - --server=https://paddock-server.paddock.svc:7420
            - --ca-file=/etc/paddock-servers/ca.crt
            - --name=$(NODE_NAME)
            - --listen=0.0.0.0:7421
            - --url=https://$(POD_IP):7421
            - --save-on-stop=280
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: PADDOCK_ENROLMENT_TOKEN, valueFrom: {secretKeyRef: {name: paddock-worker, key: token}}}
          ports:
            - {name: https, containerPort: 7421}
          readinessProbe:
            tcpSocket: {port: https}
          # Sandboxes count towards the pod, so raise these to what the node should give them.
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext: {privileged: true, runAsUser: 0, runAsGroup: 0}
          volumeMounts:
            - {name: authority, mountPath: /etc/paddock-servers, readOnly: true}
            - {name: settings, mountPath: /etc/paddock, readOnly: true}
            - {name: state, mountPath: /var/lib/paddock/worker}
            - {name: sys, mountPath: /sys}
      volumes:
        - {name: authority, secret: {secretName: paddock-worker, items: [{key: ca.crt, path: ca.crt}]}}
        - {name: settings, hostPath: {path: /etc/paddock, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /var/lib/paddock/worker, type: DirectoryOrCreate}}
        # Disks are limited through /sys, and containerd makes a pod's own read-only even if the pod is privileged.
        - {name: sys, hostPath: {path: /sys, type: Directory}}
