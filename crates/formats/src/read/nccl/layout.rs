//! The columns of a table, which differ among versions, options and forks.

/// What a header says of the rows below it. Offsets count from the first figure of a half.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub has_op: bool,
    pub has_root: bool,
    /// Before 2.13, each program had columns of its own and printed a deviation.
    pub old: bool,
    /// The first figure is the time that the launch took the CPU.
    pub cpu_time: bool,
    pub halves: usize,
    /// Its columns stand as a program prints them. Otherwise each row must prove itself.
    pub is_original: bool,
    pub width: usize,
    pub algbw: usize,
    pub busbw: usize,
    pub check: Option<usize>,
}

impl Layout {
    pub const CURRENT: Self = Self {
        has_op: true,
        has_root: true,
        old: false,
        cpu_time: false,
        halves: 2,
        is_original: false,
        width: 4,
        algbw: 1,
        busbw: 2,
        check: Some(3),
    };

    pub fn of_header(header: &str) -> Option<Self> {
        let header = header.to_lowercase();
        let names: Vec<&str> =
            header.split_whitespace().filter(|it| !it.starts_with('(')).collect();
        let is_time = |name: &&str| ["time", "cputime"].contains(name);
        let (case, figures) = names.split_at(names.iter().position(is_time)?);
        let second = figures.iter().skip(1).position(is_time).map(|at| at + 1);
        let first = &figures[..second.unwrap_or(figures.len())];
        let at = |wanted: &[&str]| first.iter().position(|name| wanted.contains(name));
        let (algbw, busbw, check) =
            (at(&["algbw"])?, at(&["busbw"])?, at(&["#wrong", "wrong", "error"]));
        Some(Self {
            is_original: matches!(
                case,
                ["size", "count", "type"]
                    | [_, _, _, "redop" | "root"]
                    | [_, _, _, "redop", "root"]
            ) && second.is_none_or(|at| figures[at..].starts_with(first)),
            has_op: case.contains(&"redop"),
            has_root: case.contains(&"root"),
            old: first.contains(&"error"),
            cpu_time: figures[0] == "cputime",
            halves: 1 + usize::from(second.is_some()),
            width: second.unwrap_or(algbw.max(busbw).max(check.unwrap_or(0)) + 1),
            algbw,
            busbw,
            check,
        })
    }

    /// The figures of a half, up to the last that matters.
    pub fn needed(self) -> usize {
        self.algbw.max(self.busbw).max(self.check.unwrap_or(0)) + 1
    }
}
