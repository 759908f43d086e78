//! Bundles as files: JSON or YAML, one file or a folder, with faults that point at file, line and column.

mod locate;
pub mod parse;
mod skipped;

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;
use walkdir::WalkDir;

use super::json::read;
use crate::{
    clock::now,
    engine::Settings,
    model::{Error, ErrorKind, Problem, Report, Result, pb, schema, text::BOM},
    policy::{bundle, transaction::Outcome},
};

/// The server's default limit on a bundle's files, together.
pub const MAX_BUNDLE_BYTES: u64 = 256 << 20;

struct File {
    path: PathBuf,
    text: String,
}

/// Which entries of one of the bundle's lists came from which document.
struct Origin {
    list: String,
    entries: std::ops::Range<usize>,
    file: usize,
    document: usize,
}

/// A bundle, and where each of its entries was written.
pub struct BundleFiles {
    /// All the files, merged.
    pub bundle: pb::Bundle,
    files: Vec<File>,
    origins: Vec<Origin>,
}

/// A place such as `rules[0].when` within one document of one file.
struct Spot {
    file: usize,
    document: usize,
    place: String,
}

impl BundleFiles {
    /// Reads a file, or every `.json`, `.yaml` and `.yml` file under a folder.
    pub fn read(path: &Path, max_bytes: u64) -> Result<Self> {
        let mut this = Self { bundle: pb::Bundle::default(), files: read_files(path, max_bytes)?, origins: Vec::new() };
        let (mut encoded, mut problems, mut documents) = (Vec::new(), Vec::new(), 0);
        let mut first_name = None;
        for (file, File { path, text }) in this.files.iter().enumerate() {
            let parsed = parse::documents(path, text).map_err(|problem| problems.push(problem));
            for (document, mut value) in parsed.into_iter().flatten().enumerate().filter(|(_, it)| !it.is_null()) {
                documents += 1;
                // Editors find a JSON file's schema by this key, and YAML anchors need a place to live.
                value
                    .as_object_mut()
                    .into_iter()
                    .for_each(|it| it.retain(|key, _| key != "$schema" && !key.starts_with("x-")));
                let mut report = Report::default();
                encoded.extend(read::encode_into(&schema::descriptor::<pb::Bundle>(), &value, &mut report));
                if let Some(name) = value.get("name").filter(|name| !name.is_null()) {
                    let (first, first_path) = first_name.get_or_insert_with(|| (name.clone(), path));
                    if first != name {
                        let message = format!("{} names the bundle {first}; keep one name", first_path.display());
                        report.error("name", message);
                    }
                }
                let faults = report.result().err().map(|error| error.problems).unwrap_or_default();
                problems.extend(this.place_all(faults, |place| Some(Spot { file, document, place: place.to_owned() })));
                note_origins(&mut this.origins, &value, file, document);
            }
        }
        if !problems.is_empty() {
            return Err(Error { kind: ErrorKind::Invalid, problems });
        }
        if documents == 0 {
            return Err(Error::invalid(path.display().to_string(), "holds no bundle; for an empty policy, write {}"));
        }
        // Encoded messages merge by concatenation.
        this.bundle =
            read::decode(&encoded).map_err(|error| Error::invalid(path.display().to_string(), error.to_string()))?;
        Ok(this)
    }

    /// Checks and compiles the bundle with no server. Faults point into the files; warnings can, by [`Self::locate`].
    pub fn compile(&self, settings: Settings) -> Result<Outcome> {
        bundle::compile(self.bundle.clone(), settings, now()).map_err(|error| self.locate_error(error))
    }

    /// [`Self::locate`] for each problem of an error.
    pub fn locate_error(&self, error: Error) -> Error {
        Error { problems: self.locate(error.problems), ..error }
    }

    /// Turns places in the merged bundle into `file:line:column: place`.
    pub fn locate(&self, problems: Vec<Problem>) -> Vec<Problem> {
        self.place_all(problems, |place| {
            let (list, rest) = place.split_once('[')?;
            let (index, rest) = rest.split_once(']')?;
            let index = index.parse().ok()?;
            let origin = self.origins.iter().find(|origin| origin.list == list && origin.entries.contains(&index))?;
            let place = format!("{list}[{}]{rest}", index - origin.entries.start);
            Some(Spot { file: origin.file, document: origin.document, place })
        })
    }

    fn place_all(&self, mut problems: Vec<Problem>, spot_of: impl Fn(&str) -> Option<Spot>) -> Vec<Problem> {
        let spots: Vec<_> = problems.iter().map(|problem| spot_of(&problem.place)).collect();
        for (index, File { path, text }) in self.files.iter().enumerate() {
            let here = || spots.iter().map(|spot| spot.as_ref().filter(|spot| spot.file == index));
            let positions = locate::Positions::find(text, here().flatten().map(|spot| (spot.document, &*spot.place)));
            for (problem, spot) in problems.iter_mut().zip(here()) {
                let Some(Spot { document, place, .. }) = spot else { continue };
                let position = positions.of(*document, place).map(|(line, column)| format!(":{line}:{column}"));
                let gap = if place.is_empty() { "" } else { ": " };
                problem.place = format!("{}{}{gap}{place}", path.display(), position.unwrap_or_default());
            }
        }
        problems
    }
}

fn note_origins(origins: &mut Vec<Origin>, value: &Value, file: usize, document: usize) {
    for (key, entries) in value.as_object().into_iter().flatten() {
        if let (Ok(field), Some(entries)) =
            (schema::field_named(&schema::descriptor::<pb::Bundle>(), key), entries.as_array())
        {
            let start =
                origins.iter().rfind(|origin| origin.list == field.name()).map_or(0, |origin| origin.entries.end);
            origins.push(Origin { list: field.name().into(), entries: start..start + entries.len(), file, document });
        }
    }
}

fn read_files(root: &Path, max_bytes: u64) -> Result<Vec<File>> {
    let fault = |path: &Path, message: String| Error::invalid(path.display().to_string(), message);
    // Hidden entries are editors' and Kubernetes' own: a mounted ConfigMap holds every file twice.
    let is_shown =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let (mut files, mut size) = (Vec::new(), 0);
    for entry in WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown) {
        let entry = entry.map_err(|error| {
            fault(error.path().unwrap_or(root), error.io_error().map_or_else(|| error.to_string(), ToString::to_string))
        })?;
        let path = entry.path();
        if entry.file_type().is_dir() {
            continue;
        }
        if entry.depth() > 0 && !parse::has_extension(path, &skipped::EXTENSIONS) {
            if skipped::looks_like_policy(path) {
                let message = "looks like policy, but only .yaml, .yml and .json files are read; rename it to end in \
                               one of those, or move it out of the folder";
                return Err(fault(path, message.into()));
            }
            continue;
        }
        let mut bytes = Vec::new();
        let read = fs::File::open(path).and_then(|file| {
            size += file.metadata()?.len();
            let room = if size > max_bytes { 0 } else { max_bytes + 1 };
            std::io::Read::read_to_end(&mut std::io::Read::take(file, room), &mut bytes)
        });
        if size.max(read.map_err(|error| fault(path, error.to_string()))? as u64) > max_bytes {
            return Err(fault(
                root,
                format!("is larger than the limit for a bundle, {}", bytesize::ByteSize(max_bytes)),
            ));
        }
        let text = String::from_utf8(bytes).map_err(|error| fault(path, format!("must be saved as UTF-8: {error}")))?;
        let text = text.strip_prefix(BOM).map(str::to_owned).unwrap_or(text);
        files.push(File { path: path.to_owned(), text });
    }
    Ok(files)
}

/// A bundle's full path, and the name that this gives it. A pipe has neither.
pub(crate) fn source_of(path: &Path) -> Option<(String, String)> {
    let full = path.canonicalize().ok()?;
    // A link keeps its name while what it points to changes, but `.` and `/dev/stdin` name nothing.
    let named = if path.file_name().is_none() || path.starts_with("/dev") { &full } else { path };
    let name = if full.is_dir() { named.file_name() } else { named.file_stem().filter(|_| full.is_file()) };
    Some((full.to_string_lossy().into_owned(), name?.to_string_lossy().trim().to_owned()))
}
