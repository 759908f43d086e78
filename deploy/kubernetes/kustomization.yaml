# Remit with TLS of its own, from the Secret remit-tls.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: remit
resources: [namespace.yaml, service.yaml, statefulset.yaml]
labels:
  - pairs: {app.kubernetes.io/name: remit}
    includeSelectors: true
images:
  # Point this at the image that you built and pushed.
  - {name: remit, newName: registry.example.org/remit, newTag: 0.1.0}
configMapGenerator:
  - name: remit
    literals:
      - REMIT_LISTEN=0.0.0.0:50051
      - REMIT_HTTP_LISTEN=0.0.0.0:50052
      - REMIT_MESH_LISTEN=0.0.0.0:50053
      - REMIT_TLS_CERT=/etc/remit/tls/tls.crt
      - REMIT_TLS_KEY=/etc/remit/tls/tls.key
      - REMIT_LOG_FORMAT=json
