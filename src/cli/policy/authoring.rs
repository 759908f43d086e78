//! `remit test` and `remit lint`: what an author runs on a bundle, by itself or against a server's registry.

use std::{
    fs, mem,
    path::{Path, PathBuf},
    process::ExitCode,
};

use quick_xml::{Writer, events::BytesText};
use serde_json::{Value, json};

use super::{bundles::Sending, check::Offline, explain};
use crate::{
    cli::{
        print::{
            output::{self, Output},
            plan,
        },
        remote::Remote,
    },
    formats::{
        bundle_file::BundleFiles,
        json::write::{self, Style},
    },
    model::{Error, Problem, Result, error::Doing, pb, text::printable},
    policy::bundle::tests,
};

fn exit_code(is_good: bool) -> ExitCode {
    if is_good { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// What a bundle is checked against.
#[derive(clap::Args)]
struct Against {
    /// Check against the server's policy, as applying the bundle would leave it. Nothing is changed
    #[arg(long, conflicts_with = "time_zone")]
    server: bool,
    #[command(flatten)]
    sending: Sending,
    #[command(flatten)]
    offline: Offline,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    Findings,
    Tests,
}

impl Against {
    /// With every place in it pointing into the bundle's files.
    async fn review(
        self,
        path: &Path,
        wanted: Wanted,
        remote: impl Fn() -> Result<Remote>,
    ) -> Result<pb::ReviewBundleReply> {
        let (mut review, files) = if self.server {
            self.review_live(path, wanted, &remote()?).await?
        } else {
            self.review_alone(path, wanted)?
        };
        let failures = review.tests.iter_mut().filter_map(|test| test.failure.as_mut());
        let mut findings: Vec<_> = review.findings.iter_mut().chain(failures).collect();
        let located = files.locate(findings.iter_mut().map(|finding| mem::take(*finding).into()).collect());
        for (finding, problem) in findings.into_iter().zip(located) {
            *finding = problem.into();
        }
        Ok(review)
    }

    fn review_alone(self, path: &Path, wanted: Wanted) -> Result<(pb::ReviewBundleReply, BundleFiles)> {
        if self.sending.asks_for_anything() {
            return Err(Error::invalid("--server", "is needed for --prune, --keep and --force"));
        }
        let (files, compiled, _) = self.offline.compile(path)?;
        let review = match wanted {
            Wanted::Findings => {
                let findings = compiled.warnings.into_iter().map(pb::Finding::from).collect();
                pb::ReviewBundleReply { findings, ..Default::default() }
            }
            Wanted::Tests => {
                tests::run(&compiled.snapshot, &files.bundle.tests).map_err(|it| files.locate_error(it))?.into()
            }
        };
        Ok((review, files))
    }

    async fn review_live(
        &self,
        path: &Path,
        wanted: Wanted,
        remote: &Remote,
    ) -> Result<(pb::ReviewBundleReply, BundleFiles)> {
        let (pb::ApplyRequest { mut bundle, prune, prune_all, keep, force, .. }, files) =
            self.sending.read_named(path)?;
        if let Some(bundle) = bundle.as_mut().filter(|_| wanted == Wanted::Findings) {
            bundle.tests.clear();
        }
        let review = ask(remote, pb::ReviewBundleRequest { bundle, prune, prune_all, keep, force }).await;
        Ok((review.map_err(|error| files.locate_error(error))?, files))
    }
}

async fn ask(remote: &Remote, request: pb::ReviewBundleRequest) -> Result<pb::ReviewBundleReply> {
    let reply = remote.client.admin().review_bundle(request).await;
    Ok(reply.map_err(|status| remote.connect.explain(status))?.into_inner())
}

#[derive(clap::Args)]
pub(crate) struct Lint {
    /// A JSON or YAML file, or a folder of them. With --server and no path, what the server holds is linted
    #[arg(required_unless_present = "server")]
    path: Option<PathBuf>,
    #[command(flatten)]
    against: Against,
}

impl Lint {
    pub(crate) async fn run(self, output: Output, remote: impl Fn() -> Result<Remote>) -> Result<ExitCode> {
        let review = match &self.path {
            Some(path) => self.against.review(path, Wanted::Findings, remote).await?,
            None => ask(&remote()?, pb::ReviewBundleRequest::default()).await?,
        };
        let findings: Vec<_> = review.findings.into_iter().map(Problem::from).collect();
        let as_json = |Problem { place, message }: &Problem| json!({"place": place, "message": message});
        match output {
            Output::Json => output::json(&json!({"findings": findings.iter().map(as_json).collect::<Value>()}))?,
            Output::Text => output::lines(findings.iter().map(Problem::to_string))?,
        }
        Ok(exit_code(findings.is_empty()))
    }
}

#[derive(clap::Args)]
pub(crate) struct Test {
    /// A JSON or YAML file, or a folder of them
    path: PathBuf,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    against: Against,
}

impl Test {
    pub(crate) async fn run(self, output: Output, remote: impl Fn() -> Result<Remote>) -> Result<ExitCode> {
        let review = self.against.review(&self.path, Wanted::Tests, remote).await?;
        let name = self.path.display().to_string();
        if review.tests.is_empty() {
            return Err(Error::invalid(
                name,
                "has no tests; add a list of {name, request, expect} under the key tests",
            ));
        }
        let failed = review.tests.iter().filter(|test| test.failure.is_some()).count();
        if let Some(path) = &self.junit {
            junit(&name, &review.tests, failed)
                .and_then(|xml| fs::write(path, xml))
                .doing(format_args!("write {}", path.display()))?;
        }
        match output {
            Output::Json => output::json(&to_json(&review, failed)?)?,
            Output::Text => {
                plan::print_drift(&review.drift)?;
                output::lines(to_lines(&review, failed))?;
            }
        }
        Ok(exit_code(failed == 0))
    }
}

/// How a test failed, if it did.
fn details(test: &pb::TestResult) -> impl Iterator<Item = String> {
    let failure = test.failure.clone().map(|failure| Problem::from(failure).to_string());
    failure.into_iter().chain(test.explanation.iter().flat_map(explain::to_lines))
}

fn to_lines(review: &pb::ReviewBundleReply, failed: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for test in &review.tests {
        lines.push(format!("{} {}", if test.failure.is_some() { "FAIL" } else { "ok  " }, test.name));
        lines.extend(details(test).map(|line| format!("     {line}")));
    }
    lines.extend(review.rules_never_true.iter().map(|id| format!("No test made the rule {id} true.")));
    lines.push(format!("{} passed, {failed} failed", review.tests.len() - failed));
    lines
}

fn to_json(review: &pb::ReviewBundleReply, failed: usize) -> Result<Value> {
    let tests = review.tests.iter().map(|pb::TestResult { name, failure, explanation }| {
        let Some(pb::Finding { place, message }) = failure else { return Ok(json!({"name": name, "passed": true})) };
        let explanation = explanation.as_ref().map(|it| write::message(it, Style::Api)).transpose()?;
        Ok(json!({"name": name, "passed": false, "place": place, "message": message, "explanation": explanation}))
    });
    Ok(json!({
        "passed": review.tests.len() - failed,
        "failed": failed,
        "tests": tests.collect::<Result<Value>>()?,
        "rules_never_true": review.rules_never_true,
        "drift": review.drift,
    }))
}

/// XML cannot hold most control characters even escaped, so they are spelled out first.
fn junit(suite: &str, tests: &[pb::TestResult], failed: usize) -> std::io::Result<Vec<u8>> {
    let suite = printable(suite);
    let mut xml = Writer::new_with_indent(b"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_vec(), ' ', 2);
    let counts = [("tests", tests.len().to_string()), ("failures", failed.to_string()), ("name", suite.clone())];
    xml.create_element("testsuite")
        .with_attributes(counts.iter().map(|(key, value)| (*key, value.as_str())))
        .write_inner_content(|xml| tests.iter().try_for_each(|test| junit_case(xml, &suite, test)))?;
    Ok(xml.into_inner())
}

fn junit_case(xml: &mut Writer<Vec<u8>>, suite: &str, test: &pb::TestResult) -> std::io::Result<()> {
    let case =
        xml.create_element("testcase").with_attributes([("classname", suite), ("name", &*printable(&test.name))]);
    let Some(failure) = &test.failure else { return case.write_empty().map(drop) };
    let text = details(test).map(|line| printable(&line)).collect::<Vec<_>>().join("\n");
    case.write_inner_content(|xml| {
        let element = xml.create_element("failure").with_attribute(("message", &*printable(&failure.message)));
        element.write_text_content(BytesText::new(&text)).map(drop)
    })?;
    Ok(())
}
