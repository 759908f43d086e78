//! Keeps a regex with a large Unicode class small.
//!
//! `\w` is hundreds of ranges, and a regex holds a copy for each repetition: `\w{1,64}` takes megabytes. But a pattern
//! tells only a few kinds of character apart. So one character beyond ASCII stands in for each kind, in the pattern
//! and in the text alike.

use std::{borrow::Cow, collections::BTreeSet};

use foldhash::HashMap;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Repetition};

/// A class with no more ranges than this costs too little to be worth translating texts for.
const FEW_RANGES: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Alphabet {
    /// The first character of each run beyond ASCII, and the stand-in for that run. Sorted.
    runs: Box<[(char, char)]>,
}

impl Alphabet {
    /// `None` if the pattern is small as it is.
    pub(crate) fn for_pattern(pattern: &Hir) -> Option<Self> {
        let mut classes = Vec::new();
        collect_classes(pattern, &mut classes);
        if classes.iter().all(|class| class.ranges().len() <= FEW_RANGES) {
            return None;
        }
        // `\b` tells word characters from the rest, too.
        if pattern.properties().look_set().contains_word_unicode() {
            collect_classes(&regex_syntax::parse(r"\w").ok()?, &mut classes);
        }

        let mut starts = BTreeSet::from(['\u{80}']);
        for range in classes.iter().flat_map(ClassUnicode::iter) {
            starts.insert(range.start());
            starts.extend((range.end()..=char::MAX).nth(1));
        }
        let mut stand_ins = HashMap::default();
        let mut runs = Vec::new();
        for start in starts.split_off(&'\u{80}') {
            let kind: Vec<bool> = classes.iter().map(|class| holds(class, start)).collect();
            runs.push((start, *stand_ins.entry(kind).or_insert(start)));
        }
        Some(Self { runs: runs.into() })
    }

    /// `pattern` with only ASCII and stand-ins left in its classes.
    pub(crate) fn rewrite(&self, pattern: &Hir) -> Hir {
        let stand_ins = self.runs.iter().map(|(_, stand_in)| ClassUnicodeRange::new(*stand_in, *stand_in));
        narrowed(pattern, &ClassUnicode::new(stand_ins.chain([ClassUnicodeRange::new('\0', '\x7f')])))
    }

    pub(crate) fn translate<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if text.is_ascii() { text.into() } else { text.chars().map(|character| self.stand_in(character)).collect() }
    }

    fn stand_in(&self, character: char) -> char {
        let later = self.runs.partition_point(|(start, _)| *start <= character);
        // ASCII comes before every run, and stands for itself.
        later.checked_sub(1).and_then(|run| self.runs.get(run)).map_or(character, |(_, stand_in)| *stand_in)
    }
}

fn holds(class: &ClassUnicode, character: char) -> bool {
    let first = class.ranges().partition_point(|range| range.end() < character);
    class.ranges().get(first).is_some_and(|range| range.start() <= character)
}

/// Each distinct class. A literal character beyond ASCII counts as a class of its own, and so stands for itself.
fn collect_classes(pattern: &Hir, classes: &mut Vec<ClassUnicode>) {
    let found = match pattern.kind() {
        HirKind::Class(Class::Unicode(class)) => vec![class.clone()],
        HirKind::Literal(literal) => {
            let text = String::from_utf8_lossy(&literal.0);
            let beyond_ascii = text.chars().filter(|character| !character.is_ascii());
            beyond_ascii.map(|it| ClassUnicode::new([ClassUnicodeRange::new(it, it)])).collect()
        }
        _ => Vec::new(),
    };
    for class in found {
        if !classes.contains(&class) {
            classes.push(class);
        }
    }
    for part in pattern.kind().subs() {
        collect_classes(part, classes);
    }
}

fn narrowed(pattern: &Hir, kept: &ClassUnicode) -> Hir {
    let each = |parts: &[Hir]| parts.iter().map(|part| narrowed(part, kept)).collect();
    match pattern.kind() {
        HirKind::Class(Class::Unicode(class)) => {
            let mut class = class.clone();
            class.intersect(kept);
            Hir::class(Class::Unicode(class))
        }
        HirKind::Repetition(Repetition { min, max, greedy, sub }) => {
            Hir::repetition(Repetition { min: *min, max: *max, greedy: *greedy, sub: narrowed(sub, kept).into() })
        }
        HirKind::Capture(group) => narrowed(&group.sub, kept),
        HirKind::Concat(parts) => Hir::concat(each(parts)),
        HirKind::Alternation(parts) => Hir::alternation(each(parts)),
        HirKind::Empty | HirKind::Look(_) | HirKind::Literal(_) | HirKind::Class(Class::Bytes(_)) => pattern.clone(),
    }
}
