use crate::Result;
use crate::settings::{Editor, Found, Kind, NO_KEY, NO_TABLE};
use serde_json::{Map, json};
use std::ops::Range;
use toml_edit::{Document, DocumentMut, Item, Key, Table, TableLike, Value};

pub struct Toml;

fn line_of(text: &str, span: Option<Range<usize>>) -> usize {
    text.as_bytes()[..span.map_or(0, |span| span.start)].split(|byte| *byte == b'\n').count()
}

fn parse(text: &str) -> Result<Document<&str>> {
    Document::parse(text).map_err(|error| format!("{} on line {}", error.message(), line_of(text, error.span())).into())
}

fn outline_of(text: &str, item: &Item) -> serde_json::Value {
    if let Some(table) = item.as_table_like() {
        let member = |(name, inner): (&str, &Item)| {
            let line = line_of(text, table.key(name).and_then(Key::span));
            (name.to_owned(), json!({"line": line, "value": outline_of(text, inner)}))
        };
        return table.iter().map(member).collect::<Map<_, _>>().into();
    }
    match item.as_value() {
        Some(Value::String(string)) => string.value().as_str().into(),
        Some(Value::Integer(number)) => (*number.value()).into(),
        Some(Value::Float(number)) => (*number.value()).into(),
        Some(Value::Boolean(flag)) => (*flag.value()).into(),
        Some(Value::Array(list)) => list.iter().map(|value| outline_of(text, &value.clone().into())).collect(),
        _ => serde_json::Value::Null,
    }
}

/// The file as JSON, in which each member of a table is its `line` and its `value`. A date is null.
pub fn outline(text: &str) -> Result<String> {
    Ok(outline_of(text, parse(text)?.as_item()).to_string())
}

fn descend<'a>(document: &'a mut DocumentMut, tables: &[&str]) -> Result<&'a mut dyn TableLike> {
    let mut item = document.as_item_mut();
    for name in tables {
        let mut new = Table::new();
        new.set_implicit(true);
        new.set_dotted(item.as_table_like().is_some_and(TableLike::is_dotted));
        let new = if item.is_inline_table() { Item::Value(new.into_inline_table().into()) } else { Item::Table(new) };
        item = item.as_table_like_mut().ok_or(NO_TABLE)?.entry(name).or_insert(new);
    }
    Ok(item.as_table_like_mut().ok_or(NO_TABLE)?)
}

impl Editor for Toml {
    fn find(&self, text: &str, key: &[&str]) -> Result<(Found, String)> {
        let document = parse(text)?;
        let mut item = document.as_item();
        let mut parts = 0;
        while let Some(inner) = key.get(parts).and_then(|name| item.get(name)) {
            item = inner;
            parts += 1;
        }
        let kind = match item.as_table_like() {
            Some(table) => Kind::table(table.is_empty()),
            None if item.is_array() || item.is_array_of_tables() => Kind::List,
            None => Kind::Scalar,
        };
        Ok((Found { parts, kind, anchored: false }, text[item.span().unwrap_or_default()].into()))
    }

    fn set(&self, text: &str, tables: &[&str], name: &str, value: &str) -> Result<String> {
        let mut document = parse(text)?.into_mut();
        let mut value: Value = value.parse()?;
        let table = descend(&mut document, tables)?;
        if let Some(old) = table.get_mut(name).and_then(Item::as_value_mut) {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        } else {
            table.insert(name, Item::Value(value));
        }
        Ok(document.to_string())
    }

    fn erase(&self, text: &str, tables: &[&str], name: &str) -> Result<String> {
        let document = parse(text)?;
        let table = tables.iter().try_fold(document.as_item(), |item, name| item.get(name)).ok_or(NO_TABLE)?;
        if table.is_inline_table() {
            let mut document = document.into_mut();
            descend(&mut document, tables)?.remove(name);
            return Ok(document.to_string());
        }
        // The library's own removal would take the comments above the key with it.
        let item = table.get(name).ok_or(NO_KEY)?;
        let span = item.span().ok_or(NO_KEY)?;
        let mut above = &text[..text[..span.start].rfind('\n').map_or(0, |end| end + 1)];
        let below = text[span.end..].split_once('\n').map_or("", |(_, below)| below);
        if item.is_table() && above.ends_with("\n\n") {
            above = &above[..above.len() - 1];
        }
        Ok([above, below].concat())
    }
}
