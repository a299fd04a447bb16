//! What a launcher or a log collector puts in front of each line.
//!
//! No list of launchers is kept. A prefix is whatever stands before text that a tool is known to
//! start a line with, and it is then recognised on other lines by its shape: its digits may differ.

use std::borrow::Cow;

use super::pattern;

/// Anything longer is text that happens to precede a known phrase.
const MAX_LENGTH: usize = 512;

#[derive(Debug, Clone, Default)]
pub struct Prefix(String);

impl Prefix {
    /// Takes the prefix from what stands `before` a known phrase.
    pub fn learn(&mut self, before: &str) {
        let is_filler = |c: char| c.is_whitespace() || "#\",;".contains(c);
        let prefix = before.trim_end_matches(is_filler).trim_start();
        self.0.clear();
        self.0.push_str(if prefix.len() <= MAX_LENGTH { prefix } else { "" });
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The line less this prefix, or all of it if it has another.
    pub fn strip<'a>(&self, line: &'a str) -> &'a str {
        let (mut shape, mut rest) = (self.0.as_str(), line.trim_start());
        while let Some(next) = shape.chars().next() {
            let alike = |c: char| match next {
                '0'..='9' => c.is_ascii_digit(),
                _ if next.is_whitespace() => c.is_whitespace(),
                _ => false,
            };
            if !rest.starts_with(|c| c == next || alike(c)) {
                return line;
            }
            (shape, rest) = if alike(next) {
                (shape.trim_start_matches(alike), rest.trim_start_matches(alike))
            } else {
                (&shape[next.len_utf8()..], &rest[next.len_utf8()..])
            };
        }
        rest
    }

    /// The line less every copy of this prefix, which some launchers repeat at each flush. A prefix
    /// that could be part of a number is left alone.
    pub fn remove_all<'a>(&self, line: &'a str) -> Cow<'a, str> {
        let shape = self.0.as_bytes();
        let is_numeric =
            |c: char| c.is_numeric() || c.is_whitespace() || ".,;'’+-eE\"|".contains(c);
        if self.0.chars().all(is_numeric) {
            return line.into();
        }
        let alike = |(a, b): (&u8, &u8)| a == b || (a.is_ascii_digit() && b.is_ascii_digit());
        // srun's `0:` has a space after it, unlike the same characters in `node10:4711`.
        let needs_space = self.0.trim_end_matches(':').chars().all(|c| c.is_ascii_digit());
        let is_copy = |rest: &[u8]| {
            rest.iter().zip(shape).all(alike)
                && rest.len() >= shape.len()
                && (!needs_space || rest.get(shape.len()).is_none_or(u8::is_ascii_whitespace))
        };
        let (mut kept, mut rest) = (String::new(), line);
        while let Some(at) = (0..rest.len()).position(|at| is_copy(&rest.as_bytes()[at..])) {
            kept.extend([&rest[..at], " "]);
            rest = &rest[at + shape.len()..];
        }
        (kept + rest).into()
    }

    /// Which job wrote `line`: the words that stand where this prefix does, less times and counters.
    pub fn source(&self, line: &str) -> String {
        let varies = pattern!(r"(?-u)\d:\d\d|^[\[(]?[\d.,/+-]+m?s?[\])]?$");
        let words = line.split_whitespace().take(self.0.split_whitespace().count());
        words.filter(|word| !varies.is_match(word)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prefix(before: &str) -> Prefix {
        let mut prefix = Prefix::default();
        prefix.learn(before);
        prefix
    }

    #[test]
    fn digits_and_spacing_may_differ() {
        let prefix = prefix("Mar  9 10:00:59 node7 job[9]: #  ");
        assert_eq!(prefix.strip("Mar 10 10:01:00 node7 job[10]: 0 41.64"), " 0 41.64");
        assert_eq!(prefix.strip(" 0 41.64"), " 0 41.64");
    }

    #[test]
    fn copies_inside_a_line_go_but_figures_stay() {
        assert_eq!(prefix("0: ").remove_all("0: sum -10: 12.5 00: 3"), "  sum -1  12.5 0  3");
        assert_eq!(prefix("0: ").remove_all("0: sumnode01:4711:4712"), "  sumnode01:4711:4712");
        assert_eq!(prefix("12 ").remove_all("12 4096"), "12 4096");
    }

    #[test]
    fn the_source_ignores_the_time() {
        let prefix = prefix("2025-03-31T14:00:00Z node01: ");
        assert_eq!(prefix.source("2025-03-31T14:00:07Z node02: 0 41.64"), "node02:");
    }
}
