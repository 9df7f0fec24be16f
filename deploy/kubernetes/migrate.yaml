# Servers exit, and are restarted, until this has brought the schema to their version.
apiVersion: batch/v1
kind: Job
metadata:
  name: paddock-migrate
spec:
  # A Job cannot be changed, so it must be gone before the next version is applied.
  ttlSecondsAfterFinished: 300
  template:
    metadata:
      labels: {app.kubernetes.io/name: paddock, app.kubernetes.io/component: migrate}
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: migrate
          image: paddock
          args: [paddock, migrate]
          envFrom:
            - secretRef: {name: paddock-admin}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
