//! The capabilities selected for an agent or a session, with their configs.

use smallvec::SmallVec;

use crate::{
    engine::{
        Json,
        document::Document,
        registry::symbols::{Symbol, Symbols},
    },
    model::{Report, names::ids, pb, report::Placed, schema::json, text::quoted},
};

const MAX_CONFIG_DEPTH: usize = 24;

/// A sorted set. Most are small enough to sit inline.
#[derive(Debug, Default)]
pub struct SymbolSet(SmallVec<[Symbol; 12]>);

impl SymbolSet {
    #[inline]
    pub fn contains(&self, symbol: Symbol) -> bool {
        if self.0.spilled() { self.0.binary_search(&symbol).is_ok() } else { self.0.contains(&symbol) }
    }

    pub fn as_slice(&self) -> &[Symbol] {
        &self.0
    }
}

impl FromIterator<Symbol> for SymbolSet {
    fn from_iter<I: IntoIterator<Item = Symbol>>(symbols: I) -> Self {
        let mut symbols: SmallVec<_> = symbols.into_iter().collect();
        symbols.sort_unstable();
        symbols.dedup();
        Self(symbols)
    }
}

#[derive(Debug)]
pub struct Config {
    pub document: Document<'static>,
    pub json: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Default)]
pub struct Grants {
    pub selected: SymbolSet,
    /// `selected` in the order written, which the handshake keeps.
    pub in_order: Box<[Symbol]>,
    configs: Box<[(Symbol, Config)]>,
}

impl Grants {
    pub fn compile(grants: &[pb::Grant], symbols: &mut Symbols, report: &mut Report) -> Self {
        let ids = report.each("capabilities", grants, |grant| ids::check_name(&grant.r#ref));
        let in_order: Box<[Symbol]> = ids.iter().map(|id| symbols.intern(id)).collect();
        let selected: SymbolSet = in_order.iter().copied().collect();
        if selected.0.len() < ids.len() {
            let mut seen = foldhash::HashSet::default();
            let id = ids.iter().find(|id| !seen.insert(*id)).map_or("", |id| id);
            report.error("capabilities", format!("{} is listed twice, with different configs", quoted(id)));
        }
        let configured = grants.iter().enumerate().filter(|(_, it)| it.config.is_some() || !it.config_json.is_empty());
        let configs = configured.filter_map(|(index, grant)| {
            let config = report.item("capabilities", index, |report| report.check("config", compile_config(grant)))?;
            Some((symbols.intern(&grant.r#ref), config))
        });
        Self { configs: configs.collect(), selected, in_order }
    }

    pub fn config(&self, capability: Symbol) -> Option<&Config> {
        self.configs.iter().find(|(symbol, _)| *symbol == capability).map(|(_, config)| config)
    }
}

fn compile_config(grant: &pb::Grant) -> Result<Config, String> {
    let value = json::either("config", grant.config.as_ref().map(json::from_struct), &grant.config_json)?;
    let Some(serde_json::Value::Object(json)) = value else { return Err("must be a JSON object".into()) };
    // Text that was given keeps all the digits of its numbers.
    let text = match grant.config_json.as_str() {
        "" => serde_json::to_string(&json).map_err(|error| error.to_string())?,
        given => given.to_owned(),
    };
    Ok(Config { document: Document::parse(Json::Text(&text), MAX_CONFIG_DEPTH)?.into_owned(), json })
}
