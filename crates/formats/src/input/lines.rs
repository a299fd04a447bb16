//! Splits a stream into lines, and takes off what terminals, launchers and collectors put on them.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};

use serde::Deserialize;

use super::{encoding, pattern};
use crate::{Problem, limits};

/// One line as its program wrote it, but for any prefix.
#[derive(Debug, Clone, Copy)]
pub struct Line<'a> {
    /// Counted from 1.
    pub number: usize,
    pub text: &'a str,
    /// The input ends inside this line, so its last word may be incomplete.
    pub cut: bool,
}

/// Calls `visit` for each line that is not blank. A line ends in LF, CR LF or CR.
pub fn for_each(
    input: impl Read,
    mut visit: impl FnMut(Line<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let mut input = BufReader::with_capacity(64 << 10, input);
    let (mut bytes, mut number, mut previous_end) = (Vec::new(), 0, None);
    loop {
        let end = read_line(&mut input, &mut bytes)?;
        let is_rest_of_crlf = bytes.is_empty() && (previous_end, end) == (Some(b'\r'), Some(b'\n'));
        number += usize::from(!is_rest_of_crlf);
        limits::check(number, limits::LINES, "lines")?;
        if !bytes.trim_ascii().is_empty() {
            let text = encoding::text(&bytes);
            let record = collected(&text);
            let cut = end.is_none() && record.is_none() && !text.ends_with(char::is_whitespace);
            for part in record.as_deref().unwrap_or(&text).lines() {
                visit(Line { number, text: &undecorated(part), cut })?;
            }
        }
        if end.is_none() {
            return Ok(());
        }
        previous_end = end;
    }
}

/// Fills `line`, and gives the byte that ended it.
fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> Result<Option<u8>, Problem> {
    line.clear();
    loop {
        let chunk = input.fill_buf()?;
        let end = memchr::memchr2(b'\n', b'\r', chunk);
        let (length, ending) = (end.unwrap_or(chunk.len()), end.map(|at| chunk[at]));
        line.extend_from_slice(&chunk[..length]);
        limits::check_size(line.len() as u64, limits::LINE, "a line")?;
        input.consume(length + usize::from(end.is_some()));
        if end.is_some() || length == 0 {
            return Ok(ending);
        }
    }
}

/// The text inside a log collector's JSON record, as Docker, Fluentd and journald write them.
pub fn collected(line: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Record {
        #[serde(alias = "message", alias = "MESSAGE", alias = "msg", alias = "textPayload")]
        log: String,
    }
    let record: Record = line.starts_with('{').then(|| serde_json::from_str(line).ok())??;
    Some(record.log)
}

/// Less escape sequences, invisible characters and Open MPI's tags, which also fall inside lines.
fn undecorated(line: &str) -> Cow<'_, str> {
    let is_plain = |byte: &u8| matches!(byte, b' '..=b'~') & !matches!(byte, b'<' | b'^' | b'#');
    // Most lines hold nothing that starts one of these, and the searches would take most of their time.
    if line.trim_start_matches("# ").as_bytes().iter().fold(true, |all, byte| all & is_plain(byte))
    {
        return line.into();
    }
    let invisible = pattern!(concat!(
        r"(?:\x1b|\^\[|#033|␛)\[[0-9;?]*[A-Za-z]",
        r"|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b[()][A-Z0-9]",
        r"|[\x00-\x08\x0b\x0c\x0e-\x1f\u{feff}\u{200b}]"
    ));
    let tag = pattern!(r"(?-u:\[[\w.@-]+,\d+\](?:\[[\w.:-]+\])?)?<std(?:out|err|diag)>:");
    match invisible.replace_all(line, "") {
        Cow::Borrowed(line) => tag.replace_all(line, " "),
        Cow::Owned(line) => tag.replace_all(&line, " ").into_owned().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(text: &[u8]) -> Vec<(usize, String, bool)> {
        let mut lines = Vec::new();
        for_each(text, |line| {
            lines.push((line.number, line.text.to_owned(), line.cut));
            Ok(())
        })
        .unwrap();
        lines
    }

    #[test]
    fn every_line_ending_counts_once() {
        let expected = [(1, "a", false), (3, "b", false), (4, "c", false), (5, "µ", true)];
        let expected = expected.map(|(number, text, cut)| (number, text.to_owned(), cut));
        assert_eq!(lines(b"a\r\n\r\nb\rc\n\xb5"), expected);
    }

    #[test]
    fn decoration_goes_even_from_inside_a_word() {
        assert_eq!(lines(b"\x1b[1;32m1\x1b[0m2[1,0]<stdout>:3\n")[0].1, "12 3");
        assert_eq!(
            lines(br#"{"log":"\u001b[0m8 2\n","stream":"stdout"}"#),
            [(1, "8 2".into(), false)]
        );
    }
}
