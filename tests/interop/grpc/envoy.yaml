# A plain gRPC proxy, which puts all its callers on one connection to Remit.
static_resources:
  listeners:
    - address: {socket_address: {address: 127.0.0.1, port_value: PROXY_PORT}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: proxy
                http2_protocol_options: {initial_stream_window_size: 65536}
                route_config:
                  virtual_hosts:
                    - name: remit
                      domains: ["*"]
                      routes: [{match: {prefix: /}, route: {cluster: remit, timeout: 0s}}]
                http_filters:
                  - name: envoy.filters.http.router
                    typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}
  clusters:
    - name: remit
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          # A small window, so that a caller who does not read soon stalls its stream at Remit.
          explicit_http_config: {http2_protocol_options: {initial_stream_window_size: 65536}}
      load_assignment:
        cluster_name: remit
        endpoints:
          - lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: REMIT_PORT}}}}]
