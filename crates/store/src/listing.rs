//! Reads runs, whole or as rows of a list.

use std::cmp::Reverse;

use fabricbench_model::listing::{OutcomeCounts, Page, RunFilter, RunSummary};
use fabricbench_model::{HostId, Inventory, Meanings, Measurement, Run, RunHost, RunId, RunInfo};
use serde::de::DeserializeOwned;

use crate::dictionary::distinct;
use crate::runs::{MEANINGS, SPEC, no_such_run};
use crate::sql::{Sql, key};
use crate::{Detail, Error, Result, Store};

/// Something that runs are found by.
#[derive(Clone, Copy)]
pub(crate) enum Facet<'a> {
    Cluster(&'a str),
    /// Its name at the time of the run.
    Host(&'a str),
    HostId(&'a HostId),
    Benchmark(&'a str),
    Commit(&'a str),
    Label(&'a str, &'a str),
}

impl Facet<'_> {
    pub fn text(self) -> String {
        key(&match self {
            // An id is short enough as it is, and SQL puts this text together too.
            Self::HostId(id) => return format!("host-id={id}"),
            Self::Cluster(name) => format!("cluster={name}"),
            Self::Host(name) => format!("host={name}"),
            Self::Benchmark(name) => format!("benchmark={name}"),
            Self::Commit(name) => format!("commit={name}"),
            Self::Label(key, value) => format!("label={key}={value}"),
        })
    }
}

/// The start of a query for [`RunRow`]s. The table must be `r`.
pub(crate) const SELECT_RUNS: &str = "SELECT r.seq, r.at, r.host_count, r.ok, r.wrong_data, \
    r.failed, r.skipped, r.verdict, r.standing, r.findings, r.benchmarks, r.body";

#[derive(sqlx_macros::FromRow)]
pub(crate) struct RunRow {
    pub seq: i64,
    pub at: i64,
    host_count: i64,
    ok: i64,
    wrong_data: i64,
    failed: i64,
    skipped: i64,
    verdict: Option<String>,
    standing: Option<String>,
    findings: Option<i64>,
    benchmarks: String,
    body: String,
}

impl RunRow {
    pub fn info(&self) -> Result<RunInfo> {
        Ok(serde_json::from_str(&self.body)?)
    }

    pub fn summary(&self) -> Result<RunSummary> {
        Ok(RunSummary {
            info: self.info()?,
            benchmarks: serde_json::from_str(&self.benchmarks)?,
            host_count: self.host_count as u32,
            outcomes: OutcomeCounts {
                ok: self.ok as u32,
                wrong_data: self.wrong_data as u32,
                failed: self.failed as u32,
                skipped: self.skipped as u32,
            },
            verdict: self.verdict.as_deref().map(str::parse).transpose()?,
            standing: self.standing.as_deref().map(str::parse).transpose()?,
            findings: self.findings.map(|count| count as u32),
        })
    }
}

impl Store {
    /// Fails with [`Error::NotFound`] for an unknown id, as every read of one run does.
    pub async fn summary(&self, id: &RunId) -> Result<RunSummary> {
        self.run_row(id).await?.summary()
    }

    pub async fn run(&self, id: &RunId, detail: Detail) -> Result<Run> {
        // The state is read first, so that a run which says that it has ended is whole.
        let row = self.run_row(id).await?;
        let sql = Sql::new(detail.select()).and_bind("WHERE m.run = ? ORDER BY m.idx", row.seq);
        let measurements = self
            .measurements(&row, sql, detail)
            .await?
            .into_iter()
            .map(|(_, measurement)| measurement);
        Ok(Run { measurements: measurements.collect(), ..self.outline_of(&row).await? })
    }

    /// A run with its spec and hosts, and without its measurements.
    pub async fn outline(&self, id: &RunId) -> Result<Run> {
        self.outline_of(&self.run_row(id).await?).await
    }

    /// A run with its hosts' names and ids, and nothing that is large.
    pub async fn roster(&self, id: &RunId) -> Result<Run> {
        let row = self.run_row(id).await?;
        let hosts =
            self.host_rows(row.seq).await?.iter().map(RunHostRow::host).collect::<Result<_>>()?;
        Ok(Run { hosts, ..Run::new(row.info()?) })
    }

    /// Up to `limit` of a run's measurements with their indices, from the index `first` on.
    pub async fn measurements_from(
        &self,
        id: &RunId,
        first: u32,
        limit: u32,
        detail: Detail,
    ) -> Result<Vec<(u32, Measurement)>> {
        let row = self.run_row(id).await?;
        let sql = Sql::new(detail.select())
            .and_bind("WHERE m.run = ?", row.seq)
            .and_bind("AND m.idx >= ?", first)
            .and_bind("ORDER BY m.idx LIMIT ?", limit);
        self.measurements(&row, sql, detail).await
    }

    /// The newest first. `cursor` is the `next` of the page before.
    pub async fn runs(
        &self,
        filter: &RunFilter,
        cursor: Option<&str>,
        limit: u32,
    ) -> Result<Page<RunSummary>> {
        let before = cursor.map(read_cursor).transpose()?;
        let mut rows: Vec<RunRow> = Vec::new();
        for filter in self.under_each_name(filter).await? {
            let sql = newest_runs(&filter, before).and_bind("LIMIT ?", i64::from(limit) + 1);
            rows.extend(sql.all::<RunRow>(self.reader()).await?);
        }
        rows.sort_by_key(|row| Reverse((row.at, row.seq)));
        rows.dedup_by_key(|row| row.seq);
        let has_more = rows.len() > limit as usize;
        rows.truncate(limit as usize);
        Ok(Page {
            items: rows.iter().map(RunRow::summary).collect::<Result<_>>()?,
            next: rows.last().filter(|_| has_more).map(|row| format!("{}_{}", row.at, row.seq)),
        })
    }

    /// The filter, and one for the runs that the host now so named made under other names.
    async fn under_each_name(&self, filter: &RunFilter) -> Result<Vec<RunFilter>> {
        let mut filters = vec![filter.clone()];
        if let (Some(name), None) = (&filter.host, &filter.host_id) {
            let sql = Sql::new("SELECT id FROM hosts WHERE name = $1 AND status <> 'retired'");
            let host_id = sql.bind(key(name)).value(self.reader()).await?.map(HostId);
            filters.extend(host_id.is_some().then(|| RunFilter {
                host: None,
                host_id,
                ..filter.clone()
            }));
        }
        Ok(filters)
    }

    pub(crate) async fn run_row(&self, id: &RunId) -> Result<RunRow> {
        let sql = Sql::new(SELECT_RUNS).and_bind("FROM runs r WHERE r.id = ?", id);
        sql.optional(self.reader()).await?.ok_or_else(|| no_such_run(id))
    }

    pub(crate) async fn outline_of(&self, row: &RunRow) -> Result<Run> {
        Ok(Run {
            spec: self.run_document(row.seq, SPEC).await?,
            hosts: self.run_hosts(row.seq).await?,
            meanings: self.meanings(row).await?,
            ..Run::new(row.info()?)
        })
    }

    /// What the run declares. One that was stored without declarations gets the standard ones.
    pub(crate) async fn meanings(&self, row: &RunRow) -> Result<Meanings> {
        let mut meanings: Meanings =
            self.run_document(row.seq, MEANINGS).await?.unwrap_or_default();
        let benchmarks: Vec<String> = serde_json::from_str(&row.benchmarks)?;
        benchmarks.iter().for_each(|benchmark| meanings.declare_standard(benchmark));
        Ok(meanings)
    }

    pub(crate) async fn run_document<T: DeserializeOwned>(
        &self,
        run: i64,
        kind: &str,
    ) -> Result<Option<T>> {
        let sql = Sql::new("SELECT body FROM run_documents WHERE run = $1 AND kind = $2");
        Ok(sql.bind(run).bind(kind).documents(self.reader()).await?.pop())
    }

    async fn host_rows(&self, run: i64) -> Result<Vec<RunHostRow>> {
        let sql = Sql::new(
            "SELECT host_id, inventory_id, body FROM run_hosts WHERE run = $1 ORDER BY idx",
        );
        sql.bind(run).all(self.reader()).await
    }

    async fn run_hosts(&self, run: i64) -> Result<Vec<RunHost>> {
        let rows = self.host_rows(run).await?;
        let ids = distinct(rows.iter().filter_map(|row| row.inventory_id));
        let inventories = self.entries::<Inventory>("documents", ids).await?;
        let host = |row: &RunHostRow| {
            let inventory = row.inventory_id.map(|id| inventories.get(id).cloned()).transpose()?;
            Ok(RunHost { inventory, ..row.host()? })
        };
        rows.iter().map(host).collect()
    }
}

#[derive(sqlx_macros::FromRow)]
struct RunHostRow {
    host_id: String,
    inventory_id: Option<i64>,
    body: String,
}

impl RunHostRow {
    fn host(&self) -> Result<RunHost> {
        let enrolled_as = Some(HostId(self.host_id.clone())).filter(HostId::is_enrolled);
        Ok(RunHost { enrolled_as, ..serde_json::from_str(&self.body)? })
    }
}

fn read_cursor(cursor: &str) -> Result<(i64, i64)> {
    let parts = cursor.split_once('_');
    parts.and_then(|(at, seq)| Some((at.parse().ok()?, seq.parse().ok()?))).ok_or_else(bad_cursor)
}

pub(crate) fn bad_cursor() -> Error {
    Error::Invalid("that is not a cursor: give the `next` of the page before".into())
}

/// Walks the index of the facet that is likely rarest, so that a page costs the same however long
/// history is. `before` is a run's time and number.
pub(crate) fn newest_runs(filter: &RunFilter, before: Option<(i64, i64)>) -> Sql {
    let facets: Vec<Facet> = (filter.commit.as_deref().map(Facet::Commit).into_iter())
        .chain(filter.host_id.as_ref().map(Facet::HostId))
        .chain(filter.host.as_deref().map(Facet::Host))
        .chain(filter.labels.iter().map(|(key, value)| Facet::Label(key, value)))
        .chain(filter.cluster.as_deref().map(Facet::Cluster))
        .chain(filter.benchmark.as_deref().map(Facet::Benchmark))
        .collect();
    let (mut sql, at, seq) = match facets.first() {
        Some(facet) => {
            let from = "FROM run_facets f CROSS JOIN runs r WHERE r.seq = f.run AND f.facet = ?";
            (Sql::new(SELECT_RUNS).and_bind(from, facet.text()), "f.at", "f.run")
        }
        None => (Sql::new(SELECT_RUNS).and("FROM runs r WHERE TRUE"), "r.at", "r.seq"),
    };
    for facet in facets.iter().skip(1) {
        // Postgres would turn EXISTS into a join, and sort every match.
        let also = "AND (SELECT 1 FROM run_facets g
                    WHERE g.facet = ? AND g.at = r.at AND g.run = r.seq) IS NOT NULL";
        sql = sql.and_bind(also, facet.text());
    }
    sql.and_some("AND r.state = ?", filter.state.map(|state| state.as_str()))
        .and_some("AND r.origin = ?", filter.origin.map(|origin| origin.as_str()))
        .and_some("AND r.standing = ?", filter.standing.map(|standing| standing.as_str()))
        .and_some(&format!("AND {at} >= ?"), filter.since)
        .and_some(&format!("AND {at} < ?"), filter.until)
        .and_some(&format!("AND ({at}, {seq}) < (?,"), before.map(|place| place.0))
        .and_some("?)", before.map(|place| place.1))
        .and(&format!("ORDER BY {at} DESC, {seq} DESC"))
}
