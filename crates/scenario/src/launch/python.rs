//! Python that launches a job: an Airflow DAG, `PipelineOptions`, or a list or dictionary copied out of either. It is
//! parsed and never run, so only literals and names bound to them have values.

use std::collections::HashMap;

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{Expr, ExprCall, Number, Stmt};
use ruff_python_parser::parse_module;
use serde_json::{Map, Value};

use super::{Launch, Setting, sizing, tree};
use crate::catalogue::option;
use crate::error::{Checked, Problem};
use crate::features::LISTS;
use crate::pipeline_option::PipelineOption::{Experiments, MachineType, MaxNumWorkers, NumWorkers, ResourceHints};

const UNKNOWN: &str = "${}";
/// The most that names may expand to in all, and the deepest that an expression is followed.
const MOST_VALUES: usize = 1_000_000;
const MAX_DEPTH: usize = 100;

#[derive(Default)]
struct Reader {
    /// Each with the count of the values in it.
    names: HashMap<String, (Value, usize)>,
    /// The arguments of each call of an operator, with its class.
    operators: Vec<(String, Value)>,
    /// What each statement gives or sets.
    statements: Vec<Value>,
    values: usize,
    depth: usize,
}

pub(super) fn jobs(text: &str) -> Checked<Vec<Launch>> {
    // A few lines copied out of a dictionary or a call need their brackets back.
    let forms = [text.to_owned(), format!("{{{text}\n}}"), format!("dict({text}\n)")];
    let Some(parsed) = forms.iter().find_map(|form| parse_module(form).ok()) else { return Ok(Vec::new()) };
    let mut reader = Reader::default();
    reader.visit_body(&parsed.syntax().body);
    let shared = reader.names.get("default_args").map(|(value, _)| value);
    let operators = reader.operators.into_iter().map(|(class, arguments)| operator(&class, arguments, shared));
    let mut jobs = operators.collect::<Checked<Vec<_>>>()?;
    jobs.retain(|job| job.settings.iter().any(|it| option(&it.name).is_some()));
    if jobs.is_empty() { Ok(vec![together(&reader.statements)?]) } else { Ok(jobs) }
}

fn operator(class: &str, mut arguments: Value, shared: Option<&Value>) -> Checked<Launch> {
    if let Some(shared) = shared.filter(|_| class.contains("Dataflow") || class.contains("Beam")) {
        arguments["default_args"] = shared.clone();
    }
    let mut dropped = Vec::new();
    if class == "DataflowTemplatedJobStartOperator" {
        let is_passed = |name: &str| {
            sizing(name).is_none_or(|it| [NumWorkers, MaxNumWorkers, MachineType, Experiments].contains(&it))
        };
        for path in ["/options", "/dataflow_default_options", "/default_args/dataflow_default_options"] {
            let Some(table) = arguments.pointer_mut(path).and_then(Value::as_object_mut) else { continue };
            dropped.extend(table.keys().filter(|name| !is_passed(name)).cloned());
            table.retain(|name, _| is_passed(name));
        }
    }
    let mut job = tree::job(&arguments)?;
    job.warnings
        .extend(dropped.iter().map(|name| format!("`{name}` is left out: {class} passes it only from `environment`")));
    Ok(job)
}

/// Which of two statements runs is not known, so they must agree.
fn together(statements: &[Value]) -> Checked<Launch> {
    let mut all = Launch::default();
    for statement in statements {
        let Launch { settings, warnings, .. } = tree::job(statement)?;
        let differs = |new: &&Setting| {
            let single = sizing(&new.name).filter(|it| !LISTS.contains(it) && *it != ResourceHints);
            single.is_some() && all.settings.iter().any(|old| sizing(&old.name) == single && old.value != new.value)
        };
        if let Some(Setting { name, .. }) = settings.iter().find(differs) {
            return Err(Problem::plain(format!("`{name}` is set in two ways"))
                .help("give only the lines that hold for this job"));
        }
        let new: Vec<_> = settings.into_iter().filter(|it| !all.settings.contains(it)).collect();
        all.settings.extend(new);
        all.warnings.extend(warnings);
    }
    Ok(all)
}

fn last_name(expression: &Expr) -> Option<&str> {
    match expression {
        Expr::Name(name) => Some(name.id.as_str()),
        Expr::Attribute(attribute) => Some(attribute.attr.as_str()),
        Expr::Subscript(entry) => entry.slice.as_string_literal_expr().map(|key| key.value.to_str()),
        _ => None,
    }
}

impl Visitor<'_> for Reader {
    fn visit_stmt(&mut self, statement: &Stmt) {
        let assigned = match statement {
            Stmt::Assign(it) => Some((&it.targets[0], &*it.value)),
            Stmt::AnnAssign(it) => it.value.as_deref().map(|value| (&*it.target, value)),
            _ => None,
        };
        let Some((target, expression)) = assigned else { return walk_stmt(self, statement) };
        let (before, value) = (self.values, self.value(expression));
        let name = last_name(target).unwrap_or_default();
        if target.is_name_expr() {
            self.names.insert(name.into(), (value.clone(), self.values - before));
        }
        // A constant in capitals counts where it is used, and so does what a call makes.
        let is_a_setting =
            name.chars().any(char::is_lowercase) && (option(name).is_some() || !expression.is_call_expr());
        self.statements.push(if is_a_setting { [(name, value)].into_iter().collect() } else { value });
    }

    fn visit_expr(&mut self, expression: &Expr) {
        let value = self.value(expression);
        self.statements.extend((!value.is_string()).then_some(value));
    }
}

impl Reader {
    fn value(&mut self, expression: &Expr) -> Value {
        self.values += 1;
        if self.values > MOST_VALUES || self.depth > MAX_DEPTH {
            return UNKNOWN.into();
        }
        self.depth += 1;
        let value = self.literal(expression).unwrap_or_else(|| {
            walk_expr(self, expression);
            UNKNOWN.into()
        });
        self.depth -= 1;
        value
    }

    fn literal(&mut self, expression: &Expr) -> Option<Value> {
        Some(match expression {
            Expr::StringLiteral(text) => text.value.to_str().into(),
            Expr::BooleanLiteral(switch) => switch.value.into(),
            Expr::NoneLiteral(_) => Value::Null,
            Expr::NumberLiteral(number) => match &number.value {
                Number::Int(whole) => whole.as_u64()?.into(),
                Number::Float(number) => (*number).into(),
                Number::Complex { .. } => return None,
            },
            Expr::Name(name) => {
                let (value, size) = self.names.get(name.id.as_str())?;
                self.values += size;
                value.clone()
            }
            Expr::FString(text) => self.formatted(text).into(),
            Expr::List(list) => list.elts.iter().map(|item| self.value(item)).collect(),
            // A line that was copied with its comma.
            Expr::Tuple(tuple) if tuple.elts.len() == 1 => self.value(&tuple.elts[0]),
            Expr::Tuple(tuple) => tuple.elts.iter().map(|item| self.value(item)).collect(),
            Expr::Dict(dict) => {
                let key =
                    |key: &Expr| key.as_string_literal_expr().map_or(UNKNOWN, |key| key.value.to_str()).to_owned();
                self.table(dict.items.iter().map(|item| (item.key.as_ref().map(key), &item.value))).into()
            }
            Expr::Call(call) => self.call(call)?,
            _ => return None,
        })
    }

    fn formatted(&mut self, text: &ruff_python_ast::ExprFString) -> String {
        let part = |element: &ruff_python_ast::InterpolatedStringElement| match element.as_interpolation() {
            Some(inner) => match self.value(&inner.expression) {
                Value::String(text) => text,
                other => other.to_string(),
            },
            None => element.as_literal().map_or(String::new(), |literal| literal.value.to_string()),
        };
        text.value.elements().map(part).collect()
    }

    /// An entry with no key is `**another`.
    fn table<'e>(&mut self, entries: impl Iterator<Item = (Option<String>, &'e Expr)>) -> Map<String, Value> {
        let mut table = Map::new();
        for (key, value) in entries {
            match (key, self.value(value)) {
                (None, Value::Object(more)) => table.extend(more),
                (key, value) => drop(table.insert(key.unwrap_or("**".into()), value)),
            }
        }
        table
    }

    /// The arguments of a call that can hold options. Any other call's value is not known.
    fn call(&mut self, call: &ExprCall) -> Option<Value> {
        let name = last_name(&call.func)?;
        if name == "str" && call.arguments.args.len() == 1 {
            return Some(self.value(&call.arguments.args[0]));
        } else if name == "add_argument" {
            return Some(Value::Null);
        }
        let holders = [
            "Operator",
            "Options",
            "Configuration",
            "Environment",
            "Parameter",
            "Parameters",
            "Pipeline",
            "dict",
            "from_dictionary",
        ];
        holders.iter().find(|ending| name.ends_with(*ending))?;
        let keywords = call.arguments.keywords.iter().map(|it| (it.arg.as_ref().map(ToString::to_string), &it.value));
        let mut arguments = self.table(keywords);
        arguments.insert("*".into(), call.arguments.args.iter().map(|argument| self.value(argument)).collect());
        if !name.ends_with("Operator") {
            return Some(arguments.into());
        }
        self.operators.push((name.into(), arguments.into()));
        Some(Value::Null)
    }
}
