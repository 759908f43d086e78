//! Finds the line and column of places such as `rules[0].when.field`.
//!
//! Positions are looked up only when there is something to report, in one more pass over the file. JSON is
//! YAML, so one parser serves for both.

use std::fmt::Write;

use foldhash::HashMap;
use serde_saphyr::granit_parser::{Event, Parser};

type Position = (usize, usize);

/// By document and place, for each wanted place and all that lead to it.
pub(crate) struct Positions(HashMap<(usize, String), Option<Position>>);

enum Open {
    List { next: usize },
    Map { expects_key: bool },
}

/// The same for a field's snake_case and camelCase names.
fn normalized(place: &str) -> String {
    place.chars().filter(|character| *character != '_').map(|character| character.to_ascii_lowercase()).collect()
}

/// `place` and each place that encloses it, innermost first.
fn enclosing(place: &str) -> Vec<String> {
    let place = format!(".{}", normalized(place));
    let outer = place.rmatch_indices(['.', '[']).filter_map(|(end, _)| place.get(..end));
    [place.as_str()].into_iter().chain(outer).map(str::to_owned).collect()
}

impl Positions {
    pub(crate) fn find<'a>(text: &str, places: impl Iterator<Item = (usize, &'a str)>) -> Self {
        let wanted =
            places.flat_map(|(document, place)| enclosing(place).into_iter().map(move |it| ((document, it), None)));
        let mut positions = Self(wanted.collect());
        if !positions.0.is_empty() {
            positions.walk(text);
        }
        positions
    }

    /// The place itself, or else the nearest one around it: a missing key has no line of its own.
    pub(crate) fn of(&self, document: usize, place: &str) -> Option<Position> {
        enclosing(place).into_iter().find_map(|place| *self.0.get(&(document, place))?)
    }

    fn walk(&mut self, text: &str) {
        let mut here = (0, String::new());
        // Each open list or map, with the length of its own place.
        let mut open: Vec<(Open, usize)> = Vec::new();
        for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
            let opens = match &event {
                Event::SequenceStart { .. } => Some(Open::List { next: 0 }),
                Event::MappingStart { .. } => Some(Open::Map { expects_key: true }),
                Event::Scalar { .. } | Event::Alias { .. } => None,
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    open.pop();
                    continue;
                }
                Event::DocumentEnd { .. } => {
                    here = (here.0 + 1, String::new());
                    continue;
                }
                _ => continue,
            };
            match (open.last_mut(), &event) {
                (Some((Open::List { next }, length)), _) => {
                    here.1.truncate(*length);
                    let _ = write!(here.1, "[{next}]");
                    *next += 1;
                }
                (Some((Open::Map { expects_key }, length)), event) => {
                    if let (true, Event::Scalar { value, .. }) = (*expects_key, event) {
                        here.1.truncate(*length);
                        here.1.extend([".", &normalized(value)]);
                    }
                    *expects_key = !*expects_key;
                }
                (None, _) => {}
            }
            if let Some(position) = self.0.get_mut(&here) {
                position.get_or_insert((span.start.line(), span.start.col() + 1));
            }
            open.extend(opens.map(|opened| (opened, here.1.len())));
        }
    }
}
