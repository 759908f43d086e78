# Istio's own settings. Merge them into the file that you give to `istioctl install -f`.
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  meshConfig:
    extensionProviders:
      - name: remit
        envoyExtAuthzGrpc:
          service: remit.remit.svc.cluster.local
          port: 50053
          timeout: 5s
          failOpen: false
          statusOnError: "503"
          includeRequestBodyInCheck:
            maxRequestBytes: 4194304
            allowPartialMessage: false
            packAsBytes: true
