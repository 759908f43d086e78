# agent --mTLS--> Envoy --> MCP server
#                   '--mTLS--> Remit
static_resources:
  listeners:
    - name: agents
      address:
        socket_address: {address: 0.0.0.0, port_value: 8443}
      # A body that is held for a check must fit in this.
      per_connection_buffer_limit_bytes: 4194304
      filter_chains:
        - transport_socket:
            name: envoy.transport_sockets.tls
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
              # The certificate's URI name is the agent's identity.
              require_client_certificate: true
              common_tls_context:
                tls_certificates:
                  - certificate_chain: {filename: /etc/envoy/certs/cert.pem}
                    private_key: {filename: /etc/envoy/certs/key.pem}
                validation_context:
                  trusted_ca: {filename: /etc/envoy/certs/ca.pem}
          filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: agents
                # Callers are outside, so their x-envoy-* headers are dropped.
                use_remote_address: true
                normalize_path: true
                merge_slashes: true
                path_with_escaped_slashes_action: REJECT_REQUEST
                # Some servers would read x_remit_agent as x-remit-agent.
                common_http_protocol_options: {headers_with_underscores_action: DROP_HEADER}
                # An event stream can be quiet for longer than the default five minutes.
                stream_idle_timeout: 3600s
                route_config:
                  virtual_hosts:
                    - name: shop
                      domains: ["*"]
                      routes:
                        # Remit judges the message and not the path, so route only the MCP endpoint.
                        - match: {path: /mcp}
                          # No timeout: a tool may well need more than the default 15 s.
                          route: {cluster: mcp_server, timeout: 0s}
                          typed_per_filter_config:
                            envoy.filters.http.ext_authz:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
                              check_settings:
                                # The server's name in Remit.
                                context_extensions: {mcp_server: shop}
                        # The public documents from which a client learns how to log in. Remit is not asked, so
                        # no segment may be one that a server could read as a way out of this folder.
                        - match:
                            safe_regex: {regex: '/\.well-known(/[\w-][\w.-]*)+'}
                            headers: [{name: ":method", string_match: {exact: GET}}]
                          route: {cluster: mcp_server}
                          request_headers_to_remove: [x-remit-agent, x-remit-agent-id, x-remit-decision-id, x-remit-passport]
                          typed_per_filter_config:
                            envoy.filters.http.ext_authz:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
                              disabled: true
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      transport_api_version: V3
                      failure_mode_allow: false
                      # So that an outage is not mistaken for a denial.
                      status_on_error: {code: ServiceUnavailable}
                      with_request_body:
                        max_request_bytes: 4194304
                        allow_partial_message: false
                        pack_as_bytes: true
                      grpc_service:
                        envoy_grpc: {cluster_name: remit}
                        timeout: 5s
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: remit
      type: STRICT_DNS
      dns_lookup_family: V4_ONLY
      load_assignment:
        cluster_name: remit
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: remit, port_value: 50053}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          common_tls_context:
            alpn_protocols: [h2]
            # Remit admits this certificate because its name is in mesh_peers.
            tls_certificates:
              - certificate_chain: {filename: /etc/envoy/certs/cert.pem}
                private_key: {filename: /etc/envoy/certs/key.pem}
            validation_context:
              trusted_ca: {filename: /etc/envoy/certs/ca.pem}
              # The same CA signs agents' certificates.
              match_typed_subject_alt_names:
                - {san_type: URI, matcher: {exact: "spiffe://example.org/remit"}}

    - name: mcp_server
      type: STRICT_DNS
      dns_lookup_family: V4_ONLY
      load_assignment:
        cluster_name: mcp_server
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: mcp-server, port_value: 8000}
