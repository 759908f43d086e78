# Remit in an Istio mesh with sidecars, which do the TLS.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../kubernetes, remit-policy.yaml, tools-policy.yaml]
patches:
  - path: sidecar.yaml
configMapGenerator:
  - name: remit
    namespace: remit
    behavior: merge
    literals:
      - REMIT_TLS_CERT=off
      - REMIT_TLS_KEY=off
      - REMIT_ALLOW_PLAINTEXT=true
      # Istio can send no API key. This is safe only with remit-policy.yaml.
      - REMIT_MESH_TRUST_NETWORK=true
