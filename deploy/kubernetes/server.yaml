apiVersion: apps/v1
kind: Deployment
metadata:
  name: paddock-server
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &labels {app.kubernetes.io/name: paddock, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      # Kubernetes would set variables that start with PADDOCK_SERVER.
      enableServiceLinks: false
      securityContext: {fsGroup: 65532}
      # The preStop delay, then --grace-seconds, then ten seconds to hand commands over.
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: *labels}}
      containers:
        - name: server
          image: paddock
          args:
            - paddock-server
            - --listen=0.0.0.0:7420
            - --url=https://paddock-server.paddock.svc:7420
            - --tls-certificate=/etc/paddock/tls/tls.crt
            - --tls-key=/etc/paddock/tls/tls.key
            - --ca-file=/etc/paddock/tls/ca.crt
            - --grace-seconds=20
          envFrom:
            - secretRef: {name: paddock-server}
          ports:
            - {name: https, containerPort: 7420}
          # Nodes and proxies take a moment to learn that the pod is ending, and send it new connections until then.
          lifecycle:
            preStop:
              exec: {command: [sleep, "10"]}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          # Patient, because restarting a server that is only slow adds to its node's load.
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 10
            failureThreshold: 12
          resources:
            requests: {cpu: 250m, memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: tls, mountPath: /etc/paddock/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tls, secret: {secretName: paddock-server-tls, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: paddock-server
spec:
  selector: {app.kubernetes.io/name: paddock, app.kubernetes.io/component: server}
  ports:
    - {name: https, port: 7420, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: paddock-server
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: paddock, app.kubernetes.io/component: server}
