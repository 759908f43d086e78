//! The pages, as the parts of them that can be checked.

use std::{
    fs,
    path::{Path, PathBuf},
};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use walkdir::WalkDir;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[derive(Default)]
pub struct Page {
    /// From the project's root.
    pub path: PathBuf,
    pub blocks: Vec<Block>,
    pub links: Vec<String>,
    pub headings: Vec<String>,
    /// Each table's rows, header first, as the text of their cells.
    pub tables: Vec<Vec<Vec<String>>>,
}

pub struct Block {
    /// The line of the opening fence.
    pub line: usize,
    pub language: String,
    pub marks: Vec<String>,
    pub text: String,
}

impl Block {
    pub fn file_name(&self) -> Option<&str> {
        self.marks.iter().find_map(|mark| mark.strip_prefix("file="))
    }
}

impl Page {
    pub fn all() -> Vec<Self> {
        let docs = WalkDir::new(root().join("docs")).sort_by_file_name().into_iter().map(|it| it.unwrap().into_path());
        let docs = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
        ["README.md".into(), "CHANGELOG.md".into()].into_iter().chain(docs).map(Self::read).collect()
    }

    pub fn read(path: impl AsRef<Path>) -> Self {
        let path = root().join(path);
        Self::parse(path.strip_prefix(root()).unwrap(), &fs::read_to_string(&path).unwrap())
    }

    pub fn parse(path: &Path, markdown: &str) -> Self {
        let mut page = Self { path: path.into(), ..Self::default() };
        let mut text = String::new();
        for (event, span) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Text(part) | Event::Code(part) => text.push_str(&part),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. } | Tag::TableCell) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::Start(Tag::Table(_)) => page.tables.push(Vec::new()),
                Event::Start(Tag::TableHead | Tag::TableRow) => page.tables.last_mut().unwrap().push(Vec::new()),
                Event::End(TagEnd::TableCell) => page.tables.last_mut().unwrap().last_mut().unwrap().push(text.clone()),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let info = if let CodeBlockKind::Fenced(info) = &kind { info.as_ref() } else { "" };
                    let mut words = info.split_whitespace().map(str::to_owned);
                    page.blocks.push(Block {
                        line: markdown[..span.start].matches('\n').count() + 1,
                        language: words.next().unwrap_or_default(),
                        marks: words.collect(),
                        text: String::new(),
                    });
                    text.clear();
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.last_mut().unwrap().text = text.clone(),
                _ => {}
            }
        }
        page
    }

    pub fn place(&self, line: usize) -> String {
        format!("{}:{line}", self.path.display())
    }
}
