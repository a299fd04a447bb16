//! What is concluded about a run after it has ended: findings, standing, and baselines.

use std::collections::BTreeMap;

use fabricbench_model::listing::{RunSummary, Standing};
use fabricbench_model::{Finding, HostId, RunId, RunState, Timestamp};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::dictionary::IF_NEW;
use crate::listing::{RunRow, SELECT_RUNS};
use crate::runs::Head;
use crate::sql::{Sql, json, key};
use crate::{Change, Error, Result, Store, Tx};

/// The kind of `run_documents` that holds the gate's report.
const GATE: &str = "gate";
const ASSESSMENTS: &str = "assessments";

/// Some of one cluster's runs that await their review.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Backlog {
    pub cluster: Option<String>,
    /// Later runs are left out.
    pub until: Option<Timestamp>,
    /// Earlier imports are left out.
    pub imports_since: Option<Timestamp>,
}

#[derive(sqlx_macros::FromRow)]
struct HostRow {
    name: String,
    cluster: Option<String>,
    host_id: String,
}

#[derive(sqlx_macros::FromRow)]
struct CountRow {
    cluster: Option<String>,
    count: i64,
}

impl Tx {
    /// Replaces a run's findings, and so marks it as reviewed.
    pub async fn set_findings(&mut self, id: &RunId, findings: &[Finding]) -> Result<()> {
        let head = self.head(id).await?;
        let count = Sql::new("UPDATE runs SET findings = $1 WHERE seq = $2 RETURNING cluster");
        let count = count.bind(findings.len() as i64).bind(head.seq);
        let cluster = self.value::<Option<String>>(count).await?.flatten();
        let mut hosts = BTreeMap::new();
        if !findings.is_empty() {
            let sql = Sql::new("SELECT name, cluster, host_id FROM run_hosts WHERE run = $1");
            let rows: Vec<HostRow> = self.all(sql.bind(head.seq)).await?;
            hosts.extend(rows.into_iter().map(|row| (row.name.clone(), row)));
        }
        let mut rows = Vec::new();
        for (index, finding) in (0u32..).zip(findings) {
            let host = finding.host.as_ref().or(finding.hosts.first());
            let own = host.and_then(|host| hosts.get(&key(host))?.cluster.as_deref());
            let host_id = finding.host.as_ref().map(|name| match hosts.get(&key(name)) {
                Some(row) => HostId(row.host_id.clone()),
                None => HostId::unenrolled(cluster.as_deref(), name),
            });
            rows.push([
                head.seq.into(),
                index.into(),
                head.at.into(),
                own.or(cluster.as_deref()).into(),
                finding.host.as_deref().map(key).into(),
                host_id.as_ref().into(),
                json(finding)?.into(),
            ]);
        }
        self.execute(Sql::new("DELETE FROM findings WHERE run = $1").bind(head.seq)).await?;
        self.announce(Change::Run(id.clone()));
        self.insert("INSERT INTO findings (run, idx, at, cluster, host, host_id, body)", rows, "")
            .await
            .map(drop)
    }

    /// Replaces the gate's report on a run.
    pub async fn set_gate_report(
        &mut self,
        id: &RunId,
        report: &(impl Serialize + Sync),
    ) -> Result<()> {
        let head = self.head(id).await?;
        self.put_document(head, GATE, report).await
    }

    /// Replaces the ratings of a run's curves.
    pub async fn set_assessments(
        &mut self,
        id: &RunId,
        assessments: &(impl Serialize + Sync),
    ) -> Result<()> {
        let head = self.head(id).await?;
        self.put_document(head, ASSESSMENTS, assessments).await
    }

    pub async fn has_gate_report(&mut self, id: &RunId) -> Result<bool> {
        let sql = Sql::new("SELECT run FROM run_documents WHERE run = $1 AND kind = $2");
        let sql = sql.bind(self.head(id).await?.seq).bind(GATE);
        Ok(self.value::<i64>(sql).await?.is_some())
    }

    /// Marks a run as regressed or not, unless someone has accepted it. Returns whether it changed.
    pub async fn set_regressed(&mut self, id: &RunId, regressed: bool) -> Result<bool> {
        let sql = Sql::new(match regressed {
            true => "UPDATE runs SET standing = $1 WHERE id = $2 AND standing IS NULL",
            false => "UPDATE runs SET standing = NULL WHERE id = $2 AND standing = $1",
        });
        self.announce(Change::Run(id.clone()));
        Ok(self.execute(sql.bind(Standing::Regressed.as_str()).bind(id)).await? > 0)
    }

    /// Makes a run's level the new normal.
    pub async fn accept(&mut self, id: &RunId) -> Result<()> {
        let head = self.fit_for_baseline(id).await?;
        let sql = Sql::new("UPDATE runs SET standing = $1 WHERE seq = $2");
        self.announce(Change::Run(id.clone()));
        self.execute(sql.bind(Standing::Accepted.as_str()).bind(head.seq)).await.map(drop)
    }

    pub async fn undo_accept(&mut self, id: &RunId) -> Result<()> {
        let sql = Sql::new("UPDATE runs SET standing = NULL WHERE seq = $1 AND standing = $2");
        let sql = sql.bind(self.head(id).await?.seq).bind(Standing::Accepted.as_str());
        self.announce(Change::Run(id.clone()));
        match self.execute(sql).await? {
            0 => Err(Error::Conflict(format!("run {id} is not accepted"))),
            _ => Ok(()),
        }
    }

    /// Pins a run as the baseline of its cluster for its benchmarks, in place of any other.
    pub async fn pin_baseline(&mut self, id: &RunId) -> Result<()> {
        let head = self.fit_for_baseline(id).await?;
        let replaced = Sql::new(
            "DELETE FROM baselines WHERE run IN (
                SELECT b.run FROM baselines b JOIN runs old ON old.seq = b.run, runs own
                WHERE own.seq = $1 AND COALESCE(old.cluster, '') = COALESCE(own.cluster, '')
                    AND old.benchmarks = own.benchmarks
                    AND (old.origin = 'simulated') = (own.origin = 'simulated'))",
        );
        self.execute(replaced.bind(head.seq)).await?;
        let row = [self.next("pins").await?.into(), head.seq.into()];
        self.insert("INSERT INTO baselines (seq, run)", vec![row], IF_NEW).await.map(drop)
    }

    pub async fn unpin_baseline(&mut self, id: &RunId) -> Result<()> {
        let sql = Sql::new("DELETE FROM baselines WHERE run = $1").bind(self.head(id).await?.seq);
        match self.execute(sql).await? {
            0 => Err(Error::NotFound(format!("run {id} is not pinned"))),
            _ => Ok(()),
        }
    }

    async fn fit_for_baseline(&mut self, id: &RunId) -> Result<Head> {
        let head = self.head(id).await?;
        match head.state {
            RunState::Complete | RunState::Partial => Ok(head),
            state => Err(Error::Conflict(format!(
                "run {id} is {state}: only a complete or partial run can be a baseline"
            ))),
        }
    }
}

impl Store {
    /// Runs that have ended and have not been reviewed, oldest first.
    pub async fn unreviewed(&self, limit: u32) -> Result<Vec<RunSummary>> {
        let sql = Sql::new(SELECT_RUNS)
            .and("FROM runs r WHERE r.findings IS NULL AND r.verdict IS NOT NULL")
            .and_bind("ORDER BY r.at, r.seq LIMIT ?", limit);
        self.summaries(sql).await
    }

    /// Like [`Self::unreviewed`], for a part of one cluster's runs.
    pub async fn unreviewed_in(&self, part: &Backlog, limit: u32) -> Result<Vec<RunSummary>> {
        let sql = Sql::new(SELECT_RUNS)
            .and("FROM runs r WHERE r.findings IS NULL AND r.verdict IS NOT NULL");
        let sql = match &part.cluster {
            Some(cluster) => sql.and_bind("AND r.cluster = ?", key(cluster)),
            None => sql.and("AND r.cluster IS NULL"),
        };
        let sql = sql
            .and_bind("AND r.at <= ?", part.until.map_or(i64::MAX, |time| time.0))
            .and_bind(
                "AND (r.origin <> 'imported' OR r.at >= ?)",
                part.imports_since.map_or(i64::MIN, |time| time.0),
            )
            .and_bind("ORDER BY r.at, r.seq LIMIT ?", limit);
        self.summaries(sql).await
    }

    /// The clusters that have a run which has ended and has not been reviewed.
    pub async fn unreviewed_clusters(&self) -> Result<Vec<Option<String>>> {
        let sql =
            "SELECT DISTINCT cluster FROM runs WHERE findings IS NULL AND verdict IS NOT NULL";
        Sql::new(sql).column(self.reader()).await
    }

    pub async fn findings(&self, id: &RunId) -> Result<Vec<Finding>> {
        let sql = Sql::new("SELECT body FROM findings WHERE run = $1 ORDER BY idx");
        sql.bind(self.run_row(id).await?.seq).documents(self.reader()).await
    }

    /// How many findings each cluster's runs have had since a time, leaving out simulated runs.
    pub async fn finding_counts(&self, since: Timestamp) -> Result<Vec<(Option<String>, i64)>> {
        let sql = Sql::new(
            "SELECT f.cluster, COUNT(*) AS count FROM findings f JOIN runs r ON r.seq = f.run
             WHERE f.at >= $1 AND r.origin <> 'simulated' GROUP BY f.cluster",
        );
        let rows: Vec<CountRow> = sql.bind(since).all(self.reader()).await?;
        Ok(rows.into_iter().map(|row| (row.cluster, row.count)).collect())
    }

    /// The report that [`Tx::set_gate_report`] last stored.
    pub async fn gate_report<T: DeserializeOwned>(&self, id: &RunId) -> Result<Option<T>> {
        self.run_document(self.run_row(id).await?.seq, GATE).await
    }

    /// What [`Tx::set_assessments`] last stored.
    pub async fn assessments<T: DeserializeOwned>(&self, id: &RunId) -> Result<Option<T>> {
        self.run_document(self.run_row(id).await?.seq, ASSESSMENTS).await
    }

    /// The pinned runs, the one that was pinned last first.
    pub async fn baselines(&self) -> Result<Vec<RunSummary>> {
        let from = "FROM baselines b JOIN runs r ON r.seq = b.run ORDER BY b.seq DESC";
        self.summaries(Sql::new(SELECT_RUNS).and(from)).await
    }

    async fn summaries(&self, sql: Sql) -> Result<Vec<RunSummary>> {
        sql.all(self.reader()).await?.iter().map(RunRow::summary).collect()
    }
}
