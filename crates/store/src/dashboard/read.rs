//! The dashboard's queries. Each follows an index to the rows that it returns.

use fabricbench_analysis::compare::period::{Candidate, Period};
use fabricbench_model::tracking::FindingRecord;
use fabricbench_model::{Finding, HostId, RunId, Timestamp};
use serde::de::DeserializeOwned;

use super::Scope;
use crate::runs::SPEC;
use crate::sql::{Sql, key};
use crate::{Result, Store};

/// A column of the latest trend of the curve `c`.
macro_rules! newest {
    ($column:literal) => {
        concat!(
            "(SELECT t.",
            $column,
            " FROM dashboard_trends t WHERE t.scope = c.scope AND t.curve = c.curve
              ORDER BY t.at DESC, t.run DESC LIMIT 1)"
        )
    };
}

/// The latest run of the curve `c`.
const LATEST_RUN: &str = concat!("COALESCE(c.run, ", newest!("run"), ")");

/// Whether the host `h` is an agent of the cluster `$1`.
const IS_MEMBER: &str = "h.transient = 0 AND h.status <> 'retired'
    AND COALESCE(NULLIF(COALESCE(h.assigned_cluster, h.cluster), ''), '(no cluster)') = $1";

/// Names a run's measurements as they now stand. No other run, and no other state, shares it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Revision {
    run: i64,
    measurements: i64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct OpenFinding {
    pub run: RunId,
    pub at: Timestamp,
    pub cluster: Option<String>,
    pub simulated: bool,
    pub finding: Finding,
    /// Of the hosts that it names, in their order.
    pub host_ids: Vec<HostId>,
}

const SELECT_REVISIONS: &str =
    "SELECT id, seq, ok + wrong_data + failed + skipped AS measurements FROM runs";

#[derive(sqlx_macros::FromRow)]
struct RevisionRow {
    id: String,
    seq: i64,
    measurements: i64,
}

fn revision(RevisionRow { id, seq, measurements }: RevisionRow) -> (RunId, Revision) {
    (RunId(id), Revision { run: seq, measurements })
}

#[derive(sqlx_macros::FromRow)]
struct CandidateRow {
    curve: String,
    id: String,
    at: i64,
    host_count: i64,
}

#[derive(sqlx_macros::FromRow)]
struct CurveRow {
    name: String,
    figures: Option<String>,
}

impl Store {
    /// The runs that have ended and have no sums yet, newest first. It reads every run's row.
    pub async fn runs_without_sums(&self) -> Result<Vec<RunId>> {
        let sql = Sql::new(
            "SELECT r.id FROM runs r WHERE r.verdict IS NOT NULL
             AND NOT EXISTS (SELECT 1 FROM dashboard_runs d WHERE d.run = r.seq)
             ORDER BY r.at DESC",
        );
        Ok(sql.column(self.reader()).await?.into_iter().map(RunId).collect())
    }

    pub async fn revision(&self, id: &RunId) -> Result<Revision> {
        let row =
            Sql::new(SELECT_REVISIONS).and_bind("WHERE id = ?", id).optional(self.reader()).await?;
        Ok(revision(row.ok_or_else(|| crate::runs::no_such_run(id))?).1)
    }

    pub async fn stored_digest(&self, revision: Revision) -> Result<Option<String>> {
        let sql = Sql::new("SELECT digest FROM dashboard_runs WHERE run = $1").bind(revision.run);
        Ok(sql.value::<Option<String>>(self.reader()).await?.flatten())
    }

    /// A run's spec, without the cost of reading its hosts.
    pub async fn spec_of(&self, id: &RunId) -> Result<Option<fabricbench_model::Spec>> {
        self.run_document(self.revision(id).await?.run, SPEC).await
    }

    /// The clusters that have results, by name.
    pub async fn summed_clusters(&self) -> Result<Vec<String>> {
        // Steps from one name in the index to the next, where DISTINCT would read every row.
        let sql = Sql::new(format!(
            "WITH RECURSIVE names (name) AS (
                SELECT MIN(cluster) FROM dashboard_curves
                UNION ALL
                SELECT (SELECT MIN(cluster) FROM dashboard_curves WHERE cluster > name)
                FROM names WHERE name IS NOT NULL)
             SELECT name FROM names
             WHERE (SELECT 1 FROM dashboard_curves c
                    WHERE c.scope = 'cluster=' || name AND {LATEST_RUN} IS NOT NULL LIMIT 1) = 1"
        ));
        let mut names: Vec<String> = sql.column(self.reader()).await?;
        names.sort();
        Ok(names)
    }

    /// The name of each curve of a scope, with its latest figures.
    pub async fn summed_curves<N: DeserializeOwned, F: DeserializeOwned>(
        &self,
        scope: Scope<'_>,
    ) -> Result<Vec<(N, F)>> {
        let sql = Sql::new(concat!(
            "SELECT c.body AS name, ",
            newest!("body"),
            " AS figures FROM dashboard_curves c WHERE c.scope = $1"
        ));
        let rows: Vec<CurveRow> = sql.bind(scope.text()).all(self.reader()).await?;
        let rows = rows.into_iter().filter_map(|row| Some((row.name, row.figures?)));
        rows.map(|(name, figures)| {
            Ok((serde_json::from_str(&name)?, serde_json::from_str(&figures)?))
        })
        .collect()
    }

    /// The figures of a curve in its latest runs, newest first.
    pub async fn trend<F: DeserializeOwned>(
        &self,
        scope: Scope<'_>,
        curve: &str,
        limit: u32,
    ) -> Result<Vec<F>> {
        let sql = Sql::new(
            "SELECT body FROM dashboard_trends WHERE scope = $1 AND curve = $2
             ORDER BY at DESC, run DESC LIMIT $3",
        );
        sql.bind(scope.text()).bind(curve).bind(limit).documents(self.reader()).await
    }

    /// The runs that hold the latest result of some curve on some host of a cluster, oldest first.
    pub async fn latest_runs_of(&self, cluster: &str) -> Result<Vec<(RunId, Revision)>> {
        let sql = Sql::new(format!("SELECT DISTINCT {LATEST_RUN} FROM dashboard_curves c"));
        let sql = sql.and_bind("WHERE c.cluster = ?", key(cluster));
        self.revisions(sql).await
    }

    /// Like [`Self::latest_runs_of`], for the agents that are in the cluster now.
    pub async fn latest_runs_of_members(&self, cluster: &str) -> Result<Vec<(RunId, Revision)>> {
        let sql = Sql::new(format!(
            "SELECT DISTINCT {LATEST_RUN} FROM hosts h
             JOIN dashboard_curves c ON c.scope = 'host-id=' || h.id WHERE {IS_MEMBER} AND c.cluster = $1"
        ));
        self.revisions(sql.bind(key(cluster))).await
    }

    pub async fn members_of(&self, cluster: &str) -> Result<Vec<HostId>> {
        let sql = Sql::new(format!("SELECT h.id FROM hosts h WHERE {IS_MEMBER}"));
        Ok(sql.bind(key(cluster)).column(self.reader()).await?.into_iter().map(HostId).collect())
    }

    async fn revisions(&self, numbers: Sql) -> Result<Vec<(RunId, Revision)>> {
        let runs = Vec::from_iter(
            numbers.column::<Option<i64>>(self.reader()).await?.into_iter().flatten(),
        );
        let sql = Sql::new(SELECT_REVISIONS).and("WHERE seq").among(&runs).and("ORDER BY at, seq");
        Ok(sql.all(self.reader()).await?.into_iter().map(revision).collect())
    }

    /// For each curve of a cluster, the runs that hold some host's latest result of it in a period.
    pub async fn candidates_of(&self, cluster: &str, period: Period) -> Result<Vec<Candidate>> {
        let sql = Sql::new(
            "SELECT l.curve, r.id, r.at, r.host_count FROM runs r JOIN (
                SELECT DISTINCT c.curve, CASE WHEN c.run IS NOT NULL AND c.at < $3 THEN c.run ELSE
                    (SELECT t.run FROM dashboard_trends t
                     WHERE t.scope = c.scope AND t.curve = c.curve AND t.at < $3
                     ORDER BY t.at DESC, t.run DESC LIMIT 1) END AS run
                FROM dashboard_curves c WHERE c.cluster = $1 AND c.at >= $2) l ON r.seq = l.run
             WHERE r.at >= $2",
        );
        let sql = sql.bind(key(cluster)).bind(period.since.map_or(i64::MIN, |at| at.0));
        let rows: Vec<CandidateRow> =
            sql.bind(period.until.map_or(i64::MAX, |at| at.0)).all(self.reader()).await?;
        let candidate = |row: CandidateRow| Candidate {
            series: row.curve,
            run: RunId(row.id),
            at: Timestamp(row.at),
            hosts: row.host_count as u32,
        };
        Ok(rows.into_iter().map(candidate).collect())
    }

    /// Newest first.
    #[deprecated = "use `open_finding_records`"]
    pub async fn open_findings(&self) -> Result<Vec<OpenFinding>> {
        let open = |record: FindingRecord| OpenFinding {
            run: record.run,
            at: record.last_seen_at,
            cluster: record.cluster,
            simulated: record.simulated,
            finding: record.finding,
            host_ids: record.in_hosts.into_iter().map(|host| host.id).collect(),
        };
        Ok(self.open_finding_records().await?.into_iter().map(open).collect())
    }
}
