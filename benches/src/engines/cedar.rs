//! Cedar in process, with no schema. It has no rule index, so each tool gets a policy set of its own.
//! It answers only allow or deny.

use std::collections::HashMap;

use anyhow::{Context as _, Result, bail};
use cedar_policy::{
    Authorizer, Context, Decision, Entities, EntityUid, Policy, PolicyId, PolicySet, RestrictedExpression,
};
use serde_json::{Map, Value, json};

use crate::workload::{Bundle, Comparison, Operator, Request, TEAM};

const GRANTS: &str = "permit (principal, action, resource) when {
    principal.capabilities.contains(resource.capability) && principal.tools.contains(resource.key)
};";

pub struct Cedar {
    authorizer: Authorizer,
    entities: Entities,
    action: EntityUid,
    agents: HashMap<String, EntityUid>,
    tools: HashMap<String, (EntityUid, PolicySet)>,
}

impl Cedar {
    pub fn new(bundle: &Bundle) -> Result<Self> {
        let uid = |kind: &str, id: &str| json!({"type": kind, "id": id});
        let entity = |uid: &Value, attrs: Value| json!({"uid": uid, "attrs": attrs, "parents": []});
        let (mut entities, mut agents, mut tools) = (Vec::new(), HashMap::new(), HashMap::new());
        for agent in &bundle.agents {
            let uid = uid("Agent", &agent.name);
            let attrs = json!({"capabilities": agent.capabilities, "tools": agent.tools, "team": agent.labels.team});
            entities.push(entity(&uid, attrs));
            agents.insert(agent.name.clone(), EntityUid::from_json(uid)?);
        }

        // The choice of a set has already tested each rule's scope.
        let mut forbids = HashMap::new();
        for rule in bundle.enabled_rules() {
            let text = format!("forbid (principal, action, resource) when {{ {} }};", rule.body().infix(comparison));
            forbids.insert(&rule.id, Policy::parse(Some(PolicyId::new(&rule.id)), text)?);
        }
        let (grants, rules) = (Policy::parse(None, GRANTS)?, bundle.rules_by_tool());
        for tool in &bundle.tools {
            let uid = uid("Tool", &tool.key);
            entities.push(entity(&uid, json!({"key": tool.key, "capability": tool.required_capability})));
            let policies = rules[&*tool.key].iter().map(|rule| &forbids[&rule.id]).chain([&grants]);
            tools.insert(tool.key.clone(), (EntityUid::from_json(uid)?, PolicySet::from_policies(policies.cloned())?));
        }

        let entities = Entities::from_json_value(entities.into(), None)?;
        let action = EntityUid::from_json(uid("Action", "call"))?;
        Ok(Self { authorizer: Authorizer::new(), entities, action, agents, tools })
    }

    /// The JSON text that [`Self::allows`] takes.
    pub fn context(request: &Request) -> String {
        let mut context = request.context.clone();
        context["arguments"] = request.arguments.clone();
        context.to_string()
    }

    pub fn allows(&self, agent: &str, tool: &str, context: &str) -> Result<bool> {
        let Some((agent, (tool, policies))) = self.agents.get(agent).zip(self.tools.get(tool)) else {
            return Ok(false);
        };
        let context = Context::from_pairs(members(serde_json::from_str(context)?)?)?;
        let request = cedar_policy::Request::new(agent.clone(), self.action.clone(), tool.clone(), context, None)?;
        Ok(self.authorizer.is_authorized(&request, policies, &self.entities).decision() == Decision::Allow)
    }
}

/// This way from JSON to a context is much faster than Cedar's own `Context::from_json_str`.
fn members(object: Map<String, Value>) -> Result<Vec<(String, RestrictedExpression)>> {
    object.into_iter().map(|(name, value)| Ok((name, expression(value)?))).collect()
}

fn expression(value: Value) -> Result<RestrictedExpression> {
    Ok(match value {
        Value::String(text) => RestrictedExpression::new_string(text),
        Value::Number(number) => RestrictedExpression::new_long(number.as_i64().context("Cedar has only integers")?),
        Value::Object(object) => RestrictedExpression::new_record(members(object)?)?,
        other => bail!("a request may hold only text, integers and objects, not {other}"),
    })
}

fn comparison(Comparison { field, operator, value, .. }: &Comparison) -> String {
    let actual = match &**field {
        TEAM => "principal.team".into(),
        field => format!("context.{}", field.strip_prefix("context.").unwrap_or(field)),
    };
    let literal = || value.as_str().unwrap_or_default().escape_default().to_string().replace('*', "\\*");
    match operator {
        Operator::In => format!("{value}.contains({actual})"),
        Operator::NotIn => format!("!{value}.contains({actual})"),
        Operator::StartsWith => format!("{actual} like \"{}*\"", literal()),
        Operator::EndsWith => format!("{actual} like \"*{}\"", literal()),
        _ => format!("{actual} {} {value}", operator.symbol()),
    }
}
