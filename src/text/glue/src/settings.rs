//! Edits one key of a settings file, and keeps the comments and order of the rest.

use crate::settings_json::Json;
use crate::settings_toml::{Toml, outline};
use crate::settings_yaml::Yaml;
use crate::{Result, Sink, Slice, Text, guard};

#[repr(u8)]
#[allow(dead_code)] // the caller makes them
pub enum Syntax {
    Json,
    Toml,
    Yaml,
}

#[repr(u8)]
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Scalar,
    List,
    Table,
    EmptyTable,
}

impl Kind {
    pub fn table(empty: bool) -> Self {
        if empty { Self::EmptyTable } else { Self::Table }
    }
}

/// The longest start of a key that a file has.
#[repr(C)]
pub struct Found {
    pub parts: usize,
    pub kind: Kind,
    pub anchored: bool,
}

/// A key is its parts, from the outermost table in. Values are as the file spells them.
pub trait Editor {
    fn find(&self, text: &str, key: &[&str]) -> Result<(Found, String)>;
    /// Makes the tables that are missing.
    fn set(&self, text: &str, tables: &[&str], name: &str, value: &str) -> Result<String>;
    fn erase(&self, text: &str, tables: &[&str], name: &str) -> Result<String>;
}

pub const NO_TABLE: &str = "a table is missing";
pub const NO_KEY: &str = "a key is missing";

fn strict(text: Text<'_>) -> Result<&str> {
    std::str::from_utf8(text.items()).ok().filter(|text| !text.contains('\0')).ok_or("it is not UTF-8 text".into())
}

fn run(
    syntax: Syntax,
    text: Text,
    key: Slice<Text>,
    output: Sink<u8>,
    error: Sink<u8>,
    work: impl FnOnce(&dyn Editor, &str, &[&str]) -> Result<String>,
) -> bool {
    let editor: &dyn Editor = match syntax {
        Syntax::Json => &Json,
        Syntax::Toml => &Toml,
        Syntax::Yaml => &Yaml,
    };
    guard(&error, || {
        let key = key.items().iter().copied().map(strict).collect::<Result<Vec<_>>>()?;
        output.write(work(editor, strict(text)?, &key)?.as_bytes());
        Ok(())
    })
    .is_some()
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_settings_find(
    syntax: Syntax,
    text: Text,
    key: Slice<Text>,
    found: &mut Found,
    value: Sink<u8>,
    error: Sink<u8>,
) -> bool {
    run(syntax, text, key, value, error, |editor, text, key| {
        let value;
        (*found, value) = editor.find(text, key)?;
        Ok(value)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_settings_set(
    syntax: Syntax,
    text: Text,
    key: Slice<Text>,
    value: Option<&Text>,
    edited: Sink<u8>,
    error: Sink<u8>,
) -> bool {
    run(syntax, text, key, edited, error, |editor, text, key| {
        let (name, tables) = key.split_last().ok_or(NO_KEY)?;
        let Some(value) = value else { return editor.erase(text, tables, name) };
        editor.set(text, tables, name, strict(*value)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_settings_outline(toml: Text, json: Sink<u8>, error: Sink<u8>) -> bool {
    guard(&error, || {
        json.write(outline(strict(toml)?)?.as_bytes());
        Ok(())
    })
    .is_some()
}
