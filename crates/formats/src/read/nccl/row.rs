//! The rows of a table, in every layout since 2019.
//!
//! A row is printed in three pieces: the case, the out-of-place figures and the in-place figures.
//! The collectives run in between, so that is where other messages land, often glued to the last
//! word of a piece. The row then goes on in a later line.

use fabricbench_model::collective::DataType;

use super::layout::Layout;
use crate::input::numbers::{self, Decimal};
use crate::input::pattern;
use crate::names;

const OPERATORS: [&str; 6] = ["sum", "prod", "max", "min", "avg", "mulsum"];
const OTHER_TYPE_NAMES: [(&str, DataType); 3] =
    [("bf16", DataType::Bf16), ("fp8_e4m3", DataType::F8E4M3), ("fp8_e5m2", DataType::F8E5M2)];

#[derive(Debug, Clone)]
pub struct Row {
    pub size: u64,
    /// Elements, of one chunk if the collective has a chunk for each rank.
    pub count: u64,
    pub dtype: DataType,
    pub op: Option<&'static str>,
    pub root: Option<u64>,
    /// Out of place, then in place.
    pub halves: [Option<Half>; 2],
}

#[derive(Debug, Clone, Default)]
pub struct Half {
    pub time_us: Option<f64>,
    pub algbw: f64,
    pub busbw: f64,
    pub check: Check,
    pub samples_us: Vec<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Check {
    #[default]
    Skipped,
    /// How many elements were wrong.
    Wrong(u64),
    /// Before 2.13: the largest difference from the expected value, which rounding makes nonzero.
    Deviation(f64),
}

/// For a row with no header above it, from the words after its type and operator.
fn guess_layout(words: &[&str]) -> Layout {
    let figures = words.iter().take_while(|word| Cell::of(word, Decimal::Unknown).is_some());
    let has_root = figures.count() % 4 == 1 || words.first().is_some_and(|it| it.starts_with("-1"));
    Layout { has_root, ..Layout::CURRENT }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Cell {
    Figure(f64),
    NotApplicable,
    /// A message was glued to it. It keeps its place, so that later cells keep theirs.
    Lost,
}

impl Cell {
    fn of(word: &str, decimal: Decimal) -> Option<Self> {
        // rccl-tests stars a deviation that is above its threshold.
        let is_wild = |word: &str| word.ends_with('*') || ["nan", "-nan", "inf"].contains(&word);
        let absent = || ["n/a", "#n/a", "na"].iter().any(|it| it.eq_ignore_ascii_case(word));
        let figure = decimal.figure(word).or(is_wild(word).then_some(f64::INFINITY));
        figure.map(Self::Figure).or_else(|| absent().then_some(Self::NotApplicable))
    }

    /// The root or the check that a word starts with, if other text follows it or the input ends.
    /// `printf` writes no leading zero, so a zero is whole even if digits are glued to it.
    fn at_start(word: &str, old: bool) -> Option<Self> {
        let start = if old {
            pattern!(r"^(N/A|[0-9]e[+-][0-9]{2}|0)")
        } else {
            pattern!(r"^(N/A|-1|0|[1-9][0-9]*(\.[0-9]+)?(e[+-][0-9]{2})?)")
        };
        Self::of(start.find(word)?.as_str(), Decimal::Point)
    }

    fn quantity(self) -> Option<f64> {
        match self {
            Self::Figure(figure) if figure.is_finite() && figure >= 0.0 => Some(figure),
            _ => None,
        }
    }
}

pub fn data_type(word: &str) -> Option<DataType> {
    let names = DataType::ALL.iter().map(|dtype| (dtype.nccl_tests_name(), *dtype));
    names.chain(OTHER_TYPE_NAMES).find(|(name, _)| starts_with(word, name)).map(|(_, dtype)| dtype)
}

pub fn operator(word: &str) -> Option<&'static str> {
    OPERATORS.into_iter().find(|name| starts_with(word, name))
}

/// The collective of a program such as `all_reduce_perf_mpi`, or else its own name.
pub fn benchmark_of(program: &str) -> Option<String> {
    let name = pattern!(r"(?-u)([a-z][a-z0-9_]{0,40}?)_perf").captures(program)?;
    let known = names::ours(&names::NCCL_TESTS_PROGRAMS, &name[1]);
    Some(known.map_or_else(|| name[1].replace('_', "-"), |known| known.to_string()))
}

fn starts_with(word: &str, start: &str) -> bool {
    word.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start))
}

/// A row whose figures may still be to come.
#[derive(Debug)]
pub struct OpenRow {
    row: Row,
    layout: Layout,
    /// The root, if it has a column, and then the figures.
    cells: Vec<Cell>,
    /// Its cells were not read straight off one line below a header.
    guessed: bool,
    pub size_was_rounded: bool,
}

impl OpenRow {
    /// Starts a row from the words of a line in which a size, a count and a type follow each other.
    pub fn start(words: &[&str], layout: Option<Layout>, cut: bool) -> Option<Self> {
        let (at, (size, size_was_rounded), count, dtype) =
            words.windows(3).enumerate().find_map(|(at, three)| {
                let dtype = data_type(three[2])?;
                Some((at, numbers::size(three[0])?, numbers::count(three[1])?, dtype))
            })?;
        let mut rest = &words[at + 3..];
        let op = rest.first().and_then(|word| operator(word));
        if op.is_some() || rest.first().is_some_and(|it| starts_with(it, "none") || *it == "(null)")
        {
            rest = &rest[1..];
        }
        let mut open = Self {
            row: Row { size, count, dtype, op, root: None, halves: [None, None] },
            layout: layout.unwrap_or_else(|| guess_layout(rest)),
            cells: Vec::with_capacity(9),
            guessed: !layout.is_some_and(|layout| layout.is_original),
            size_was_rounded,
        };
        open.take(rest, cut, true);
        Some(open)
    }

    pub fn size(&self) -> u64 {
        self.row.size
    }

    /// Whether a line with no header above it is a row at all.
    pub fn is_plausible(&self) -> bool {
        let cells = self.cells.get(self.first_of(0)..).unwrap_or_default();
        cells.len() >= self.layout.needed()
            && self.half(cells).is_some_and(|it| self.is_coherent(&it))
    }

    /// Takes what figures a later line holds for this row.
    pub fn extend(&mut self, words: &[&str], cut: bool) {
        let before = self.cells.len();
        self.take(words, cut, false);
        self.guessed |= self.cells.len() > before;
    }

    pub fn is_whole(&self) -> bool {
        self.cells.len() >= self.first_of(self.layout.halves - 1) + self.layout.needed()
    }

    fn first_of(&self, half: usize) -> usize {
        usize::from(self.layout.has_root) + half * self.layout.width
    }

    /// Takes the figures that `words` start with, and any later run that looks like a half.
    fn take(&mut self, words: &[&str], cut: bool, mut in_run: bool) {
        let decimal = Decimal::of(words.iter().copied());
        for (at, word) in words.iter().enumerate() {
            if self.is_whole() {
                return;
            }
            let resumes = !in_run && self.starts_half(&words[at..]);
            self.guessed |= resumes;
            if !in_run && !resumes && at > 0 {
                continue;
            }
            let is_cut = cut && at + 1 == words.len();
            let cell = Cell::of(word, decimal).filter(|_| !is_cut);
            self.cells.extend(cell.or_else(|| self.end_of_piece(word).filter(|_| in_run)));
            in_run = cell.is_some();
        }
    }

    /// Both bandwidths have decimals, unlike the lists of ranks in NCCL's messages.
    fn starts_half(&self, words: &[&str]) -> bool {
        let is_figure = |word: &&str| Decimal::Unknown.figure(word).is_some();
        let has_decimals = |at: usize| words[at].contains(['.', ',']);
        let (algbw, busbw) = (self.layout.algbw, self.layout.busbw);
        words.get(..=algbw.max(busbw)).is_some_and(|start| start.iter().all(is_figure))
            && has_decimals(algbw)
            && has_decimals(busbw)
    }

    fn end_of_piece(&self, word: &str) -> Option<Cell> {
        match self.cells.len().checked_sub(self.first_of(0)) {
            None => Cell::at_start(word, false),
            Some(at) if Some(at % self.layout.width) == self.layout.check => {
                Cell::at_start(word, self.layout.old)
            }
            Some(_) => None,
        }
        .or_else(|| {
            let at = self.cells.len().checked_sub(self.first_of(0))?;
            let is_inside_half = at % self.layout.width > 0;
            (is_inside_half && word.starts_with(|c: char| c.is_ascii_digit())).then_some(Cell::Lost)
        })
    }

    /// The row, how many halves it printed, and whether all that it printed could be read.
    pub fn close(mut self) -> (Row, usize, bool) {
        let root = self.cells.first().filter(|_| self.layout.has_root);
        self.row.root = root.and_then(|cell| cell.quantity()).map(|root| root as u64);
        let (mut printed, mut sound) = (0, true);
        for half in 0..self.layout.halves {
            let cells = self.cells.get(self.first_of(half)..).unwrap_or_default();
            if cells.len() < self.layout.needed() {
                sound &= half > 0 && cells.is_empty();
                break;
            }
            printed += 1;
            let read = self.half(cells).filter(|it| !self.guessed || self.is_coherent(it));
            sound &= read.is_some() || cells[0] == Cell::NotApplicable || self.row.size == 0;
            self.row.halves[half] = read;
        }
        (self.row, printed, sound)
    }

    fn half(&self, cells: &[Cell]) -> Option<Half> {
        let check = match self.layout.check.map(|at| cells[at]) {
            None | Some(Cell::NotApplicable) => Check::Skipped,
            Some(Cell::Lost) => return None,
            Some(Cell::Figure(it)) if self.layout.old || it.fract() != 0.0 => Check::Deviation(it),
            Some(Cell::Figure(wrong)) => Check::Wrong(wrong.abs() as u64),
        };
        let time = cells[0].quantity()?;
        Some(Half {
            time_us: (!self.layout.cpu_time).then_some(time),
            algbw: cells[self.layout.algbw].quantity()?,
            busbw: cells[self.layout.busbw].quantity()?,
            check,
            samples_us: Vec::new(),
        })
    }

    /// Whether size over time is the bandwidth, given that a long time keeps only two digits.
    fn is_coherent(&self, half: &Half) -> bool {
        half.time_us.is_none_or(|time| {
            (self.row.size as f64 / time / 1e3 - half.algbw).abs() <= 0.0051 + 0.06 * half.algbw
        })
    }
}
