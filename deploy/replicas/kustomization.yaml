# Three replicas on a PostgreSQL of your own, with the Secret remit-store.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../kubernetes, disruption-budget.yaml]
patches:
  - path: statefulset.yaml
configMapGenerator:
  - name: remit
    namespace: remit
    behavior: merge
    literals:
      # Point this at your database's primary.
      - REMIT_STORE=postgres://remit@postgres.example.org/remit?sslmode=verify-full&sslrootcert=/etc/remit/store/ca.crt
      - REMIT_STORE_PASSWORD_FILE=/etc/remit/store/password
      - REMIT_ADMIN_KEY_FILE=/etc/remit/store/admin.key
      - REMIT_DECISION_LOG_STDOUT=true
