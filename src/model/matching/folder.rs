//! `path_within`: file paths compared by whole segments, as text.

use std::borrow::Cow;

use crate::model::{
    text::{loosely, quoted},
    truth::Truth,
};

#[derive(Clone, Debug)]
pub struct Folders {
    exact: Sorted,
    /// As [`loosely`] spells them.
    loose: Sorted,
}

/// Absolute directories, each without a trailing slash, so that the root is "".
#[derive(Clone, Debug)]
struct Sorted(Box<[Box<str>]>);

impl Folders {
    pub fn new<'a>(folders: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let (mut exact, mut loose) = (Vec::new(), Vec::new());
        for folder in folders {
            let resolved = resolve(folder).ok_or_else(|| {
                let advice = "write it out from /, since ~ and $VAR are not expanded";
                format!("{} is not an absolute directory; {advice}", quoted(folder))
            })?;
            loose.push(loosely(&resolved).into());
            exact.push(resolved.into());
        }
        Ok(Self { exact: Sorted::new(exact), loose: Sorted::new(loose) })
    }

    /// Unknown for a path whose meaning depends on the tool or its file system: one that is relative, has a backslash
    /// or NUL, or is inside a folder only if letter case and Unicode form do not count.
    pub fn contain(&self, path: &str) -> Truth {
        let Some(path) = resolve(path) else { return Truth::Unknown };
        if self.exact.hold(&path) {
            Truth::True
        } else if self.loose.hold(&loosely(&path)) {
            Truth::Unknown
        } else {
            Truth::False
        }
    }
}

impl Sorted {
    fn new(mut folders: Vec<Box<str>>) -> Self {
        folders.sort();
        Self(folders.into())
    }

    fn hold(&self, path: &str) -> bool {
        let mut ancestors = path.match_indices('/').filter_map(|(end, _)| path.get(..end)).chain([path]);
        ancestors.any(|ancestor| self.0.binary_search_by(|folder| (**folder).cmp(ancestor)).is_ok())
    }
}

/// The path with `.`, `..` and `//` resolved, and no trailing slash.
fn resolve(path: &str) -> Option<Cow<'_, str>> {
    let segments = path.strip_prefix('/').filter(|_| !path.bytes().any(|byte| matches!(byte, b'\\' | 0)))?.split('/');
    if !segments.clone().any(|segment| matches!(segment, "" | "." | "..")) {
        return Some(path.into());
    }
    let mut resolved = String::with_capacity(path.len());
    for segment in segments {
        match segment {
            "" | "." => {}
            ".." => resolved.truncate(resolved.rfind('/').unwrap_or(0)),
            _ => resolved.extend(["/", segment]),
        }
    }
    Some(resolved.into())
}
