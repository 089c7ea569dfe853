//! Puts fitted values into a scenario's text, and leaves its comments and layout as they are.

use dfsim_scenario::{Error, Scenario, Segment, Set};
use toml_edit::{Array, DocumentMut, Item, Table, Value};

use super::Calibration;

/// How `dfsim import` marks a guess.
const MARK: &str = "# GUESS:";

/// The scenario's file with the fitted values. Those that the runs settle are no longer `guessed`.
pub fn rewrite(scenario: &Scenario, calibration: &Calibration) -> Result<String, Error> {
    let parse = |text: &str| Scenario::parse(text, scenario.name(), ".");
    let own = parse(scenario.text())?;
    let fitted = own.with(&calibration.set)?;
    let mut document: DocumentMut = scenario.text().parse().map_err(|_| cannot("the file"))?;
    for value in &calibration.values {
        let path = own.path(&value.path)?;
        put(document.as_item_mut(), path.segments(), "", &fitted, value.settled).ok_or_else(|| cannot(&value.path))?;
    }

    let settled = calibration.values.iter().filter(|value| value.settled);
    let settled: Set = settled.map(|value| (value.path.clone(), value.value.clone())).collect();
    let still_guessed: std::collections::HashSet<_> = own.with(&settled)?.guessed().into_iter().collect();
    if calibration.values.iter().any(|value| value.stays_a_guess) {
        document.entry("guessed").or_insert(Array::new().into());
    }
    if let Some(guessed) = document.get_mut("guessed").and_then(Item::as_array_mut) {
        let stays = |entry: &Value| {
            own.path(entry.as_str().unwrap_or_default()).is_ok_and(|it| still_guessed.contains(&it.to_string()))
        };
        retain(guessed, stays);
        let new =
            calibration.values.iter().filter(|value| !value.settled && value.was.is_none() || value.stays_a_guess);
        for value in new.filter(|value| !still_guessed.contains(&value.path)) {
            guessed.push_formatted(Value::from(&value.path).decorated("\n  ", ""));
        }
    }

    let mut text = document.to_string();
    if scenario.text().contains("\r\n") {
        text = text.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    let written = parse(&text)?;
    match calibration.set.keys().find(|path| written.number(path).ok() != fitted.number(path).ok()) {
        Some(path) => Err(cannot(path)),
        None => Ok(text),
    }
}

fn cannot(what: &str) -> Error {
    Error::new(format!("{what} cannot be rewritten, so nothing was written"))
        .with_help("copy the fitted values by hand")
}

/// Writes what `fitted` has at `way` and then `rest`, as deep in the file's own tables as they go.
fn put(item: &mut Item, rest: &[Segment], way: &str, fitted: &Scenario, settled: bool) -> Option<()> {
    let join = |word: &str| if way.is_empty() { word.to_owned() } else { format!("{way}.{word}") };
    match rest.split_first() {
        Some((Segment::Step(place, name), rest)) => put(item.get_mut(*place)?, rest, &join(name), fitted, settled),
        Some((Segment::Item(place), rest)) if item.get(*place).is_some() => {
            put(item.get_mut(*place)?, rest, &join(&place.to_string()), fitted, settled)
        }
        Some((Segment::Key(key), rest)) if item.is_table_like() => {
            let path = join(&if key.contains('.') { format!("\"{key}\"") } else { key.to_string() });
            if way.is_empty() && item.get(&**key).is_none() {
                item[&**key] = Item::Table(Table::new());
            }
            let child = child(item, key, way, fitted)?;
            put(child, rest, &path, fitted, settled)
        }
        _ => assign(item, &fitted.get(way)?, way, fitted, settled),
    }
}

/// The entry for a key, under whatever spelling the file has. Keys that the fit has ruled out are dropped.
fn child<'a>(table: &'a mut Item, key: &str, way: &str, fitted: &Scenario) -> Option<&'a mut Item> {
    let table = table.as_table_like_mut()?;
    let standard = |key: &str| fitted.path(&format!("{way}.{key}")).ok();
    let keys: Vec<_> = table.iter().map(|(key, _)| key.to_owned()).collect();
    let written =
        keys.iter().find(|written| *written == key || standard(written).is_some_and(|it| Some(it) == standard(key)));
    if written.is_none() {
        let gone = |key: &&String| standard(key).is_some() && fitted.get(&format!("{way}.{key}")).is_none();
        keys.iter().filter(gone).for_each(|key| drop(table.remove(key)));
    }
    Some(table.entry(written.map_or(key, |written| written)).or_insert(Item::None))
}

fn assign(item: &mut Item, value: &dfsim_scenario::Value, way: &str, fitted: &Scenario, settled: bool) -> Option<()> {
    if item.is_table_like() {
        // The file has the long form, as in `cpu = { mean = "1 ms", cv = 1 }`, so each part is written on its own.
        let short = ["mean", "count", "size", "per_instance"].into_iter().filter(|key| item.get(key).is_some());
        let keys: Vec<String> =
            value.as_table().map_or(short.map(String::from).collect(), |it| it.keys().cloned().collect());
        return keys.into_iter().try_for_each(|key| put(item, &[Segment::Key(key.into())], way, fitted, settled));
    }
    let mut new: Value = value.to_string().parse().ok()?;
    if let Some(old) = item.as_value() {
        *new.decor_mut() = old.decor().clone();
        let comment = old.decor().suffix().and_then(|suffix| suffix.as_str()).and_then(|it| it.split_once(MARK));
        if let Some((space, advice)) = comment.filter(|_| settled) {
            new.decor_mut().set_suffix(format!("{space}# calibrated:{advice}"));
        }
    }
    *item = Item::Value(new);
    Some(())
}

/// Removes entries, but not the comments among them, which TOML hangs on the entry that follows.
fn retain(array: &mut Array, stays: impl Fn(&Value) -> bool) {
    let before = |entry: &Value| entry.decor().prefix().and_then(|it| it.as_str()).unwrap_or_default().to_owned();
    let mut comments = String::new();
    for entry in array.iter_mut() {
        let prefix = std::mem::take(&mut comments) + &before(entry);
        match stays(entry) {
            true => entry.decor_mut().set_prefix(prefix),
            false => comments = prefix.trim_end().into(),
        }
    }
    array.retain(stays);
    let trailing = array.trailing().as_str().unwrap_or_default();
    let line_end = if comments.is_empty() || trailing.contains('\n') { "" } else { "\n" };
    array.set_trailing(format!("{comments}{trailing}{line_end}"));
}
