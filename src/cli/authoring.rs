//! `remit test` and `remit lint`: what an author runs on a bundle, with no server.

use std::{fs, path::PathBuf, process::ExitCode};

use quick_xml::{Writer, events::BytesText};
use serde_json::{Value, json};

use super::{
    check::Offline,
    explain,
    output::{self, Output},
};
use crate::{
    formats::json::write::{self, Style},
    model::{Error, Problem, Result, error::Doing, text::printable},
    policy::bundle::tests::{self, Failure, Results},
};

fn exit_code(is_good: bool) -> ExitCode {
    if is_good { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

#[derive(clap::Args)]
pub struct Lint {
    /// A JSON or YAML file, or a folder of them
    path: PathBuf,
    #[command(flatten)]
    offline: Offline,
}

impl Lint {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let (files, compiled, _) = self.offline.compile(&self.path)?;
        let findings = files.locate(compiled.warnings);
        let as_json = |Problem { place, message }: &Problem| json!({"place": place, "message": message});
        match output {
            Output::Json => output::json(&json!({"findings": findings.iter().map(as_json).collect::<Value>()}))?,
            Output::Text => output::lines(findings.iter().map(Problem::to_string))?,
        }
        Ok(exit_code(findings.is_empty()))
    }
}

#[derive(clap::Args)]
pub struct Test {
    /// A JSON or YAML file, or a folder of them
    path: PathBuf,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    offline: Offline,
}

impl Test {
    pub fn run(self, output: Output) -> Result<ExitCode> {
        let (files, compiled, _) = self.offline.compile(&self.path)?;
        let name = self.path.display().to_string();
        if files.bundle.tests.is_empty() {
            return Err(Error::invalid(
                name,
                "has no tests; add a list of {name, request, expect} under the key tests",
            ));
        }
        let mut results =
            tests::run(&compiled.snapshot, &files.bundle.tests).map_err(|error| files.locate_error(error))?;
        let mut failures: Vec<_> = results.tests.iter_mut().filter_map(|(_, failure)| failure.as_mut()).collect();
        let located = files.locate(failures.iter().map(|failure| failure.problem.clone()).collect());
        failures.iter_mut().zip(located).for_each(|(failure, problem)| failure.problem = problem);
        let failed = failures.len();

        if let Some(path) = &self.junit {
            junit(&name, &results, failed)
                .and_then(|xml| fs::write(path, xml))
                .doing(format_args!("write {}", path.display()))?;
        }
        match output {
            Output::Json => output::json(&to_json(&results, failed)?)?,
            Output::Text => output::lines(to_lines(&results, failed))?,
        }
        Ok(exit_code(failed == 0))
    }
}

fn details(failure: &Failure) -> impl Iterator<Item = String> {
    [failure.problem.to_string()].into_iter().chain(failure.explanation.iter().flat_map(explain::to_lines))
}

fn to_lines(results: &Results, failed: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, failure) in &results.tests {
        lines.push(format!("{} {name}", if failure.is_some() { "FAIL" } else { "ok  " }));
        lines.extend(failure.iter().flat_map(details).map(|line| format!("     {line}")));
    }
    lines.extend(results.never_true.iter().map(|id| format!("No test made the rule {id} true.")));
    lines.push(format!("{} passed, {failed} failed", results.tests.len() - failed));
    lines
}

fn to_json(results: &Results, failed: usize) -> Result<Value> {
    let tests = results.tests.iter().map(|(name, failure)| {
        let Some(Failure { problem, explanation }) = failure else { return Ok(json!({"name": name, "passed": true})) };
        let explanation = explanation.as_ref().map(|it| write::message(it, Style::Api)).transpose()?;
        Ok(json!({"name": name, "passed": false, "place": problem.place, "message": problem.message, "explanation": explanation}))
    });
    let tests = tests.collect::<Result<Value>>()?;
    Ok(
        json!({"passed": results.tests.len() - failed, "failed": failed, "tests": tests, "rules_never_true": results.never_true}),
    )
}

/// XML cannot hold most control characters even escaped, so they are spelled out first.
fn junit(suite: &str, results: &Results, failed: usize) -> std::io::Result<Vec<u8>> {
    let (suite, mut xml) =
        (printable(suite), Writer::new_with_indent(b"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_vec(), ' ', 2));
    let counts =
        [("tests", results.tests.len().to_string()), ("failures", failed.to_string()), ("name", suite.clone())];
    let element =
        xml.create_element("testsuite").with_attributes(counts.iter().map(|(key, value)| (*key, value.as_str())));
    element.write_inner_content(|xml| {
        results.tests.iter().try_for_each(|(name, failure)| {
            let case =
                xml.create_element("testcase").with_attributes([("classname", &*suite), ("name", &*printable(name))]);
            let Some(failure) = failure else { return case.write_empty().map(drop) };
            let text = details(failure).map(|line| printable(&line)).collect::<Vec<_>>().join("\n");
            let written = case.write_inner_content(|xml| {
                let element =
                    xml.create_element("failure").with_attribute(("message", &*printable(&failure.problem.message)));
                element.write_text_content(BytesText::new(&text)).map(drop)
            });
            written.map(drop)
        })
    })?;
    Ok(xml.into_inner())
}
