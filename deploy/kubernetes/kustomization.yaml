# A base for your own overlay. docs/kubernetes.md lists the Secrets that it needs.
# ingress.example.yaml is left out: copy it into your overlay, and put your own names in it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: paddock
resources: [namespace.yaml, migrate.yaml, server.yaml, worker.yaml]
images:
  - {name: paddock, newName: registry.example.org/paddock, newTag: 0.2.0}
