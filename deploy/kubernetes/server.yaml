apiVersion: apps/v1
kind: Deployment
metadata:
  name: paddock-server
spec:
  replicas: 2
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
          envFrom:
            - secretRef: {name: paddock-server}
          ports:
            - {name: https, containerPort: 7420}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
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
