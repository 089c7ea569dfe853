//! The check that one value has its shape.

use std::sync::Arc;

use crate::error::{Checked, Problem, folded};
use crate::node::{Data, Name, Node};
use crate::set::plain;
use crate::shape::{Key, Shape, Table};
use crate::{format, machines};

impl Shape {
    /// The value with its numbers read, and its keys and words in their standard spelling.
    pub(crate) fn check(&self, node: &Node, name: &str) -> Checked<Node> {
        let origin = &node.origin;
        let named = |problem: Problem| problem.within(name).at(origin);
        let wrong = |what: &str| Err(node.problem(format!("{name} must be {what}")));
        match (self, &node.data) {
            (Self::Anything, _) | (Self::Paths, Data::Table(_)) => Ok(node.clone()),
            // A float has lost its spelling: version 2.50 would be 2.5.
            (Self::Text, Data::Leaf(value, _)) if !value.is_float() => Ok(Node::leaf(plain(value), origin)),
            (Self::Text, _) => wrong("text in quotes"),
            (Self::Number(scale), Data::Leaf(value, _)) => {
                let number = scale.read(value).map_err(named)?;
                Ok(Node { data: Data::Leaf(Arc::clone(value), Some((number, scale.unit))), origin: origin.clone() })
            }
            (Self::Number(scale), _) => wrong(scale.unit.described().0),
            (Self::Switch, _) => match plain(&node.to_value()).trim().to_lowercase().parse::<bool>() {
                Ok(switch) => Ok(Node::leaf(switch, origin)),
                Err(_) => wrong("true or false"),
            },
            (Self::Choice(choices), _) => {
                let word = plain(&node.to_value());
                let found = choices.iter().find(|choice| folded(choice).eq(folded(word.trim())));
                let unknown = || Problem::unknown(name, &word, choices.iter().copied()).at(origin);
                Ok(Node::leaf(*found.ok_or_else(unknown)?, origin))
            }
            (Self::Machine, _) => {
                let machine = plain(&node.to_value()).trim().to_lowercase();
                // A custom size that breaks a rule is refused with its job, so a sweep can go on past it.
                if !machine.contains("custom") {
                    machines::find(&machine).map_err(|problem| problem.at(origin))?;
                }
                Ok(Node::leaf(machine, origin))
            }
            (Self::Words, _) => {
                let mut words = Vec::new();
                for item in Self::List(Box::new(Self::Text)).check(node, name)?.items() {
                    let parts = item.as_text().split(',').map(str::trim).filter(|word| !word.is_empty());
                    words.extend(parts.map(|word| Node::leaf(word, &item.origin)));
                }
                Ok(Node::list_of(words, origin))
            }
            (Self::List(item), Data::List(items)) => {
                Ok(Node::list_of(items.iter().map(|each| item.check(each, name)).collect::<Checked<_>>()?, origin))
            }
            (Self::List(item), _) => Ok(Node::list_of(vec![item.check(node, name)?], origin)),
            (Self::Table(table), _) => table.check(node, name),
            (Self::Named(each), Data::Table(entries)) => {
                let entry =
                    |(key, value): &(Name, Node)| Ok((key.clone(), each.check(value, &format!("{name}.{key}"))?));
                Ok(Node::table_of(entries.iter().map(entry).collect::<Checked<_>>()?, origin))
            }
            (Self::Either(shapes), _) => {
                let fitting = shapes.iter().filter(|shape| matches!(shape, Self::List(_)) == node.is_list());
                let results = fitting.map(|shape| shape.check(node, name));
                results
                    .reduce(|first, next| first.or_else(|problem| next.or(Err(problem))))
                    .unwrap_or(wrong("one value"))
            }
            (Self::Named(_) | Self::Paths, _) => wrong("a table"),
        }
    }
}

impl Table {
    pub(crate) fn key(&self, name: &str) -> Checked<&Key> {
        self.get(name).ok_or_else(|| {
            let known = self.keys.iter().map(|key| key.name);
            let problem = Problem::unknown(if self.is_options() { "option" } else { "key" }, name, known);
            match format::home_of(name) {
                Some(home) => problem.help(format!("`{name}` belongs in {home}")),
                None if self.is_options() => {
                    problem.or_help("a pipeline's own options do not belong here; leave it out")
                }
                None => problem.or_help("docs/scenario.md and `dfsim schema` list every key"),
            }
        })
    }

    pub(crate) fn check(&self, node: &Node, name: &str) -> Checked<Node> {
        if !node.is_table() {
            let Some(key) = self.short.and_then(|short| self.get(short)) else {
                let keys: Vec<_> = self.keys.iter().take(8).map(|key| key.name).collect();
                let problem = node.problem(format!("{name} must be a table"));
                return Err(problem.help(format!("give it keys, such as {}", keys.join(", "))));
            };
            return Ok(Node::table_of(vec![(key.name.into(), key.shape.check(node, name)?)], &node.origin));
        }
        let mut entries: Vec<(Name, Node)> = Vec::new();
        for (written, value) in node.entries() {
            let key = self.key(written).map_err(|problem| problem.key_of(&value.origin))?;
            for ((earlier, _), (as_written, _)) in entries.iter().zip(node.entries()) {
                let clash = match earlier {
                    _ if earlier == key.name => "are one option",
                    _ if self.excludes(earlier, key.name) => "do not go together",
                    _ => continue,
                };
                return Err(value.key_problem(format!("`{written}` and `{as_written}` {clash}")).help("keep one"));
            }
            entries.push((key.name.into(), key.shape.check(value, written)?));
        }
        Ok(Node::table_of(entries, &node.origin))
    }
}
