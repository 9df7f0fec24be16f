# One worker on each node labelled paddock/worker=true. Its key and certificate are in the node's /etc/paddock, beside
# the disks that they belong with: a Secret would give every worker the keys of all.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: paddock-worker
spec:
  selector:
    matchLabels: &labels {app.kubernetes.io/name: paddock, app.kubernetes.io/component: worker}
  # Replacing the pod ends its sandboxes, so the operator chooses when.
  updateStrategy: {type: OnDelete}
  template:
    metadata:
      labels: *labels
    spec:
      nodeSelector: {paddock/worker: "true"}
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: worker
          image: paddock
          args:
            - sh
            - -ec
            - set -a; . /etc/paddock/worker.env; exec "$@"
            - sh
            - paddock-worker
            - --server=https://paddock-server.paddock.svc:7420
            - --listen=0.0.0.0:7421
            - --url=https://$(NODE_IP):7421
            - --tls-certificate=/etc/paddock/tls.crt
            - --tls-key=/etc/paddock/tls.key
            - --ca-file=/etc/paddock/ca.crt
          env:
            - {name: NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          ports:
            - {name: https, containerPort: 7421, hostPort: 7421}
          readinessProbe:
            tcpSocket: {port: https}
          # Sandboxes count towards the pod, so raise these to what the node should give them.
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext: {privileged: true, runAsUser: 0, runAsGroup: 0}
          volumeMounts:
            - {name: settings, mountPath: /etc/paddock, readOnly: true}
            - {name: state, mountPath: /var/lib/paddock/worker}
      volumes:
        - {name: settings, hostPath: {path: /etc/paddock, type: Directory}}
        - {name: state, hostPath: {path: /var/lib/paddock/worker, type: DirectoryOrCreate}}
