//! Lists of copies that a user types, such as `0>1,1>0,host>2`.

use std::fmt;

use crate::ParseError;

/// The most edges in one list: all ordered pairs of 16 GPUs and the host.
pub const MAX_EDGES: usize = 272;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    Host,
    /// A position in the run's device list, which by default holds every GPU in order.
    Gpu(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub from: End,
    pub to: End,
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("host"),
            Self::Gpu(position) => position.fmt(f),
        }
    }
}

impl fmt::Display for Edge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}>{}", self.from, self.to)
    }
}

/// Reads edges separated by commas or spaces. `0:1` and `0-1` mean `0>1`, and need no quoting.
pub fn parse(text: &str) -> Result<Vec<Edge>, ParseError> {
    let edges: Vec<Edge> = text
        .split([',', ' '])
        .filter(|item| !item.is_empty())
        .map(parse_edge)
        .collect::<Result<_, _>>()?;
    match edges.len() {
        1..=MAX_EDGES => Ok(edges),
        _ => Err(ParseError(format!("give 1 to {MAX_EDGES} edges, such as 0:1,1:0,host:2"))),
    }
}

fn parse_edge(item: &str) -> Result<Edge, ParseError> {
    let end = |text: &str| match text {
        "host" => Some(End::Host),
        _ => text.parse().ok().map(End::Gpu),
    };
    let ends = ["->", ">", ":", "-"].iter().find_map(|arrow| item.split_once(arrow));
    match ends.and_then(|(from, to)| end(from).zip(end(to))) {
        Some((from, to)) if from != to => Ok(Edge { from, to }),
        Some(_) => Err(ParseError(format!(
            "the edge `{item}` ends where it starts: use device-copy or host-copy for that"
        ))),
        None => Err(ParseError(format!(
            "`{item}` is not an edge: write FROM:TO, each a GPU's number or `host`"
        ))),
    }
}

/// The one spelling that a case holds, so that equal lists compare as equal.
pub fn canonical(edges: &[Edge]) -> String {
    let mut sorted = edges.to_vec();
    sorted.sort();
    sorted.iter().map(Edge::to_string).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_one_list() {
        assert_eq!(canonical(&parse("1->0 0:1,host-2").unwrap()), "host>2,0>1,1>0");
    }

    #[test]
    fn refuses_loops_and_nonsense() {
        for text in ["0>0", "host>host", "0", "a>b", "-1>0", ""] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
