//! Our own CSV, also after a spreadsheet has saved it again.

use std::collections::HashMap;

use csv::ByteRecord;
use fabricbench_model::{
    Bandwidth, Fields, Measurement, Micros, Origin, OriginKind, Run, RunInfo, RunState, Value, case,
};
use serde::de::DeserializeOwned;

use super::run_document;
use crate::import_builder::{ImportBuilder, excerpt};
use crate::input::numbers::{self, Decimal};
use crate::input::{cells, encoding, pattern};
use crate::run_table::{
    CASE_PREFIX, Envelope, OBSERVED_PREFIX, OTHER_CASE, OTHER_OBSERVED, key_of, value_of,
};
use crate::{Problem, limits};

/// Where the header stands, below any title rows.
pub struct Table {
    offset: usize,
    line: usize,
    delimiter: char,
}

pub fn find(head: &[u8]) -> Option<Table> {
    let start = pattern!(r"(?i)benchmark");
    let mut offset = 0;
    for (index, row) in head.split_inclusive(|byte| b"\r\n".contains(byte)).take(100).enumerate() {
        if start.is_match(&encoding::text(row))
            && let Some(delimiter) =
                cells::DELIMITERS.into_iter().find(|it| is_header(&head[offset..], *it))
        {
            let line = index - head[..offset].windows(2).filter(|pair| pair == b"\r\n").count();
            return Some(Table { offset, line, delimiter });
        }
        offset += row.len();
    }
    None
}

fn is_header(bytes: &[u8], delimiter: char) -> bool {
    let columns = reader(bytes, delimiter).byte_headers().map(Columns::of);
    let needed = ["benchmark", "outcome", "time_us"];
    columns.is_ok_and(|columns| needed.iter().all(|name| columns.fixed.contains_key(*name)))
}

fn reader(bytes: &[u8], delimiter: char) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(delimiter as u8).flexible(true).from_reader(bytes)
}

pub fn read(table: &Table, bytes: &[u8], builder: &mut ImportBuilder) -> Result<(), Problem> {
    let mut rows = reader(&bytes[table.offset..], table.delimiter);
    let invalid = |error: csv::Error| Problem::Invalid(format!("it is not valid CSV: {error}"));
    let header = rows.byte_headers().map_err(invalid)?.clone();
    let columns = Columns::of(&header);
    let mut runs = Runs::default();
    let mut records = rows.byte_records().peekable();
    while let Some(record) = records.next() {
        let record = record.map_err(invalid)?;
        let is_cut = records.peek().is_none()
            && record.len() < header.len()
            && !bytes.last().is_some_and(|byte| b"\r\n".contains(byte));
        if record != header && !is_cut {
            runs.add(&Row { columns: &columns, record: &record }).map_err(
                |problem| match problem {
                    Problem::Invalid(text) => {
                        let line =
                            record.position().map_or(0, |it| it.line() as usize) + table.line;
                        Problem::Invalid(format!("line {line}: {text}"))
                    }
                    other => other,
                },
            )?;
        }
    }
    if runs.list.is_empty() {
        return Err(Problem::Invalid("the table has a header and no rows".into()));
    }
    runs.list.into_iter().try_for_each(|run| run_document::accept(run.finish(), builder))
}

struct Columns {
    fixed: HashMap<String, usize>,
    case: Vec<(String, usize)>,
    observed: Vec<(String, usize)>,
}

impl Columns {
    fn of(header: &ByteRecord) -> Self {
        let names = || header.iter().map(|name| encoding::text(name).into_owned()).zip(0..);
        let keyed = |prefix: &str| {
            names().filter_map(|(name, at)| Some((key_of(prefix, &name)?, at))).collect()
        };
        Self {
            fixed: names().map(|(name, at)| (cells::name(&name), at)).collect(),
            case: keyed(CASE_PREFIX),
            observed: keyed(OBSERVED_PREFIX),
        }
    }
}

/// The rows of one run.
struct Rows {
    id: String,
    simulated: bool,
    envelope: Option<Envelope>,
    measurements: Vec<Measurement>,
}

#[derive(Default)]
struct Runs {
    list: Vec<Rows>,
    places: HashMap<String, usize>,
    rows: usize,
}

impl Runs {
    fn add(&mut self, row: &Row<'_>) -> Result<(), Problem> {
        let (measurement, envelope) = (row.measurement()?, row.json::<Envelope>("run")?);
        if measurement.is_none() && envelope.is_none() {
            return Ok(());
        }
        self.rows += 1;
        limits::check(self.rows, limits::MEASUREMENTS, "measurements")?;
        let id = row.text("run_id").unwrap_or_default();
        let known = self.places.get(&id).copied();
        let open = known.filter(|place| envelope.is_none() || self.list[*place].envelope.is_none());
        let place = open.unwrap_or(self.list.len());
        if open.is_none() {
            self.places.insert(id.clone(), place);
            self.list.push(Rows { id, simulated: false, envelope: None, measurements: Vec::new() });
        }
        let run = &mut self.list[place];
        run.simulated |= row.cell("origin") == OriginKind::Simulated.as_str();
        run.envelope = envelope.or(run.envelope.take());
        run.measurements.extend(measurement);
        Ok(())
    }
}

impl Rows {
    /// Rows that were filtered or cut off make the run partial.
    fn finish(self) -> Run {
        let kind = if self.simulated { OriginKind::Simulated } else { OriginKind::Imported };
        let origin = Origin { kind, tool: "fabricbench".into(), version: None };
        let bare = Run::new(RunInfo::new(self.id.as_str().into(), RunState::Partial, origin));
        let why = match self.envelope {
            Some(_) => "the table has lost rows since it was exported",
            None => {
                "the table does not describe the whole run: it is one of many runs, or has lost rows"
            }
        };
        let Envelope { rows, mut document } =
            self.envelope.unwrap_or(Envelope { rows: usize::MAX, document: bare });
        if self.measurements.len() < rows {
            document.info.state = RunState::Partial;
            document.info.reason = Some(why.into());
        }
        Run { measurements: self.measurements, ..document }
    }
}

struct Row<'a> {
    columns: &'a Columns,
    record: &'a ByteRecord,
}

impl Row<'_> {
    fn raw(&self, at: usize) -> String {
        encoding::text(self.record.get(at).unwrap_or_default()).into_owned()
    }

    fn named(&self, name: &str) -> String {
        self.columns.fixed.get(name).map(|at| self.raw(*at)).unwrap_or_default()
    }

    fn cell(&self, name: &str) -> String {
        self.named(name).trim().to_owned()
    }

    fn text(&self, name: &str) -> Option<String> {
        let cell = self.named(name);
        let marked = cell.strip_prefix('\'');
        marked.or(Some(cell.trim()).filter(|text| !text.is_empty())).map(str::to_owned)
    }

    fn refuse(&self, name: &str, why: &str) -> Problem {
        Problem::Invalid(format!("the {name} `{}` {why}", excerpt(&self.cell(name))))
    }

    /// Each word of a cell.
    fn list<T>(&self, name: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>, Problem> {
        let cell = self.text(name).unwrap_or_default();
        let items: Option<_> = cell.split_whitespace().map(parse).collect();
        items.ok_or_else(|| self.refuse(name, "is not as fabricbench writes it"))
    }

    fn figure(&self, name: &str, decimal: Decimal) -> Result<Option<f64>, Problem> {
        let figure = |text: String| {
            decimal.figure(&text).ok_or_else(|| self.refuse(name, "is not a number"))
        };
        self.text(name).map(figure).transpose()
    }

    fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Problem> {
        let invalid = |error| {
            Problem::Invalid(format!(
                "the {name} cell is damaged ({error}), as when a spreadsheet cuts a long cell: \
                 import the export itself"
            ))
        };
        self.text(name).map(|text| serde_json::from_str(&text).map_err(invalid)).transpose()
    }

    /// `shared` names the column of the keys that have none of their own.
    fn fields<Kind>(
        &self,
        columns: &[(String, usize)],
        shared: &str,
    ) -> Result<Fields<Kind>, Problem> {
        let others: Fields<Kind> = self.json(shared)?.unwrap_or_default();
        let others = others.iter().map(|(key, value)| (key, value.clone()));
        // A short row must not cost as much as a long header.
        let present = columns.iter().take_while(|(_, at)| *at < self.record.len());
        let own = present.filter_map(|(key, at)| Some((key.as_str(), value_of(&self.raw(*at))?)));
        Ok(own.chain(others).collect())
    }

    fn size(&self) -> Option<Value> {
        let cell = self.named(case::SIZE_BYTES.as_str());
        let counted = (!cell.starts_with('\'')).then(|| numbers::size(cell.trim())).flatten();
        counted.map(|(size, _)| size.into()).or_else(|| value_of(&cell))
    }

    /// Absent for a blank row, or one that a user added below the table.
    fn measurement(&self) -> Result<Option<Measurement>, Problem> {
        let Some(benchmark) = self.text("benchmark") else { return Ok(None) };
        if cells::is_summary_label(&benchmark) && self.text("outcome").is_none() {
            return Ok(None);
        }
        let figures = ["time_us", "p95_us", "bandwidth_gbs", "bus_bandwidth_gbs", "value"];
        let decimal = Decimal::of(figures.map(|name| self.cell(name)).iter().map(String::as_str));
        let [time, p95, rate, bus, value] = figures.map(|name| self.figure(name, decimal));
        let outcome = self.cell("outcome").to_lowercase().parse();
        let mut case = self.fields(&self.columns.case, OTHER_CASE)?;
        case.set_known(case::SIZE_BYTES, self.size());
        Ok(Some(Measurement {
            benchmark,
            case,
            placement: self.json("placement")?.unwrap_or_default(),
            observed: self.fields(&self.columns.observed, OTHER_OBSERVED)?,
            outcome: outcome.map_err(|_| self.refuse("outcome", "is not known"))?,
            reason: self.text("reason"),
            fault: self.json("fault")?,
            flags: self.list("flags", |word| word.parse().ok())?.into_iter().collect(),
            time_us: time?.map(Micros),
            p95_us: p95?.map(Micros),
            bandwidth_gbs: rate?.map(Bandwidth),
            bus_bandwidth_gbs: bus?.map(Bandwidth),
            value: value?,
            declared: Default::default(),
            samples_us: self.list("samples_us", |word| decimal.figure(word).map(Micros))?,
            parts: self.json("parts")?.unwrap_or_default(),
        }))
    }
}
