//! The headline CPU figures as bars. There is no background, and each colour shows on both light and dark pages.

use std::fmt::Write;

use anyhow::Result;

use crate::report::rounded;

const WIDTH: usize = 720;
const LINE: usize = 22;
const BARS_START: f64 = 260.0;
const LONGEST_BAR: f64 = 400.0;
const GREY: &str = "#767f8b";
const BLUE: &str = "#2f81f7";
const TITLE: &str = "Server CPU per decision, µs (less is better)";

/// Rows that were measured side by side. Their names are the harness's own, and hold no markup.
pub struct Group {
    pub title: String,
    pub bars: Vec<(String, f64)>,
}

pub fn svg(groups: &[Group]) -> Result<String> {
    let most = groups.iter().flat_map(|group| &group.bars).map(|bar| bar.1).fold(0.0, f64::max);
    let (mut body, mut y) = (String::new(), LINE);
    writeln!(body, r#"<text x="8" y="{y}" font-size="15" font-weight="bold">{TITLE}</text>"#)?;
    for Group { title, bars } in groups {
        y += LINE / 2;
        writeln!(body, r#"<text x="8" y="{}" font-weight="bold">{title}</text>"#, y + LINE)?;
        for (name, value) in bars.iter().filter(|(name, _)| !name.starts_with("Do-nothing")) {
            y += LINE;
            let (length, colour) = (LONGEST_BAR * value / most, if name.starts_with("Remit") { BLUE } else { GREY });
            let (top, name_end, value_start) = (y - 12, BARS_START - 8.0, BARS_START + length + 6.0);
            writeln!(body, r#"<text x="{name_end}" y="{y}" text-anchor="end">{name}</text>"#)?;
            writeln!(body, r#"<rect x="{BARS_START}" y="{top}" width="{length:.1}" height="15" fill="{colour}"/>"#)?;
            writeln!(body, r#"<text x="{value_start:.1}" y="{y}" fill="{colour}">{}</text>"#, rounded(*value))?;
        }
    }
    let size = format!(r#"width="{WIDTH}" viewBox="0 0 {WIDTH} {}""#, y + LINE / 2);
    let style = format!(r#"font-family="sans-serif" font-size="13" fill="{GREY}""#);
    Ok(format!("<svg xmlns=\"http://www.w3.org/2000/svg\" {size} {style}>\n<title>{TITLE}</title>\n{body}</svg>\n"))
}
