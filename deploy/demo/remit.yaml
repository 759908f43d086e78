listen: 0.0.0.0:50051
http_listen: "off"
mesh_listen: 0.0.0.0:50053
mesh_peers: ["spiffe://example.org/envoy"]
tls_cert: /etc/remit/certs/cert.pem
tls_key: /etc/remit/certs/key.pem
tls_client_ca: /etc/remit/certs/ca.pem
bundle: /etc/remit/policy.yaml
