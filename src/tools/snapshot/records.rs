//! Records of which only some fields are ever read, as in `TARGET.Details.Team`.

use classad::{Ad, Attribute, Expr, Name, Node, Value};
use foldhash::{HashMap, HashSet};

use crate::tools::model::schedd::autocluster::project;

/// The fields that are selected from each record, by the record's name. One that is ever used whole is not listed.
pub struct SelectedFields(HashMap<Name, Vec<Name>>);

impl SelectedFields {
    /// `attributes` are those of all ads, and the negotiator's expressions.
    pub fn new<'a>(attributes: impl Iterator<Item = &'a Attribute> + Clone) -> Self {
        let records: HashSet<&Name> =
            attributes.clone().filter(|each| as_record(each).is_some()).map(Attribute::name).collect();
        let mut selected: HashMap<Name, Vec<Name>> = HashMap::default();
        let mut used_whole = HashSet::default();
        let mut seen = HashSet::default();
        for attribute in attributes {
            if !attribute.references().iter().any(|each| records.contains(&each.name)) || !seen.insert(attribute.text())
            {
                continue;
            }
            let mut pending = vec![attribute.expr()];
            while let Some(expr) = pending.pop() {
                if let Node::Select(base, field) = expr.node()
                    && let Some(record) = referenced(base)
                {
                    selected.entry(record.clone()).or_default().push(field.clone());
                } else {
                    used_whole.extend(referenced(expr));
                    pending.extend(expr.children());
                }
            }
        }
        selected.retain(|record, _| !used_whole.contains(record));
        Self(selected)
    }

    /// The attribute with only the fields that are read, if it is such a record and has others.
    pub fn prune(&self, attribute: &Attribute) -> Option<Attribute> {
        let fields = self.0.get(attribute.name())?;
        let record = as_record(attribute)?;
        let pruned = project(record, fields);
        (pruned.len() < record.len()).then(|| Attribute::new(attribute.name(), Value::Record(pruned.into())))
    }
}

fn referenced(expr: &Expr) -> Option<&Name> {
    match expr.node() {
        Node::Reference(_, name) | Node::Absolute(name) => Some(name),
        _ => None,
    }
}

fn as_record(attribute: &Attribute) -> Option<&Ad> {
    // The text is asked first, since most attributes are never parsed.
    if !attribute.text().starts_with(b"[") {
        return None;
    }
    match attribute.expr().node() {
        Node::Record(record) => Some(record),
        _ => None,
    }
}
