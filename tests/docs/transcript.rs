//! A `console` block as commands, each with what it is shown to print.

use std::process::Command;

use crate::page::Block;

pub struct Step {
    pub line: usize,
    pub command: String,
    pub shown: String,
}

pub fn steps(block: &Block) -> Result<Vec<Step>, String> {
    let mut steps: Vec<Step> = Vec::new();
    let mut is_open = false;
    for (line, text) in (block.line + 1..).zip(block.text.lines()) {
        match (steps.last_mut(), text.strip_prefix("$ ")) {
            (Some(step), _) if is_open => step.command += &format!("\n{text}"),
            (_, Some(command)) => steps.push(Step { line, command: command.into(), shown: String::new() }),
            (Some(step), None) => {
                step.shown += &format!("{text}\n");
                continue;
            }
            (None, None) => return Err("a console block must start with `$ `".into()),
        }
        is_open = !is_complete(&steps.last().unwrap().command);
    }
    if is_open { Err("the block's last command is not complete".into()) } else { Ok(steps) }
}

/// bash only warns of an open here-document, and says nothing of a final backslash.
fn is_complete(command: &str) -> bool {
    !command.ends_with('\\') && Command::new("bash").args(["-nc", command]).output().unwrap().stderr.is_empty()
}

impl Step {
    pub fn must_fail(&self) -> bool {
        self.command.ends_with("# fails")
            || self.shown.lines().any(|line| line.starts_with("error") || line.starts_with("ERROR"))
    }
}

/// The first part of `shown` that `output` lacks.
pub fn missing<'a>(shown: &'a str, output: &str) -> Option<&'a str> {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let output = squeeze(output);
    let mut rest = output.as_str();
    shown.lines().flat_map(|line| line.split("...")).find(|part| {
        let after = rest.split_once(&squeeze(part)).map(|(_, after)| after);
        rest = after.unwrap_or_default();
        after.is_none()
    })
}
