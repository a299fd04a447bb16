//! What the health of hosts rests on, beside their findings.

use std::collections::{HashMap, HashSet};

use fabricbench_model::fleet::{HostStatus, KnownHost};
use fabricbench_model::health::HostFailure;
use fabricbench_model::{HostId, RunId, Timestamp};

use crate::sql::{Sql, key};
use crate::{Change, Result, Store, Tx};

const SELECT_ENROLMENTS: &str = "SELECT id, name, COALESCE(assigned_cluster, cluster) AS cluster, \
    status, seen_at FROM hosts WHERE transient = 0";

/// An enrolled host, without what is slow to read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EnrolledHost {
    pub name: String,
    pub cluster: Option<String>,
    pub is_retired: bool,
    pub seen_at: Timestamp,
}

impl EnrolledHost {
    /// A host that names no cluster stays in the one that its run was filed under.
    pub(crate) fn rename(&self, host: &mut KnownHost) {
        host.name.clone_from(&self.name);
        host.cluster = self.cluster.clone().or(host.cluster.take());
    }
}

#[derive(sqlx_macros::FromRow)]
struct EnrolmentRow {
    id: String,
    name: String,
    cluster: Option<String>,
    status: String,
    seen_at: i64,
}

fn by_id(rows: Vec<EnrolmentRow>) -> HashMap<HostId, EnrolledHost> {
    let entry = |EnrolmentRow { id, name, cluster, status, seen_at }| {
        let is_retired = status == HostStatus::Retired.as_str();
        (HostId(id), EnrolledHost { name, cluster, is_retired, seen_at: Timestamp(seen_at) })
    };
    rows.into_iter().map(entry).collect()
}

#[derive(sqlx_macros::FromRow)]
struct FailureRow {
    host_id: String,
    name: String,
    cluster: Option<String>,
    benchmark: String,
    simulated: i64,
    run: String,
    at: i64,
}

#[derive(sqlx_macros::FromRow)]
struct AttemptRow {
    host_id: String,
    benchmark: String,
}

impl Tx {
    /// Leaves out the hosts that joined for one job.
    pub async fn enrolments(&mut self) -> Result<HashMap<HostId, EnrolledHost>> {
        Ok(by_id(self.all(Sql::new(SELECT_ENROLMENTS)).await?))
    }

    /// Records which benchmarks failed on which hosts in a run, and which ran there with no failure.
    pub async fn note_attempts(
        &mut self,
        id: &RunId,
        at: Timestamp,
        simulated: bool,
        [failed, ran]: [Vec<(&KnownHost, &str)>; 2],
    ) -> Result<()> {
        let ran: HashSet<_> =
            ran.into_iter().map(|(host, benchmark)| (host.id.0.clone(), key(benchmark))).collect();
        let earlier = Sql::new(
            "SELECT host_id, benchmark FROM host_failures WHERE simulated = $1 AND at < $2",
        );
        for row in self.all::<AttemptRow>(earlier.bind(simulated).bind(at)).await? {
            let attempt = (row.host_id, row.benchmark);
            if ran.contains(&attempt) {
                let sql = Sql::new(
                    "DELETE FROM host_failures WHERE host_id = $1 AND benchmark = $2 AND simulated = $3",
                );
                self.execute(sql.bind(attempt.0).bind(attempt.1).bind(simulated)).await?;
                self.announce(Change::Findings);
            }
        }
        let (run, mut seen) = (self.head(id).await?.seq, HashSet::new());
        let failed = failed.into_iter().filter(|(host, name)| seen.insert((&host.id, key(name))));
        let rows = Vec::from_iter(failed.map(|(host, benchmark)| {
            [
                (&host.id).into(),
                key(benchmark).into(),
                simulated.into(),
                host.name.as_str().into(),
                host.cluster.as_deref().into(),
                at.into(),
                run.into(),
            ]
        }));
        let insert =
            "INSERT INTO host_failures (host_id, benchmark, simulated, name, cluster, at, run)";
        let if_later = "ON CONFLICT (host_id, benchmark, simulated) DO UPDATE
            SET name = excluded.name, cluster = excluded.cluster, at = excluded.at, run = excluded.run
            WHERE excluded.at >= host_failures.at";
        if self.insert(insert, rows, if_later).await? > 0 {
            self.announce(Change::Findings);
        }
        Ok(())
    }

    /// Gives an enrolled host the failures that it had under its cluster and name.
    pub(crate) async fn hand_over_failures(&mut self, old: &HostId, new: &HostId) -> Result<()> {
        let moved = Sql::new(
            "UPDATE host_failures SET host_id = $1 WHERE host_id = $2 AND NOT EXISTS (
                SELECT 1 FROM host_failures own WHERE own.host_id = $1
                    AND own.benchmark = host_failures.benchmark
                    AND own.simulated = host_failures.simulated)",
        );
        self.execute(moved.bind(new).bind(old)).await?;
        let rest = Sql::new("DELETE FROM host_failures WHERE host_id = $1");
        self.execute(rest.bind(old)).await.map(drop)
    }
}

impl Store {
    pub(crate) async fn enrolments(&self) -> Result<HashMap<HostId, EnrolledHost>> {
        Ok(by_id(Sql::new(SELECT_ENROLMENTS).all(self.reader()).await?))
    }

    /// Since a time, newest first, under the hosts' present names. Retired hosts are left out.
    pub async fn host_failures(&self, since: Timestamp) -> Result<Vec<HostFailure>> {
        let sql = Sql::new(
            "SELECT f.host_id, COALESCE(h.name, f.name) AS name,
                COALESCE(h.assigned_cluster, h.cluster, f.cluster) AS cluster,
                f.benchmark, f.simulated, r.id AS run, f.at
             FROM host_failures f JOIN runs r ON r.seq = f.run LEFT JOIN hosts h ON h.id = f.host_id
             WHERE f.at >= $1 AND COALESCE(h.status, '') <> 'retired' ORDER BY f.at DESC",
        );
        let rows: Vec<FailureRow> = sql.bind(since).all(self.reader()).await?;
        let failure = |row: FailureRow| HostFailure {
            host: KnownHost { id: HostId(row.host_id), name: row.name, cluster: row.cluster },
            benchmark: row.benchmark,
            simulated: row.simulated != 0,
            run: RunId(row.run),
            at: Timestamp(row.at),
        };
        Ok(rows.into_iter().map(failure).collect())
    }

    /// The agents whose hosts have results.
    pub async fn measured_agents(&self) -> Result<HashSet<HostId>> {
        let sql = Sql::new(
            "SELECT id FROM hosts h WHERE status <> 'retired' AND (SELECT 1 FROM dashboard_trends t
                WHERE t.scope = 'host-id=' || CASE WHEN h.transient = 0 THEN h.id
                    ELSE COALESCE(h.assigned_cluster, h.cluster, '') || '/' || h.name END
                LIMIT 1) IS NOT NULL",
        );
        Ok(sql.column(self.reader()).await?.into_iter().map(HostId).collect())
    }
}
