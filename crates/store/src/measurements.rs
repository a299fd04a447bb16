//! Measurements to rows, and back.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use fabricbench_model::listing::OutcomeCounts;
use fabricbench_model::{
    Bandwidth, Case, Fault, Flag, Measurement, Micros, Observed, Placement, RunId,
};

use crate::dictionary::distinct;
use crate::listing::RunRow;
use crate::sql::{Arg, Dialect, Sql, json};
use crate::tx::ROWS_A_STATEMENT;
use crate::{Change, Result, Store, Tx};

/// How much of each measurement to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Neither samples nor parts.
    Figures,
    /// With each rank or edge, and without the measurement's own samples.
    Parts,
    Everything,
}

impl Detail {
    /// The start of a query that [`Store::measurements`] reads. The table is `m`.
    pub(crate) fn select(self) -> String {
        let (no_parts, no_samples) = ("CAST(NULL AS TEXT)", "CAST(NULL AS BYTEA)");
        let (parts, samples) = match self {
            Self::Figures => (no_parts, no_samples),
            Self::Parts => ("m.parts", no_samples),
            Self::Everything => ("m.parts", "m.samples"),
        };
        format!(
            "SELECT m.idx, m.case_id, m.placement_id, m.observed_id, m.outcome, m.flags,
                m.time_us, m.p95_us, m.bandwidth_gbs, m.bus_bandwidth_gbs, m.value, m.trouble,
                {parts} AS parts, {samples} AS samples
             FROM measurements m"
        )
    }
}

/// The rows of a query for [`Detail::Figures`] as one text of JSON arrays. The driver takes several
/// times as long over a row as the database takes to print it.
fn as_one_text(sql: Sql, dialect: Dialect) -> Sql {
    // Both print the digits that read back as the same number.
    let exact = |column| match dialect {
        Dialect::Sqlite => format!("COALESCE(NULLIF(quote({column}), 'NULL'), 'null')"),
        Dialect::Postgres => format!("COALESCE(CAST({column} AS TEXT), 'null')"),
    };
    let figures = ["time_us", "p95_us", "bandwidth_gbs", "bus_bandwidth_gbs", "value"].map(exact);
    let trouble = match dialect {
        Dialect::Sqlite => "json_quote(trouble)",
        Dialect::Postgres => "COALESCE(CAST(to_json(trouble) AS TEXT), 'null')",
    };
    sql.within(&format!(
        r#"string_agg('[' || idx || ',' || case_id || ',' || placement_id || ',' || observed_id
            || ',"' || outcome || '","' || flags || '",' || {} || ',' || {trouble} || ',null,null]', '')"#,
        figures.join(" || ',' || ")
    ))
}

#[derive(sqlx_macros::FromRow, serde::Deserialize)]
struct MeasurementRow {
    idx: i64,
    case_id: i64,
    placement_id: i64,
    observed_id: i64,
    outcome: String,
    flags: String,
    time_us: Option<f64>,
    p95_us: Option<f64>,
    bandwidth_gbs: Option<f64>,
    bus_bandwidth_gbs: Option<f64>,
    value: Option<f64>,
    trouble: Option<String>,
    parts: Option<String>,
    samples: Option<Vec<u8>>,
}

/// Rows that wait to share a statement, and what they add to each run's counts.
#[derive(Default)]
pub(crate) struct Pending {
    rows: Vec<[Arg; 15]>,
    added: BTreeMap<i64, OutcomeCounts>,
}

impl Tx {
    /// Adds measurements, each under its index in the run. One whose index is taken, or whose run
    /// has ended, changes nothing. Calls share statements, so many small ones are cheap.
    pub async fn add_measurements(
        &mut self,
        id: &RunId,
        measurements: &[(u32, Measurement)],
    ) -> Result<()> {
        let head = self.head(id).await?;
        if head.state.has_ended() {
            return Ok(());
        }
        self.announce(Change::Run(id.clone()));
        for (index, measurement) in measurements {
            if self.take_index(head.seq, *index).await? {
                self.add_measurement(head.seq, *index, measurement).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn add_measurement(
        &mut self,
        run: i64,
        index: u32,
        measurement: &Measurement,
    ) -> Result<()> {
        let flags: Vec<&str> = measurement.flags.iter().map(|flag| flag.as_str()).collect();
        let troubled = measurement.reason.is_some() || measurement.fault.is_some();
        let samples =
            || measurement.samples_us.iter().flat_map(|time| time.0.to_le_bytes()).collect();
        let row = [
            run.into(),
            index.into(),
            self.case(&measurement.benchmark, &measurement.case)?.into(),
            self.placement(&measurement.placement)?.into(),
            self.observed(&measurement.observed)?.into(),
            measurement.outcome.as_str().into(),
            flags.join(" ").into(),
            measurement.time_us.map(|time| time.0).into(),
            measurement.p95_us.map(|time| time.0).into(),
            measurement.bandwidth_gbs.map(|rate| rate.0).into(),
            measurement.bus_bandwidth_gbs.map(|rate| rate.0).into(),
            measurement.value.into(),
            troubled.then(|| json(&(&measurement.reason, &measurement.fault))).transpose()?.into(),
            (!measurement.parts.is_empty()).then(|| json(&measurement.parts)).transpose()?.into(),
            Arg::Blob((!measurement.samples_us.is_empty()).then(samples)),
        ];
        self.measurements.rows.push(row);
        self.measurements.added.entry(run).or_default().add(measurement.outcome, 1);
        if self.measurements.rows.len() == ROWS_A_STATEMENT {
            self.insert_measurements().await?;
        }
        Ok(())
    }

    async fn insert_measurements(&mut self) -> Result<()> {
        let rows = take(&mut self.measurements.rows);
        let insert = "INSERT INTO measurements (run, idx, case_id, placement_id, observed_id, outcome,
            flags, time_us, p95_us, bandwidth_gbs, bus_bandwidth_gbs, value, trouble, parts, samples)";
        self.insert(insert, rows, "").await.map(drop)
    }

    /// Writes the rows that wait, and brings the runs' counts up to date.
    pub(crate) async fn flush_measurements(&mut self) -> Result<()> {
        self.insert_measurements().await?;
        for (run, counts) in take(&mut self.measurements.added) {
            self.execute(add_counts(run, counts)).await?;
        }
        Ok(())
    }

    /// One bare measurement for each way in which the run's cases ended.
    pub(crate) async fn endings(&mut self, run: i64) -> Result<Vec<Measurement>> {
        let counts =
            Sql::new("SELECT ok, wrong_data + failed + skipped AS others FROM runs WHERE seq = $1");
        let CountsRow { ok, others } = self.optional(counts.bind(run)).await?.unwrap_or_default();
        let mut endings = Vec::from_iter((ok > 0).then(|| ending("ok", "", &None)));
        if others > 0 {
            let sql = Sql::new(
                "SELECT DISTINCT outcome, flags, trouble FROM measurements
                 WHERE run = $1 AND outcome <> 'ok'",
            );
            let rows: Vec<EndingRow> = self.all(sql.bind(run)).await?;
            endings.extend(rows.iter().map(|row| ending(&row.outcome, &row.flags, &row.trouble)));
        }
        endings.into_iter().collect()
    }
}

#[derive(Default, sqlx_macros::FromRow)]
struct CountsRow {
    ok: i64,
    others: i64,
}

#[derive(sqlx_macros::FromRow)]
struct EndingRow {
    outcome: String,
    flags: String,
    trouble: Option<String>,
}

fn add_counts(run: i64, counts: OutcomeCounts) -> Sql {
    Sql::new("UPDATE runs SET")
        .and_bind("ok = ok + ?,", counts.ok)
        .and_bind("wrong_data = wrong_data + ?,", counts.wrong_data)
        .and_bind("failed = failed + ?,", counts.failed)
        .and_bind("skipped = skipped + ?", counts.skipped)
        .and_bind("WHERE seq = ?", run)
}

fn ending(outcome: &str, flags: &str, trouble: &Option<String>) -> Result<Measurement> {
    let trouble = trouble.as_deref().map(serde_json::from_str).transpose()?;
    let (reason, fault): (Option<String>, Option<Fault>) = trouble.unwrap_or_default();
    Ok(Measurement {
        outcome: outcome.parse()?,
        flags: flags.split_whitespace().map(str::parse).collect::<Result<BTreeSet<Flag>, _>>()?,
        reason,
        fault,
        ..Measurement::new("", Case::new(), Placement::default())
    })
}

impl Store {
    async fn rows(&self, sql: Sql, detail: Detail) -> Result<Vec<MeasurementRow>> {
        if detail != Detail::Figures {
            return sql.all(self.reader()).await;
        }
        let answer =
            as_one_text(sql, self.0.dialect).value::<Option<String>>(self.reader()).await?;
        let text = answer.flatten().unwrap_or_default();
        let rows = serde_json::Deserializer::from_str(&text).into_iter();
        let mut rows: Vec<MeasurementRow> = rows.collect::<Result<_, _>>()?;
        rows.sort_by_key(|row| row.idx);
        Ok(rows)
    }

    /// Runs a query that starts with [`Detail::select`]. Each measurement of `run` comes with its
    /// index and its meaning.
    pub(crate) async fn measurements(
        &self,
        run: &RunRow,
        sql: Sql,
        detail: Detail,
    ) -> Result<Vec<(u32, Measurement)>> {
        let rows = self.rows(sql, detail).await?;
        let ids = |column: fn(&MeasurementRow) -> i64| distinct(rows.iter().map(column));
        let cases = self.cases(ids(|row| row.case_id)).await?;
        let placements =
            self.entries::<Placement>("placements", ids(|row| row.placement_id)).await?;
        let observed = self.entries::<Observed>("documents", ids(|row| row.observed_id)).await?;
        let meanings = self.meanings(run).await?;
        let simulated = run.info()?.is_simulated().then_some(Flag::Simulated);
        let stored = |row: MeasurementRow| {
            let (benchmark, case) = cases.get(row.case_id)?.clone();
            let parts = row.parts.as_deref().map(serde_json::from_str).transpose()?;
            let samples = row.samples.as_deref().unwrap_or_default().as_chunks().0;
            let mut measurement = Measurement {
                benchmark,
                case,
                placement: placements.get(row.placement_id)?.clone(),
                observed: observed.get(row.observed_id)?.clone(),
                time_us: row.time_us.map(Micros),
                p95_us: row.p95_us.map(Micros),
                bandwidth_gbs: row.bandwidth_gbs.map(Bandwidth),
                bus_bandwidth_gbs: row.bus_bandwidth_gbs.map(Bandwidth),
                value: row.value,
                samples_us: samples
                    .iter()
                    .map(|bytes| Micros(f64::from_le_bytes(*bytes)))
                    .collect(),
                parts: parts.unwrap_or_default(),
                ..ending(&row.outcome, &row.flags, &row.trouble)?
            };
            measurement.flags.extend(simulated);
            meanings.attach(&mut measurement);
            Ok((row.idx as u32, measurement))
        };
        rows.into_iter().map(stored).collect()
    }
}
