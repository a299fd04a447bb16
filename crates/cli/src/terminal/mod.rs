//! Standard output and error. Names, labels and logs come from files and other hosts, so nothing
//! that could steer a terminal passes through here.

mod table;

use std::io::{self, IsTerminal, Write};

use anyhow::Context;
use serde::Serialize;

pub use table::Table;

/// Prints text and a line break on standard output.
pub fn print(text: &str) -> anyhow::Result<()> {
    write_out(format!("{}\n", clean(text.trim_end())).as_bytes())
}

pub fn print_json(document: &impl Serialize) -> anyhow::Result<()> {
    write_out(json(document)?.as_bytes())
}

/// Prints the document if `--json` was given, and otherwise the text.
pub fn answer(as_json: bool, document: &impl Serialize, text: &str) -> anyhow::Result<()> {
    if as_json { print_json(document) } else { print(text) }
}

pub fn json(document: &impl Serialize) -> serde_json::Result<String> {
    let mut json = String::new();
    // JSON escapes the ASCII controls only. The others can occur only inside its strings.
    for c in serde_json::to_string_pretty(document)?.chars().chain(['\n']) {
        if steers(c) {
            json.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            json.push(c);
        }
    }
    Ok(json)
}

/// Prints a file's contents, byte for byte unless a terminal would show them.
pub fn print_file(contents: &[u8]) -> anyhow::Result<()> {
    if io::stdout().is_terminal() {
        return print(&String::from_utf8_lossy(contents).replace("\r\n", "\n"));
    }
    write_out(contents)
}

/// A reader that has seen enough and closed the pipe is no failure, and changes no exit code.
fn write_out(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("could not write to standard output"),
    }
}

/// Prints progress on standard error.
pub fn note(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", clean(text)).as_bytes());
}

pub fn warn(text: &str) {
    note(&format!("warning: {text}"));
}

/// The text with whatever could steer a terminal written out, such as `\u{1b}`.
fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    for c in text.chars() {
        if steers(c) {
            cleaned.extend(c.escape_default());
        } else {
            cleaned.push(c);
        }
    }
    cleaned
}

/// As [`clean`], and on one line, so that the text cannot pose as a line of ours.
pub fn one_line(text: &str) -> String {
    clean(&text.replace(['\n', '\t'], " "))
}

fn steers(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (c.is_control() && c != '\n' && c != '\t')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_written_out_and_other_text_is_kept() {
        assert_eq!(clean("a\x1b[2J\r\u{9b}\u{202e}\nµs"), "a\\u{1b}[2J\\r\\u{9b}\\u{202e}\nµs");
        assert_eq!(one_line("a\nb"), "a b");
    }
}
