apiVersion: v1
kind: Namespace
metadata:
  name: paddock
  labels:
    # For the workers. The other pods meet `restricted`.
    pod-security.kubernetes.io/enforce: privileged
