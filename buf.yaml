version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # Enum values are what people type in bundles and JSON: `ALLOW`, `high`. So they have no prefix, and
    # where there is a natural default (`low`, `available`), that is the zero value.
    - ENUM_VALUE_PREFIX
    - ENUM_VALUE_UPPER_SNAKE_CASE
    - ENUM_ZERO_VALUE_SUFFIX
    # Operations of one shape share their messages, such as `GetRequest` and `WriteReply`.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
  ignore_only:
    # Envoy chose this name.
    SERVICE_SUFFIX: [proto/envoy]
breaking:
  use:
    - WIRE_JSON
