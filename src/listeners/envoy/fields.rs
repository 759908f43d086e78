//! The numbers of the fields of a `CheckRequest`, which is read in place.

use crate::engine::document::wire::field_numbers;

field_numbers! {
    pub(crate) mod check_request of "envoy.service.auth.v3.CheckRequest" {
        ATTRIBUTES = 1,
    }
}

field_numbers! {
    pub(crate) mod attributes of "envoy.service.auth.v3.AttributeContext" {
        SOURCE = 1,
        DESTINATION = 2,
        REQUEST = 4,
        CONTEXT_EXTENSIONS = 10,
    }
}

field_numbers! {
    pub(crate) mod peer of "envoy.service.auth.v3.Peer" {
        PRINCIPAL = 4,
    }
}

field_numbers! {
    pub(crate) mod request of "envoy.service.auth.v3.Request" {
        HTTP = 2,
    }
}

field_numbers! {
    pub(crate) mod http of "envoy.service.auth.v3.HttpRequest" {
        METHOD = 2,
        HEADERS = 3,
        PATH = 4,
        HOST = 5,
        SIZE = 9,
        BODY = 11,
        RAW_BODY = 12,
        HEADER_MAP = 13,
    }
}

field_numbers! {
    pub(crate) mod header_map of "envoy.service.auth.v3.HeaderMap" {
        HEADERS = 1,
    }
}

field_numbers! {
    pub(crate) mod header_value of "envoy.service.auth.v3.HeaderValue" {
        KEY = 1,
        VALUE = 2,
        RAW_VALUE = 3,
    }
}
