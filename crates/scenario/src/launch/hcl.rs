//! Terraform's resources for Dataflow jobs, or arguments copied out of one.

use hcl::eval::{Context, Evaluate};
use hcl::{Body, Expression, ObjectKey};
use serde_json::Value;

use super::{Launch, Resource, UNKNOWN, sizing, tree};
use crate::error::{Checked, Problem};

/// Locals may rest on each other this many deep.
const ROUNDS: usize = 4;

pub(super) fn jobs(text: &str) -> Checked<Vec<Launch>> {
    let is_terraform = text.lines().any(|line| line.starts_with("resource \"google_dataflow_"));
    let body = match hcl_edit::parser::parse_body(text) {
        Ok(body) => Body::from(body),
        Err(error) if is_terraform => {
            // Its own message quotes the line, which may hold a secret.
            let line = error.location().line();
            return Err(Problem::plain(format!("the Terraform is broken or cut short at line {line}")));
        }
        Err(_) => return Ok(Vec::new()),
    };
    let (known, mut jobs) = (context(&body), Vec::new());
    for block in body.blocks() {
        let is_dataflows = |it: &hcl::Attribute| it.key() == "source" && it.expr().to_string().contains("dataflow");
        // A module's inputs are its own, so changes cannot be given as its arguments.
        let (terraform, label) = match (block.identifier(), block.labels()) {
            ("resource", [kind, label]) if Resource::of_type(kind.as_str()).is_some() => {
                (Resource::of_type(kind.as_str()), label)
            }
            ("module", [label]) if block.body().attributes().any(is_dataflows) => (None, label),
            _ => continue,
        };
        let mut job = Launch { terraform, ..tree::job(&table(block.body(), &known))? };
        job.names.insert(0, label.as_str().into());
        let is_default = |it: &&hcl::Attribute| {
            (sizing(it.key()).is_some() || it.key() == "parameters")
                && data(it.expr(), &known) != data(it.expr(), &Context::new())
        };
        if body.blocks().any(|block| block.identifier() == "variable")
            && block.body().attributes().any(|it| is_default(&it))
        {
            job.warnings.push(
                "Terraform's variables are taken at their defaults; `terraform show -json` has the real values".into(),
            );
        }
        jobs.push(job);
    }
    // Bare arguments also parse as Python, which knows more of what they may rest on.
    if jobs.is_empty()
        && !body
            .attributes()
            .any(|it| matches!(it.expr(), Expression::Variable(_)) || matches!(it.expr(), Expression::FuncCall(_)))
    {
        jobs.push(tree::job(&table(&body, &known))?);
    }
    Ok(jobs)
}

/// The file's variables at their defaults, and its locals.
fn context(body: &Body) -> Context<'static> {
    let blocks = |kind| body.blocks().filter(move |block| block.identifier() == kind);
    let mut context = Context::new();
    let default = |block: &hcl::Block| {
        let value = block.body().attributes().find(|it| it.key() == "default")?.expr().evaluate(&context).ok()?;
        Some((block.labels().first()?.as_str().to_owned(), value))
    };
    context.declare_var("var", blocks("variable").filter_map(default).collect::<hcl::Map<_, _>>());
    for _ in 0..ROUNDS {
        let locals = blocks("locals").flat_map(|block| block.body().attributes());
        let known = locals.filter_map(|it| Some((it.key().to_owned(), it.expr().evaluate(&context).ok()?)));
        context.declare_var("local", known.collect::<hcl::Map<_, _>>());
    }
    context
}

fn table(body: &Body, known: &Context) -> Value {
    body.attributes().map(|it| (it.key(), data(it.expr(), known))).collect()
}

/// What cannot be worked out becomes `${}`, and leaves the entries beside it as they are.
fn data(expression: &Expression, known: &Context) -> Value {
    let key = |key: &ObjectKey| match key {
        ObjectKey::Expression(Expression::String(key)) => key.clone(),
        key => key.to_string(),
    };
    match expression {
        Expression::Array(items) => items.iter().map(|item| data(item, known)).collect(),
        Expression::Object(table) => table.iter().map(|(name, value)| (key(name), data(value, known))).collect(),
        _ => {
            expression.evaluate(known).ok().and_then(|value| serde_json::to_value(value).ok()).unwrap_or(UNKNOWN.into())
        }
    }
}
