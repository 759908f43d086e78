//! `path_within`: file paths compared by whole segments, as text.

use std::borrow::Cow;

use crate::model::text::quoted;

/// Absolute directories, each without a trailing slash, so that the root is "". Sorted.
#[derive(Clone, Debug)]
pub struct Folders(Box<[Box<str>]>);

impl Folders {
    pub fn new<'a>(folders: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        let parse = |folder| {
            resolve(folder).map(Box::from).ok_or_else(|| format!("{} is not an absolute directory", quoted(folder)))
        };
        let mut folders = folders.map(parse).collect::<Result<Vec<Box<str>>, _>>()?;
        folders.sort();
        Ok(Self(folders.into()))
    }

    /// `None` for a path whose meaning depends on the tool: relative, or with a backslash or NUL.
    pub fn contain(&self, path: &str) -> Option<bool> {
        let path = resolve(path)?;
        let mut ancestors = path.match_indices('/').filter_map(|(end, _)| path.get(..end)).chain([&*path]);
        Some(ancestors.any(|ancestor| self.0.binary_search_by(|folder| (**folder).cmp(ancestor)).is_ok()))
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
