//! A limit.

use std::time::Duration;

use serde_json::Value;

use super::{
    Report,
    condition::{
        Condition,
        field::{Field, OpenField, TextField},
    },
    names::ids::{self, Name},
    number::{Number, amount::Amount},
    pb,
    report::Placed,
    schema::json,
    text::quoted,
};

const MAX_PER: usize = 8;
const LONGEST_WINDOW: Duration = Duration::from_hours(24 * 3660);

/// Something whose values each have a budget of their own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Per {
    Field(Field),
    /// An agent's calls outside any session share one budget.
    Session,
    Everyone,
}

#[derive(Clone, Debug)]
pub(crate) struct Limit {
    pub id: Name,
    pub when: Condition,
    /// Each with its name, in order of name, so that the order written does not matter.
    pub per: Vec<(String, Per)>,
    pub window: Duration,
    pub window_text: String,
    pub max: Amount,
    pub sum: Option<OpenField>,
    pub enabled: bool,
}

impl Limit {
    pub(crate) fn parse(limit: &pb::Limit, report: &mut Report) -> Option<Self> {
        let id = report.check("id", ids::check_name(&limit.id));
        let when = report.at("when", |report| Condition::parse(limit.when.as_ref(), report));
        let mut per = report.each("per", &limit.per, |name| parse_per(name));
        if limit.per.len() > MAX_PER {
            report.error("per", format!("has more than the limit of {MAX_PER} fields"));
        }
        per.extend(limit.per.is_empty().then(|| ("agent.id".into(), Per::Field(Field::Text(TextField::AgentId)))));
        per.sort_by(|a, b| a.0.cmp(&b.0));
        per.dedup();
        let window = report.check("window", parse_window(&limit.window));
        let max = report.check("max", parse_max(limit));
        let sum = report.check("sum", (!limit.sum.is_empty()).then(|| parse_sum(&limit.sum)).transpose());
        let (window_text, enabled) = (limit.window.clone(), limit.enabled.unwrap_or(true));
        Some(Self { id: id?, when: when?, per, window: window?, window_text, max: max?, sum: sum?, enabled })
    }
}

fn parse_per(name: &str) -> Result<(String, Per), String> {
    match name {
        "session.id" => Ok((name.into(), Per::Session)),
        "everyone" => Ok((name.into(), Per::Everyone)),
        _ => match Field::parse(name)? {
            field if field.is_single() => Ok((field.to_string(), Per::Field(field))),
            field => Err(format!("{field} has many values; name a field that has one")),
        },
    }
}

fn parse_window(text: &str) -> Result<Duration, String> {
    // humantime reads `M` as months, and someone who writes `10M` rarely means that.
    let is_clear = !text.split(|it: char| !it.is_alphabetic()).any(|unit| unit == "M");
    let window = humantime::parse_duration(&text.to_lowercase()).ok().filter(|_| is_clear);
    window.filter(|window| (Duration::from_millis(1)..=LONGEST_WINDOW).contains(window)).ok_or_else(|| {
        format!("must be a span from 1ms to 10 years, such as \"10m\", \"24h\" or \"30d\", not {}", quoted(text))
    })
}

fn parse_max(limit: &pb::Limit) -> Result<Amount, String> {
    let text = match json::either("max", limit.max.as_ref().map(json::from_proto), &limit.max_json)? {
        Some(Value::String(text)) => text.replace('_', ""),
        Some(Value::Number(_)) if !limit.max_json.is_empty() => limit.max_json.trim().to_owned(),
        Some(Value::Number(number)) if Number::from_json(&number).is_some() => number.to_string(),
        Some(Value::Number(_)) => return Err("is a double that may have lost digits; give it as text".into()),
        _ => return Err("is required, as a number".into()),
    };
    Amount::parse(&text).map_err(|fault| format!("must be a number from 0, but {fault}"))
}

fn parse_sum(name: &str) -> Result<OpenField, String> {
    match Field::parse(name)? {
        Field::Open(open) if open.fingerprint.is_some() => Ok(open),
        _ => Err("must name one number in the call, such as arguments.amount".into()),
    }
}
