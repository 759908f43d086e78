//! The numbers of the fields of a `CheckRequest`, which is read in place.

macro_rules! field_numbers {
    ($($module:ident for $message:ident { $($field:ident = $number:literal),+ })+) => {
        $(pub mod $module {
            $(pub const $field: u32 = $number;)+
        })+

        #[test]
        fn these_are_all_the_fields_in_the_descriptors() {
            $(
                let descriptor = crate::model::schema::descriptor::<super::pb::$message>();
                let fields: Vec<_> = descriptor.fields().map(|it| (it.name().to_uppercase(), it.number())).collect();
                assert_eq!(fields, [$((stringify!($field).to_owned(), $module::$field)),+]);
            )+
        }
    };
}

field_numbers! {
    check_request for CheckRequest { ATTRIBUTES = 1 }
    attributes for AttributeContext { SOURCE = 1, DESTINATION = 2, REQUEST = 4, CONTEXT_EXTENSIONS = 10 }
    peer for Peer { PRINCIPAL = 4 }
    request for Request { HTTP = 2 }
    http for HttpRequest { METHOD = 2, HEADERS = 3, PATH = 4, HOST = 5, SIZE = 9, BODY = 11, RAW_BODY = 12, HEADER_MAP = 13 }
    header_map for HeaderMap { HEADERS = 1 }
    header_value for HeaderValue { KEY = 1, VALUE = 2, RAW_VALUE = 3 }
}
