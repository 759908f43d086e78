//! Five fixed rules for every tool, and random ones for a tool or a few capabilities each.

use super::{
    Bundle, Comparison, Join, Node,
    Operator::*,
    Rule, TEAM,
    bundle::{CAPABILITY, Effect, TOOL},
    random::{COMPANIES, CURRENCIES, FOLDERS, REGIONS, Random, TEAMS, TIERS},
};

const AMOUNT: &str = "arguments.amount";
const CURRENCY: &str = "arguments.currency";
pub const EMAIL: &str = "arguments.email";
pub const PATH: &str = "arguments.path";
const TIER: &str = "arguments.customer.tier";
pub const REGION: &str = "context.region";

#[derive(Clone, Copy)]
enum Field {
    Listed(&'static str, &'static [&'static str]),
    Amount,
    Email,
    Path,
}

const FIELDS: [Field; 7] = [
    Field::Listed(TEAM, TEAMS),
    Field::Listed(CURRENCY, CURRENCIES),
    Field::Listed(TIER, TIERS),
    Field::Listed(REGION, REGIONS),
    Field::Amount,
    Field::Email,
    Field::Path,
];

pub fn generate(random: &mut Random, fleet: &Bundle, count: usize) -> Vec<Rule> {
    let tools: Vec<_> = fleet.tools.iter().map(|tool| &*tool.key).collect();
    let capabilities: Vec<_> = fleet.capabilities.iter().map(|capability| &*capability.id).collect();
    let mut fixed = for_every_tool().into_iter();
    let rule = |number| {
        let conditions =
            fixed.next().unwrap_or_else(|| [vec![scope(random, &tools, &capabilities)], body(random)].concat());
        let mut when = Node::group(Join::And, conditions);
        give_ids(&mut when, number, &mut 0);
        Rule {
            id: format!("rule-{number}"),
            name: format!("Rule {number}"),
            priority: 10 * random.within(1..100) as i32,
            enabled: true,
            when,
            then: Effect::Block { reason: format!("Blocked by rule {number}.") },
        }
    };
    (0..count).map(rule).collect()
}

fn for_every_tool() -> [Vec<Node>; 5] {
    let odd_amount = Node::group(Join::Or, vec![Node::condition(AMOUNT, Lt, 3), Node::condition(AMOUNT, Gt, 50_000)]);
    [
        vec![Node::condition(AMOUNT, Gt, 95_000)],
        vec![Node::condition(PATH, StartsWith, "/srv/hr/"), Node::condition(REGION, Eq, "br")],
        vec![
            Node::condition(EMAIL, EndsWith, "@tyrell.example"),
            Node::condition(TIER, In, ["free", "trial"]),
            Node::condition(AMOUNT, Gte, 5_000),
        ],
        vec![Node::condition(TEAM, Eq, "t13"), Node::condition(REGION, NotIn, ["eu", "us", "uk", "ca"])],
        vec![Node::condition(CURRENCY, Eq, "BRL"), Node::condition(REGION, Neq, "br"), odd_amount],
    ]
}

fn scope(random: &mut Random, tools: &[&str], capabilities: &[&str]) -> Node {
    match random.within(0..100) {
        ..65 => Node::condition(TOOL, Eq, random.one(tools)),
        65..90 => Node::condition(CAPABILITY, Eq, random.one(capabilities)),
        90..95 => Node::condition(CAPABILITY, In, random.some(capabilities, 2)),
        95.. => Node::condition(CAPABILITY, In, random.some(capabilities, 3)),
    }
}

/// Up to three conditions, each on a field of its own. The first is always rarely met.
fn body(random: &mut Random) -> Vec<Node> {
    let count = random.weighted(&[(1, 1), (2, 2), (3, 2)]);
    let fields = random.some(&FIELDS, count);
    let mut conditions = vec![rarely_met(random, fields[0])];
    let others = fields[1..].iter();
    if count == 3 && random.chance(0.4) {
        conditions.push(Node::group(Join::Or, others.map(|&field| rarely_met(random, field)).collect()));
    } else {
        conditions.extend(others.map(|&field| match field {
            Field::Listed(name, values) if random.chance(0.4) => often_met(random, name, values),
            _ => rarely_met(random, field),
        }));
    }
    conditions
}

fn rarely_met(random: &mut Random, field: Field) -> Node {
    match field {
        Field::Listed(name, values) if random.chance(0.7) => Node::condition(name, Eq, random.one(values)),
        Field::Listed(name, values) => Node::condition(name, In, random.some(values, 2)),
        Field::Amount if random.chance(1.0 / 3.0) => {
            Node::condition(AMOUNT, random.one(&[Lt, Lte]), random.within(2..6))
        }
        Field::Amount => Node::condition(AMOUNT, random.one(&[Gt, Gte]), 1_000 * random.within(20..90)),
        Field::Email => Node::condition(EMAIL, EndsWith, format!("@{}.example", random.one(COMPANIES))),
        Field::Path => Node::condition(PATH, StartsWith, format!("/srv/{}/", random.one(FOLDERS))),
    }
}

fn often_met(random: &mut Random, field: &str, values: &[&str]) -> Node {
    match random.chance(0.5) {
        true => Node::condition(field, Neq, random.one(values)),
        false => Node::condition(field, NotIn, random.some(values, 3)),
    }
}

/// As a rule editor would: they take room in the store.
fn give_ids(node: &mut Node, rule: usize, given: &mut usize) {
    let (Node::Condition(Comparison { id, .. }) | Node::Group { id, .. }) = node;
    *id = format!("n-{rule}-{given}");
    *given += 1;
    if let Node::Group { children, .. } = node {
        children.iter_mut().for_each(|child| give_ids(child, rule, given));
    }
}
