# An MCP server behind Envoy, which asks Remit about every request. Run demo/make-certs first.
name: remit

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  remit:
    <<: *confined
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [serve, --config, /etc/remit/remit.yaml]
    environment:
      # For `docker compose exec remit remit ...`.
      REMIT_API_KEY_FILE: /var/lib/remit/data/admin.key
      REMIT_CA_FILE: /etc/remit/certs/ca.pem
      REMIT_CLIENT_CERT_FILE: /etc/remit/certs/cert.pem
      REMIT_CLIENT_KEY_FILE: /etc/remit/certs/key.pem
    ports: ["127.0.0.1:50051:50051"]
    networks: [decisions]
    stop_grace_period: 20s
    volumes:
      - data:/var/lib/remit
      - ./demo/remit.yaml:/etc/remit/remit.yaml:ro
      - ./demo/policy.yaml:/etc/remit/policy.yaml:ro
      - ./demo/certs/remit:/etc/remit/certs:ro

  envoy:
    <<: *confined
    image: envoyproxy/envoy:distroless-v1.40.2
    user: "65532:65532"
    command: [-c, /etc/envoy/envoy.yaml, --disable-hot-restart]
    ports: ["127.0.0.1:8443:8443"]
    networks: [decisions, tools]
    depends_on: [remit, mcp-server]
    volumes:
      - ./envoy.yaml:/etc/envoy/envoy.yaml:ro
      - ./demo/certs/envoy:/etc/envoy/certs:ro

  # Put your own server here. It publishes no port, and its network is internal.
  mcp-server:
    <<: *confined
    build:
      context: demo
      dockerfile_inline: |
        FROM python:3.12-slim
        RUN pip install --no-cache-dir mcp==2.4.1
        COPY server.py /
    user: "65532:65532"
    command: [python, /server.py, 0.0.0.0, "8000"]
    networks: [tools]

networks:
  decisions: {}
  tools: {internal: true}

volumes:
  data: {}
