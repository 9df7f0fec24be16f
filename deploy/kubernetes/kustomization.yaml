# A base for your own overlay. docs/operations.md lists the Secrets that it needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: paddock
resources: [namespace.yaml, migrate.yaml, server.yaml, worker.yaml]
images:
  - {name: paddock, newName: registry.example.org/paddock, newTag: 0.1.0}
