//! Variations on a workload, each hard in one way.

use serde_json::{Value, json};

use super::{
    Comparison, Join, Node, Operator, Rule, TEAM, Workload,
    bundle::{CAPABILITY, TOOL},
    evaluate::Evaluator,
    random::{CURRENCIES, Random, TEAMS, TIERS},
    rules::{self, EMAIL, PATH},
};

const RULES_ON_ONE_TOOL: usize = 1_000;
const LIST_LENGTH: usize = 10_000;
const BIG_BYTES: usize = 1 << 20;
const BIG_REQUESTS: usize = 32;

/// The plain workload comes first.
pub fn all(plain: &Workload, seed: u64) -> Vec<Workload> {
    let random = &mut Random::new(seed);
    let row = json!({"id": 12_345, "sku": "AB-1234-XY", "price": 19.99, "tags": ["new", "sale"]});
    let rows = vec![row.clone(); BIG_BYTES / row.to_string().len()];
    let line = "A line of a document, with a \"quotation\" in it.\n";
    let shapes = [
        ("Plain", plain.clone()),
        ("Rules scoped by agent", by_agent(plain, random)),
        ("Rules scoped by label", by_label(plain, random)),
        ("1,000 rules on one tool", on_one_tool(plain, random)),
        ("Lists of 10,000", restated(plain, lengthen_list)),
        ("Regex rules", restated(plain, as_regex)),
        ("Path rules", restated(plain, as_path)),
        ("Host rules", with_hosts(plain)),
        ("A schema on every tool", with_schemas(plain)),
        ("1 MiB of text", with_attachment(plain, line.repeat(BIG_BYTES / line.len()).into())),
        ("1 MiB of objects", with_attachment(plain, rows.clone().into())),
        ("1 MiB of objects, with a schema", with_schemas(&with_attachment(plain, rows.into()))),
    ];
    shapes.map(|(name, workload)| Workload { name: name.into(), ..workload }).into()
}

fn by_agent(plain: &Workload, random: &mut Random) -> Workload {
    rescoped(plain.clone(), |rule| {
        let agent = &plain.bundle.agents[random.within(0..plain.bundle.agents.len())];
        vec![Node::condition("agent.name", Operator::Eq, &*agent.name), rule.body()]
    })
}

fn by_label(plain: &Workload, random: &mut Random) -> Workload {
    rescoped(plain.clone(), |rule| {
        let (team, mut body) = (random.one(TEAMS), rule.body());
        // Remit refuses a rule that asks for two teams at once.
        body.edit_comparisons(&mut |test: &mut Comparison| {
            if test.field == TEAM {
                (test.operator, test.value) = (Operator::Eq, team.into());
            }
        });
        vec![Node::condition(TEAM, Operator::Eq, team), body, few_customers(random)]
    })
}

/// Only the calls of the most popular tool are kept.
fn on_one_tool(plain: &Workload, random: &mut Random) -> Workload {
    let calls = |key: &&String| plain.requests.iter().filter(|request| request.tool == **key).count();
    let tool = plain.bundle.tools.iter().map(|tool| &tool.key).max_by_key(calls).cloned().unwrap_or_default();
    let mut workload = plain.clone();
    workload.requests.retain(|request| request.tool == tool);
    workload.bundle.rules = rules::generate(random, &plain.bundle, RULES_ON_ONE_TOOL);
    rescoped(workload, |rule| vec![Node::condition(TOOL, Operator::Eq, &*tool), rule.body(), few_customers(random)])
}

/// Without it, one of a call's many rules would nearly always block it, and the rest would go untested.
fn few_customers(random: &mut Random) -> Node {
    Node::condition(EMAIL, Operator::StartsWith, format!("customer{}", random.within(100..1_000)))
}

/// Gives new conditions to each rule that has a scope, and works out the answers again.
fn rescoped(mut workload: Workload, mut conditions: impl FnMut(&Rule) -> Vec<Node>) -> Workload {
    for rule in workload.bundle.rules.iter_mut().filter(|rule| rule.scope().is_some()) {
        rule.when = Node::group(Join::And, conditions(rule));
    }
    let evaluator = Evaluator::new(&workload.bundle);
    workload.expected = workload.requests.iter().map(|request| evaluator.code(request)).collect();
    workload
}

/// `restate` must change no answer.
fn restated(plain: &Workload, mut restate: impl FnMut(&mut Comparison)) -> Workload {
    let mut workload = plain.clone();
    workload.bundle.rules.iter_mut().for_each(|rule| rule.when.edit_comparisons(&mut restate));
    workload
}

fn lengthen_list(it: &mut Comparison) {
    if let Some(list) = it.value.as_array_mut().filter(|_| it.field != CAPABILITY) {
        list.splice(..0, (list.len()..LIST_LENGTH).map(|number| Value::from(format!("other-{number}"))));
    }
}

fn as_regex(it: &mut Comparison) {
    let text = it.value.as_str().unwrap_or_default().replace('.', r"\.");
    let pattern = match &*it.field {
        EMAIL => format!("[a-z]+[0-9]*{text}"),
        PATH => format!(r"{text}[0-9]{{4}}/[a-z0-9-]+\.(pdf|csv)"),
        _ => return,
    };
    (it.operator, it.value) = (Operator::Matches, pattern.into());
}

fn as_path(it: &mut Comparison) {
    if it.field == PATH {
        it.operator = Operator::PathWithin;
    }
}

/// Each address becomes a URL under its domain.
fn with_hosts(plain: &Workload) -> Workload {
    let mut workload = restated(plain, |it| {
        if it.field == EMAIL {
            let pattern = it.value.as_str().unwrap_or_default().replace('@', "*.");
            (it.operator, it.value) = (Operator::HostIn, json!([pattern]));
        }
    });
    for address in workload.requests.iter_mut().map(|request| &mut request.arguments["email"]) {
        *address = format!("https://{}/inbox", address.as_str().unwrap_or_default().replace('@', ".")).into();
    }
    workload
}

/// A schema as an operator would write one, which every call fits.
fn with_schemas(plain: &Workload) -> Workload {
    let row = json!({
        "type": "object", "required": ["id", "sku"],
        "properties": {
            "id": {"type": "integer"}, "sku": {"type": "string", "maxLength": 20}, "price": {"type": "number", "minimum": 0},
            "tags": {"type": "array", "items": {"type": "string"}},
        },
    });
    let schema = json!({
        "type": "object", "required": ["amount", "currency"], "additionalProperties": false,
        "properties": {
            "amount": {"type": "integer", "minimum": 0},
            "currency": {"enum": CURRENCIES},
            "email": {"type": "string", "maxLength": 254},
            "path": {"type": "string", "pattern": "^/srv/"},
            "customer": {"type": "object", "properties": {"tier": {"enum": TIERS}}},
            "attachment": {"type": "array", "items": row},
        },
    });
    let mut workload = plain.clone();
    for tool in &mut workload.bundle.tools {
        tool.input_schema = Some(schema.clone());
    }
    workload
}

fn with_attachment(plain: &Workload, attachment: Value) -> Workload {
    let mut workload = plain.clone();
    workload.requests.truncate(BIG_REQUESTS);
    workload.expected.truncate(BIG_REQUESTS);
    workload.requests.iter_mut().for_each(|request| request.arguments["attachment"] = attachment.clone());
    workload
}
