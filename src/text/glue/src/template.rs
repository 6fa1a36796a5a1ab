//! Jinja2 as Transformers sets it up for chat templates.

use crate::tojson::{python_str, tojson};
use crate::{Sink, Text, guard, memory_limit};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Value};
use std::ffi::c_void;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

const NAME: &str = "template";

pub struct Template {
    jinja: Environment<'static>,
    out_of_memory: AtomicBool,
}

#[repr(C)]
pub struct Limits {
    steps: u64,
    output_bytes: usize,
    memory_bytes: usize,
}

type FormatNow = extern "C" fn(Text, Sink<u8>);

fn strftime_now(format_now: FormatNow, format: &str) -> String {
    extern "C" fn append(target: *mut c_void, text: Text) {
        // SAFETY: `target` is `now`, below.
        unsafe { &mut *target.cast::<String>() }.push_str(&text.text());
    }
    let mut now = String::new();
    format_now(Text::new(format.as_bytes()), Sink { target: (&raw mut now).cast(), append });
    now
}

/// Jinja2 reads every line end as LF, and Transformers' `generation` blocks only mark their contents.
fn plain_source(source: &str) -> String {
    let mut source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    for open in ["{% ", "{%- "] {
        source = source.replace(&format!("{open}generation "), &format!("{open}if true "));
        source = source.replace(&format!("{open}endgeneration "), &format!("{open}endif "));
    }
    source
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_template_new(source: Text, format_now: FormatNow, error: Sink<u8>) -> Option<Box<Template>> {
    guard(&error, || {
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        jinja.set_recursion_limit(200);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.set_formatter(|output, _, value| Ok(output.write_str(&python_str(value))?));
        jinja.add_filter("string", python_str);
        jinja.add_filter("tojson", tojson);
        jinja.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
        jinja.add_test("sequence", |value: &Value| {
            matches!(value.kind(), ValueKind::Seq | ValueKind::String | ValueKind::Map | ValueKind::Undefined)
        });
        jinja.add_function("raise_exception", |message: String| -> Result<Value, Error> {
            Err(Error::new(ErrorKind::InvalidOperation, message))
        });
        jinja.add_function("strftime_now", move |format: &str| strftime_now(format_now, format));
        jinja.add_template_owned(NAME, plain_source(&source.text()))?;
        Ok(Box::new(Template { jinja, out_of_memory: AtomicBool::new(false) }))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_template_free(_: Box<Template>) {}

struct LimitedOutput {
    text: Vec<u8>,
    bytes_left: usize,
}

impl io::Write for LimitedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes_left = self.bytes_left.checked_sub(bytes.len()).ok_or(io::ErrorKind::FileTooLarge)?;
        self.text.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn render(jinja: &Environment, variables: &str, bytes_left: usize) -> crate::Result<Vec<u8>> {
    let variables: Value = serde_json::from_str(variables)?;
    let mut output = LimitedOutput { text: Vec::new(), bytes_left };
    match jinja.get_template(NAME)?.render_captured_to(variables, &mut output).map(drop) {
        Ok(()) => Ok(output.text),
        Err(cause) if cause.kind() == ErrorKind::OutOfFuel => Err("it runs for too long".into()),
        Err(cause) if cause.kind() == ErrorKind::WriteFailure => Err("it writes too much".into()),
        Err(cause) => Err(cause.into()),
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn hone_template_render(
    template: &Template,
    variables: Text,
    limits: Limits,
    output: Sink<u8>,
    error: Sink<u8>,
) -> bool {
    guard(&error, || {
        if !template.out_of_memory.load(Ordering::Relaxed) {
            let variables = variables.text().into_owned();
            let mut jinja = template.jinja.clone();
            jinja.set_fuel(Some(limits.steps));
            let work = move || render(&jinja, &variables, limits.output_bytes);
            if let Some(text) = memory_limit::within(limits.memory_bytes, work)? {
                output.write(&text?);
                return Ok(());
            }
            template.out_of_memory.store(true, Ordering::Relaxed);
        }
        Err("it takes too much memory".into())
    })
    .is_some()
}
