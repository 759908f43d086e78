//! `matches` must match the whole text, and reads a regex. People also write searches, and globs.

use regex_syntax::{
    ast::{AssertionKind, Ast, ClassPerlKind, Repetition, RepetitionKind, RepetitionRange, parse::Parser},
    hir::{Hir, HirKind, Look},
};

use crate::{
    model::text::quoted,
    policy::lint::finding::{Finding, Lean, Severity},
};

/// Whether a pattern of plain words is suspect. It is where a call's free text is searched for something forbidden.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    Call(Lean),
    Name,
}

pub(crate) fn check(pattern: &str, subject: Subject) -> Option<Finding> {
    let ast = Parser::new().parse(pattern).ok()?;
    let fault = |advice: String| Some(Finding::fault("value", format!("the regex {} {advice}", quoted(pattern))));
    if pattern.contains('\u{8}') {
        return fault(r"holds a backspace, which is what \b means in double quotes; use single quotes".into());
    }
    if pattern.starts_with('/') && ["/i", "/g", "/gi", "$/"].iter().any(|end| pattern.ends_with(end)) {
        return fault("takes its slashes as text; leave them out, and for /i add ignore_case: true".into());
    }
    if is_escaped_twice(pattern) {
        return fault("looks for a backslash; outside double quotes, write each backslash once".into());
    }
    let anchored = pattern.contains(['^', '$']).then(|| regex_syntax::parse(pattern).ok()).flatten();
    if anchored.as_ref().is_some_and(has_stranded_anchor) {
        return fault(
            r"has a ^ or $ in the middle, where it can never match; for the character itself write \^ or \$".into(),
        );
    }
    if anchored.is_some_and(|hir| hir.properties().look_set_prefix().contains(Look::StartLF)) {
        return fault(format!(
            "sees only the first line; to search every line, write {}",
            quoted(&format!(".*(?:{pattern}).*"))
        ));
    }
    if let Some(fixed) = as_glob(pattern, &ast) {
        return fault(format!("reads as a glob, but * only repeats the character before it; write {}", quoted(&fixed)));
    }
    let branches: Vec<_> = branches(&ast).into_iter().map(Branch::new).collect();
    let severity = search_severity(&branches, subject)?;
    let (search, whole) = match branches.as_slice() {
        [only] if !matches!(ast, Ast::Alternation(_)) => {
            let pad = |is_loose, with| if is_loose { with } else { "" };
            let (start, end) = (only.start.is_loose(), only.end.is_loose());
            ([pad(start, ".*"), pattern, pad(end, ".*")].concat(), [pad(start, "^"), pattern, pad(end, "$")].concat())
        }
        _ => (format!(".*(?:{pattern}).*"), format!("^(?:{pattern})$")),
    };
    let message = format!(
        "the regex {} reads as a search, but must match the whole text; write {} to search, or {} for just that text",
        quoted(pattern),
        quoted(&search),
        quoted(&whole)
    );
    Some(Finding { severity, key: "value", message })
}

fn search_severity(branches: &[Branch<'_>], subject: Subject) -> Option<Severity> {
    if branches.iter().any(Branch::is_search) {
        return Some(Severity::Fault);
    }
    if subject != Subject::Call(Lean::Widens) {
        return None;
    }
    if branches.iter().any(|branch| branch.is_phrase() || branch.is_scrap()) {
        return Some(Severity::Fault);
    }
    // `password|secret` is a search, and `PUT|DELETE` is not. Only the author knows.
    branches.iter().all(Branch::is_fixed).then_some(Severity::Doubt)
}

/// `\\.env` or `\\d+`, but not the `C:\\\.ssh` or `C:\\.*` of a Windows path.
fn is_escaped_twice(pattern: &str) -> bool {
    let is_escape = |rest: &str| {
        let is_dot = rest.strip_prefix('.').is_some_and(|after| after.starts_with(char::is_alphabetic));
        is_dot || ["d+", "d{", "s+", "s*", "w+"].iter().any(|class| rest.starts_with(class))
    };
    !pattern.contains(r":\\") && pattern.split(r"\\").skip(1).any(is_escape)
}

fn has_stranded_anchor(hir: &Hir) -> bool {
    if let HirKind::Concat(parts) = hir.kind() {
        let needs_text = |part: &Hir| part.properties().minimum_len() != Some(0);
        let is_look = |part: &Hir, look| matches!(part.kind(), HirKind::Look(it) if *it == look);
        let late_start = parts.iter().skip_while(|part| !needs_text(part)).any(|part| is_look(part, Look::Start));
        let early_end = parts.iter().rev().skip_while(|part| !needs_text(part)).any(|part| is_look(part, Look::End));
        if late_start || early_end {
            return true;
        }
    }
    hir.kind().subs().iter().any(has_stranded_anchor)
}

fn children(ast: &Ast) -> &[Ast] {
    match ast {
        Ast::Concat(it) => &it.asts,
        Ast::Alternation(it) => &it.asts,
        Ast::Group(it) => std::slice::from_ref(&it.ast),
        Ast::Repetition(it) => std::slice::from_ref(&it.ast),
        _ => &[],
    }
}

fn any_part(ast: &Ast, wanted: &impl Fn(&Ast) -> bool) -> bool {
    wanted(ast) || children(ast).iter().any(|child| any_part(child, wanted))
}

/// The pattern with `.*` for each `*` that was meant as a wildcard, if there is one.
fn as_glob(pattern: &str, ast: &Ast) -> Option<String> {
    let mut stars = Vec::new();
    find_wildcards(pattern, ast, &mut stars);
    let mut fixed = pattern.to_owned();
    for star in stars.iter().rev() {
        fixed.insert(*star, '.');
    }
    (!stars.is_empty()).then(|| fixed.replace(".**", ".*"))
}

/// Nobody wants any number of the slash in `/etc/*` or of the e in `file*`, as they may of the zero in `0*7`.
fn find_wildcards(pattern: &str, ast: &Ast, stars: &mut Vec<usize>) {
    if let Ast::Repetition(repetition) = ast
        && repetition.op.kind == RepetitionKind::ZeroOrMore
        && let Ast::Literal(repeated) = &*repetition.ast
    {
        let before = pattern.get(..repeated.span.start.offset).unwrap_or_default();
        let follows_a_name = before.ends_with(|it: char| it.is_alphanumeric() || "_/:*".contains(it));
        let is_wildcard = match repeated.c {
            '/' | '_' | '-' | '@' | ':' | '.' => follows_a_name,
            ' ' => follows_a_name && repetition.span.end.offset == pattern.len() && !before.contains(" *"),
            letter => letter.is_alphabetic() && before.chars().rev().take_while(|it| it.is_alphabetic()).count() >= 2,
        };
        stars.extend(is_wildcard.then_some(repetition.op.span.start.offset));
    }
    for child in children(ast) {
        find_wildcards(pattern, child, stars);
    }
}

/// The alternatives that each must match the whole text.
fn branches(ast: &Ast) -> Vec<&Ast> {
    let parts: Vec<_> = children(ast).iter().filter(|part| !matches!(part, Ast::Flags(_))).collect();
    match (ast, parts.as_slice()) {
        (Ast::Alternation(_), _) | (Ast::Group(_) | Ast::Concat(_), [_]) => {
            parts.into_iter().flat_map(branches).collect()
        }
        _ => vec![ast],
    }
}

struct Branch<'a> {
    ast: &'a Ast,
    start: Edge,
    end: Edge,
}

impl<'a> Branch<'a> {
    fn new(ast: &'a Ast) -> Self {
        Self { ast, start: Edge::of(ast, Side::Start), end: Edge::of(ast, Side::End) }
    }

    fn is_bare(&self) -> bool {
        self.start.is_loose() && self.end.is_loose()
    }

    /// Whether it has something that makes sense only in a search.
    fn is_search(&self) -> bool {
        let Self { start, end, .. } = self;
        let is_half_anchored =
            (start.has(Piece::Anchor) || end.has(Piece::Anchor)) && (start.is_loose() || end.is_loose());
        let is_cut_off = |edge: &Edge| edge.is_loose() && (edge.has(Piece::WordBoundary) || edge.has(Piece::Text(' ')));
        // `\.env`, `@rival\.test` and `/\.ssh/`.
        let is_fragment = start.has(Piece::Text('.')) || start.has(Piece::Text('@')) || end.has(Piece::Text('/'));
        is_half_anchored || is_cut_off(start) || is_cut_off(end) || self.is_bare() && is_fragment
    }

    /// `rm -rf`, or `DROP\s+TABLE`: one more word gets past it.
    fn is_phrase(&self) -> bool {
        let starts_with_letter =
            self.start.0.iter().all(|piece| matches!(piece, Piece::Text(it) if it.is_alphabetic()));
        self.is_bare() && starts_with_letter && any_part(self.ast, &is_space)
    }

    /// `[;&|]`, `\$\(` or `.env`: what is looked for inside a text, and is hardly ever all of it.
    fn is_scrap(&self) -> bool {
        let is_sign = |part: &Ast| matches!(part, Ast::Literal(it) if it.c.is_ascii_punctuation());
        match self.ast {
            Ast::ClassBracketed(class) => class.negated || !self.ast.to_string().contains(char::is_alphanumeric),
            Ast::Concat(it) => match it.asts.as_slice() {
                [Ast::Dot(_), rest @ ..] => rest.iter().all(|part| matches!(part, Ast::Literal(_))),
                parts => parts.iter().all(is_sign),
            },
            _ => false,
        }
    }

    /// Whether it has no anchor, and nothing that stretches.
    fn is_fixed(&self) -> bool {
        let stretches = |part: &Ast| {
            matches!(part, Ast::Repetition(it)
                if !matches!(it.op.kind, RepetitionKind::ZeroOrOne | RepetitionKind::Range(RepetitionRange::Exactly(_))))
        };
        self.is_bare() && !any_part(self.ast, &stretches)
    }
}

fn is_space(ast: &Ast) -> bool {
    match ast {
        Ast::Literal(it) => it.c == ' ',
        Ast::ClassPerl(it) => it.kind == ClassPerlKind::Space && !it.negated,
        _ => false,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Start,
    End,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece {
    Anchor,
    /// `.*` or `.+`.
    AnyText,
    WordBoundary,
    Text(char),
    Other,
}

/// Each piece that can stand outermost on one side of a pattern.
struct Edge(Vec<Piece>);

impl Edge {
    fn of(ast: &Ast, side: Side) -> Self {
        let mut edge = Self(Vec::new());
        edge.gather(ast, side);
        edge
    }

    fn has(&self, piece: Piece) -> bool {
        self.0.contains(&piece)
    }

    /// Whether a search would match more on this side than the whole text does, and nothing shows that the author knew.
    fn is_loose(&self) -> bool {
        !self.has(Piece::AnyText) && self.0.iter().any(|piece| *piece != Piece::Anchor)
    }

    /// Returns whether `ast` can be skipped, so that what stands behind it is outermost too.
    fn gather(&mut self, ast: &Ast, side: Side) -> bool {
        let piece = match ast {
            Ast::Empty(_) | Ast::Flags(_) => return true,
            Ast::Group(group) => return self.gather(&group.ast, side),
            Ast::Concat(it) if side == Side::Start => return it.asts.iter().all(|part| self.gather(part, side)),
            Ast::Concat(it) => return it.asts.iter().rev().all(|part| self.gather(part, side)),
            Ast::Alternation(choices) => {
                let mut can_be_skipped = false;
                for choice in &choices.asts {
                    can_be_skipped |= self.gather(choice, side);
                }
                return can_be_skipped;
            }
            Ast::Repetition(repetition) => return self.gather_repeated(repetition, side),
            Ast::Assertion(assertion) => match (&assertion.kind, side) {
                (AssertionKind::StartLine | AssertionKind::StartText, Side::Start)
                | (AssertionKind::EndLine | AssertionKind::EndText, Side::End) => Piece::Anchor,
                _ => Piece::WordBoundary,
            },
            space if is_space(space) => Piece::Text(' '),
            Ast::Literal(literal) => Piece::Text(literal.c),
            Ast::Dot(_) | Ast::ClassUnicode(_) | Ast::ClassPerl(_) | Ast::ClassBracketed(_) => Piece::Other,
        };
        self.0.push(piece);
        false
    }

    fn gather_repeated(&mut self, repetition: &Repetition, side: Side) -> bool {
        use RepetitionRange::{AtLeast, Bounded, Exactly};
        let (least, is_endless) = match repetition.op.kind {
            RepetitionKind::ZeroOrOne => (0, false),
            RepetitionKind::ZeroOrMore => (0, true),
            RepetitionKind::OneOrMore => (1, true),
            RepetitionKind::Range(AtLeast(least)) => (least, true),
            RepetitionKind::Range(Exactly(least) | Bounded(least, _)) => (least, false),
        };
        if is_endless && is_any_character(&repetition.ast) {
            self.0.push(Piece::AnyText);
            return false;
        }
        if least > 0 {
            return self.gather(&repetition.ast, side);
        }
        // The space or slash in `\s*` and `/?` is tolerated, and no sign of a fragment.
        let optional = Self::of(&repetition.ast, side).0.into_iter();
        self.0.extend(optional.map(|piece| if matches!(piece, Piece::Text(_)) { Piece::Other } else { piece }));
        true
    }
}

/// `.`, `(.|\n)` or `[\s\S]`.
fn is_any_character(ast: &Ast) -> bool {
    match ast {
        Ast::Dot(_) => true,
        Ast::Group(_) | Ast::Alternation(_) => children(ast).iter().any(is_any_character),
        Ast::ClassBracketed(_) => [r"[\s\S]", r"[\S\s]", r"[\w\W]", r"[\d\D]"].contains(&ast.to_string().as_str()),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCKING: Subject = Subject::Call(Lean::Widens);

    #[test]
    fn a_search_or_a_glob_is_a_fault_and_its_fix_is_none() {
        for (pattern, fix) in [
            (r"\.env$", r".*\.env$"),
            ("^rm ", "^rm .*"),
            (r"(?i)^drop\s", r"(?i)^drop\s.*"),
            (r"(^|/)\.env$", r".*(^|/)\.env$"),
            (r"^a$|\.pem$", r".*(?:^a$|\.pem$).*"),
            (r"\bsudo\b", r".*\bsudo\b.*"),
            (r".*\bsudo\b", r".*\bsudo\b.*"),
            (r"\.(env|pem)", r".*\.(env|pem).*"),
            (r"@rival\.test", r".*@rival\.test.*"),
            ("/etc/", ".*/etc/.*"),
            ("[;&|]", ".*[;&|].*"),
            (r"\$\(", r".*\$\(.*"),
            (".env", ".*.env.*"),
            ("(?m)^rm .*$", ".*(?:(?m)^rm .*$).*"),
            ("sudo ", ".*sudo .*"),
            (r"DROP\s+TABLE", r".*DROP\s+TABLE.*"),
            ("/etc/*", "/etc/.*"),
            ("/srv/**", "/srv/.*"),
            ("/home/*/id_*", "/home/.*/id_.*"),
            ("mcp_files__*", "mcp_files__.*"),
            ("secret*", "secret.*"),
            ("rm *", "rm .*"),
        ] {
            let found = check(pattern, BLOCKING).filter(|it| it.severity == Severity::Fault);
            assert!(found.as_ref().is_some_and(|it| it.message.contains(&quoted(fix))), "{pattern}: {found:?}");
            assert!(check(fix, BLOCKING).is_none(), "{fix}");
        }
    }

    #[test]
    fn what_can_never_match_is_a_fault() {
        for pattern in ["/^rm/", "/secret/i", "$HOME/.*", r".*\\.env", "\u{8}rm\u{8}"] {
            assert_eq!(check(pattern, Subject::Name).map(|it| it.severity), Some(Severity::Fault), "{pattern}");
        }
    }

    #[test]
    fn a_pattern_for_the_whole_text_passes() {
        let anchored = ["^abc$", "^$", "^(a|b)$", "^a$|^b$", r"^\.env$", r"\Arm -rf\z", "^rm( .*)?", r"^.*\.env$"];
        let open = [".*drop.*", r"(.*/)?\.env$", r"[\s\S]*x$", r"\s*rm .*", r"\..*", "a.*|b", "^rm .+"];
        let shapes = ["ord_[0-9]+", r"[\w.+-]{1,64}@shop\.test", "0*7", "(a|b)*7", "/a/[^/]+/?", "[A-Z]{2} [0-9]+"];
        for pattern in anchored.into_iter().chain(open).chain(shapes) {
            assert!(check(pattern, BLOCKING).is_none(), "{pattern}: {:?}", check(pattern, BLOCKING));
        }
        assert!(check("git (status|diff)", Subject::Call(Lean::Narrows)).is_none());
        assert!(check(r"C:\\Users\\.*\\\.ssh", BLOCKING).is_none());
        for pattern in ["PUT|DELETE", "(?i)pass(word|wd)", r"\d{3}-\d{4}"] {
            assert_eq!(check(pattern, BLOCKING).map(|it| it.severity), Some(Severity::Doubt), "{pattern}");
        }
    }
}
