//! Python that launches a job: an Airflow DAG, `PipelineOptions`, or a list or dictionary copied out of either. It is
//! parsed and never run, so only literals and names bound to them have values.

use std::collections::HashMap;

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{Expr, ExprCall, Number, Operator, Stmt};
use ruff_python_parser::parse_module;
use serde_json::{Map, Value};

use super::{Launch, UNKNOWN, sizing, tree};
use crate::catalogue::option;
use crate::error::Checked;
use crate::pipeline_option::PipelineOption::{Experiments, MachineType, MaxNumWorkers, NumWorkers};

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
    /// The `if`s and the like that are open.
    branches: usize,
    /// Whether it is only assignments, as a part of a call is. In a program, `max_workers = 3` could be of anything.
    is_fragment: bool,
}

pub(super) fn jobs(text: &str) -> Checked<Vec<Launch>> {
    // A few lines copied out of a dictionary or a call need their brackets back.
    let forms = [text.to_owned(), format!("{{{text}\n}}"), format!("dict({text}\n)")];
    let Some(parsed) = forms.iter().find_map(|form| parse_module(form).ok()) else { return Ok(Vec::new()) };
    let mut reader = Reader { is_fragment: parsed.syntax().body.iter().all(Stmt::is_assign_stmt), ..Reader::default() };
    reader.visit_body(&parsed.syntax().body);
    let shared = reader.names.get("default_args").map(|(value, _)| value);
    let launches = |(class, arguments): &(String, Value)| {
        class.contains("Dataflow")
            || class.contains("Beam")
            || arguments.to_string().to_lowercase().contains("dataflow")
    };
    let operators =
        reader.operators.into_iter().filter(launches).map(|(class, arguments)| operator(&class, arguments, shared));
    let mut jobs = operators.collect::<Checked<Vec<_>>>()?;
    jobs.retain(|job| job.settings.iter().any(|it| option(&it.name).is_some()));
    if jobs.is_empty() {
        jobs.push(Launch::default());
        reader.statements.iter().try_for_each(|statement| jobs[0].agree_with(tree::job(statement)?))?;
    }
    Ok(jobs)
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

/// What a name holds if it may have either value. A table keeps the entries that the two agree on.
fn either(one: &Value, other: &Value) -> Value {
    match (one, other) {
        _ if one == other => one.clone(),
        (Value::Object(a), Value::Object(b)) => {
            a.keys().chain(b.keys()).map(|key| (key.clone(), either(&one[key], &other[key]))).collect()
        }
        _ => UNKNOWN.into(),
    }
}

/// `+`, `|`, `update`, `extend` and their kin.
fn joined(left: Value, right: Value) -> Value {
    match (left, right) {
        (Value::Array(left), Value::Array(right)) => [left, right].concat().into(),
        (Value::Array(known), _) | (_, Value::Array(known)) => [known, vec![UNKNOWN.into()]].concat().into(),
        (Value::Object(left), Value::Object(right)) => left.into_iter().chain(right).collect(),
        (Value::Object(known), _) | (_, Value::Object(known)) => {
            known.into_iter().chain([("**".into(), UNKNOWN.into())]).collect()
        }
        (Value::String(left), Value::String(right)) => (left + &right).into(),
        (Value::String(left), Value::Number(right)) if left != UNKNOWN => format!("{left}{right}").into(),
        _ => UNKNOWN.into(),
    }
}

/// Text whose fields `%` or `format` fills in.
fn filled(text: &Value) -> Option<Value> {
    let word = |word: &str| word.find(['%', '{']).map_or(word.into(), |field| format!("{}{UNKNOWN}", &word[..field]));
    Some(text.as_str()?.split(' ').map(word).collect::<Vec<_>>().join(" ").into())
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
        let before = self.values;
        let (target, value) = match statement {
            Stmt::Assign(it) => (&it.targets[0], self.value(&it.value)),
            Stmt::AnnAssign(it) if let Some(value) = &it.value => (&*it.target, self.value(value)),
            Stmt::AugAssign(it) => {
                let (old, more) = (self.value(&it.target), self.value(&it.value));
                (
                    &*it.target,
                    if matches!(it.op, Operator::Add | Operator::BitOr) { joined(old, more) } else { UNKNOWN.into() },
                )
            }
            _ => {
                let may_not_run =
                    matches!(statement, Stmt::If(_) | Stmt::For(_) | Stmt::While(_) | Stmt::Try(_) | Stmt::Match(_));
                self.branches += usize::from(may_not_run);
                walk_stmt(self, statement);
                return self.branches -= usize::from(may_not_run);
            }
        };
        let (name, size) = (last_name(target).unwrap_or_default(), self.values - before);
        let entry = || [(name, value.clone())].into_iter().collect::<Value>();
        match target {
            Expr::Name(_) => self.bind(name, value.clone(), size),
            Expr::Subscript(it) => self.add_to(&it.value, entry()),
            _ => {}
        }
        // A constant in capitals counts where it is used.
        let is_an_option = option(name).is_some() && (self.is_fragment || !target.is_name_expr());
        let is_a_table = option(name).is_none() && (value.is_object() || value.is_array());
        let is_named = name.contains(char::is_lowercase) && (is_an_option || is_a_table);
        self.statements.push(if is_named { entry() } else { value });
    }

    fn visit_expr(&mut self, expression: &Expr) {
        let value = self.value(expression);
        self.statements.extend((!value.is_string()).then_some(value));
    }
}

impl Reader {
    fn bind(&mut self, name: &str, value: Value, size: usize) {
        let value =
            self.names.get(name).filter(|_| self.branches > 0).map(|(old, _)| either(old, &value)).unwrap_or(value);
        self.names.insert(name.into(), (value, size));
    }

    /// Changes a list or a table in place.
    fn add_to(&mut self, target: &Expr, more: Value) {
        let (before, old) = (self.values, self.value(target));
        if let Expr::Name(name) = target {
            self.bind(name.id.as_str(), joined(old, more), self.values - before + 1);
        } else if let Some(name) =
            target.as_subscript_expr().and_then(|it| it.value.as_name_expr()).filter(|_| tree::has_options(&more))
        {
            self.bind(name.id.as_str(), UNKNOWN.into(), 1);
        }
    }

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
            Expr::BinOp(it) if matches!(it.op, Operator::Add | Operator::BitOr) => {
                joined(self.value(&it.left), self.value(&it.right))
            }
            Expr::BinOp(it) if it.op == Operator::Mod => filled(&self.value(&it.left))?,
            Expr::If(it) => either(&self.value(&it.body), &self.value(&it.orelse)),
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
        let keywords = call.arguments.keywords.iter().map(|it| (it.arg.as_ref().map(ToString::to_string), &it.value));
        let mut arguments = self.table(keywords);
        let plain: Vec<_> = call.arguments.args.iter().map(|argument| self.value(argument)).collect();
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
        if let Some(method) =
            call.func.as_attribute_expr().filter(|_| ["format", "update", "extend", "append"].contains(&name))
        {
            let more = match name {
                "format" => return filled(&self.value(&method.value)),
                "append" => plain.into(),
                "update" => plain.into_iter().fold(arguments.into(), joined),
                _ => plain.into_iter().next()?,
            };
            self.add_to(&method.value, more.clone());
            return Some(more);
        } else if !holders.iter().any(|ending| name.ends_with(ending)) {
            // It may hand its arguments on to the job, or not. Pools of threads and loaders of data have workers of their own.
            arguments.retain(|key, value| {
                value.is_object()
                    || value.is_array()
                    || sizing(key).is_some() && !["Executor", "Pool", "Loader"].iter().any(|it| name.contains(it))
            });
            arguments
                .values_mut()
                .filter(|value| !value.is_object() && !value.is_array())
                .for_each(|value| *value = UNKNOWN.into());
            self.statements.extend(plain.into_iter().filter(|value| !value.is_string()).chain([arguments.into()]));
            return Some(UNKNOWN.into());
        }
        arguments.insert("*".into(), plain.into());
        if !name.ends_with("Operator") {
            return Some(arguments.into());
        }
        self.operators.push((name.into(), arguments.into()));
        Some(Value::Null)
    }
}
