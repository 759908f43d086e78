//! What the project's own tests, benchmarks and fuzz targets reach for. None of it is part of the API: any release may
//! change it.

pub mod model {
    pub use crate::model::{
        Report,
        condition::{comparison::Operator, field::Field, path::Path},
        keys::{self, public_key_text},
        matching::{
            folder::Folders,
            host::{Destination, Host, HostPatterns},
            route::{self, Route, host_spellings, path_segments},
        },
        names::{ids, mcp::Facility, scope::Scope},
        schema::{
            self, DESCRIPTORS, json,
            resource::{Item, Kind},
        },
        truth::Truth,
    };
}

pub mod engine {
    pub use crate::engine::{
        decide::reply::{self, Reply},
        document::{Cursor, Document, Value},
        registry::{claims::Claims, compiled::api_key::ApiKey},
        state::{Spent, approvals},
    };
}

pub mod policy {
    pub use crate::policy::{
        bundle::{self, compile, tests},
        kinds::api_key::create,
        lint,
        operations::entries::{self, put},
        transaction::{Managed, Outcome, Transaction},
    };
}

pub mod formats {
    pub use crate::formats::{
        bundle_file::parse,
        json::{
            read,
            write::{self, Style},
        },
        mcp::{
            denial,
            message::{Envelope, Message, TOOLS_CALL, Target},
            object::Object,
        },
    };
}

#[cfg(feature = "server")]
pub mod storage {
    pub use crate::storage::{
        ledger::{Acknowledge, Ledger, local::LocalLedger, shared::SharedLedger},
        log::{
            DecisionLog, Entries, Retention,
            logged::Logged,
            query::{self, Order},
            record::Stamp,
            segment,
            verify::{Link, verify},
        },
        store::{
            Build, Commit, Delta, Head, Record, Store, Stores,
            postgres::{Database, PostgresStore, Target},
            sled::{Kept, Salvage, SledStore},
        },
    };
}

#[cfg(feature = "server")]
pub mod control {
    pub use crate::control::{
        Caller, Control,
        audit::{chain, index::Index, terms::Filter},
        decide::observe::Observer,
        lifecycle::{
            backup::format::{self, Part},
            loss,
            open::Parts,
            upkeep,
        },
        registry::Registry,
    };
}

#[cfg(feature = "server")]
pub mod transport {
    pub use crate::transport::{
        http_client,
        json_call::{self, all, path},
    };
}

#[cfg(feature = "server")]
pub mod listeners {
    pub use crate::listeners::{envoy::pb as envoy, rest::routes::ROUTES};
}

#[cfg(feature = "server")]
pub mod server {
    pub use crate::server::settings::DEFAULTS;
}

#[cfg(feature = "server")]
pub mod upstream {
    pub use crate::upstream::{
        endpoint::read_text,
        sse::{Events, is_event_stream},
    };
}
