//! A run's life: creation, changes of state, and deletion.

use std::collections::BTreeSet;

use fabricbench_model::listing::Standing;
use fabricbench_model::{HostId, Labels, Run, RunHost, RunId, RunInfo, RunState, Timestamp};
use serde::Serialize;

use crate::dictionary::IF_NEW;
use crate::listing::Facet;
use crate::sql::{Sql, json, key};
use crate::{Change, Error, Result, Tx};

/// Kinds of `run_documents`.
pub(crate) const SPEC: &str = "spec";
pub(crate) const MEANINGS: &str = "meanings";
pub(crate) const PLAN: &str = "plan";

/// What writes need to know about a run.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Head {
    pub seq: i64,
    pub at: Timestamp,
    pub state: RunState,
}

#[derive(sqlx_macros::FromRow)]
struct HeadRow {
    seq: i64,
    at: i64,
    body: String,
}

pub(crate) fn no_such_run(id: &RunId) -> Error {
    Error::NotFound(format!("there is no run `{id}`"))
}

impl Tx {
    /// Stores a run, ended or not, with whatever measurements it has. If it has no start, `now`
    /// gives its place in history. Whether it is simulated is decided here, for good.
    pub async fn create_run(&mut self, run: &Run, now: Timestamp) -> Result<()> {
        let id = &run.info.id;
        if self.has_run(id).await? {
            return Err(Error::Conflict(format!("a run with the id `{id}` is already stored")));
        }
        let at = run.info.started_at.unwrap_or(now);
        let head = Head { seq: self.next("runs").await?, at, state: run.info.state };
        let mut info = RunInfo { started_at: Some(at), ..run.info.clone() };
        info.origin.kind = run.origin_kind();
        let benchmarks = named_benchmarks(run);
        let row = Sql::new(
            "INSERT INTO runs (seq, id, at, state, origin, cluster, host_count, benchmarks, body)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        );
        let row = row.bind(head.seq).bind(id).bind(at).bind(info.state.as_str());
        let row = row.bind(info.origin.kind.as_str()).bind(sole_cluster(run).map(key));
        let row = row.bind(run.hosts.len() as i64).bind(json(&benchmarks)?).bind(json(&info)?);
        self.execute(row).await?;
        self.heads.insert(id.clone(), head);
        let host_ids = self.identify(run).await?;
        self.add_hosts(head, run, &host_ids).await?;
        self.add_facets(head, facets(run, &host_ids, &benchmarks)).await?;
        if !run.meanings.is_empty() {
            self.put_document(head, MEANINGS, &run.meanings).await?;
        }
        if let Some(spec) = &run.spec {
            self.put_document(head, SPEC, spec).await?;
        }
        for (index, measurement) in (0..).zip(&run.measurements) {
            self.add_measurement(head.seq, index, measurement).await?;
        }
        self.announce(Change::Run(id.clone()));
        if info.state.has_ended() {
            self.conclude(head, info).await?;
        }
        Ok(())
    }

    /// Moves a run on, or with its present state changes only its reason. A run that has ended
    /// stays as it is. Returns the run as it now stands.
    pub async fn set_state(
        &mut self,
        id: &RunId,
        state: RunState,
        reason: Option<String>,
        now: Timestamp,
    ) -> Result<RunInfo> {
        let (head, mut info) = self.info(id).await?;
        if head.state.has_ended() {
            return Ok(info);
        }
        if (head.state, state) == (RunState::Queued, RunState::Running) {
            info.started_at = Some(now);
        }
        info.state = state;
        info.reason = reason;
        info.finished_at = state.has_ended().then_some(now);
        self.put_info(head, &info).await?;
        if state.has_ended() {
            self.conclude(head, info.clone()).await?;
        }
        Ok(info)
    }

    pub async fn set_note(&mut self, id: &RunId, note: Option<String>) -> Result<()> {
        let (head, mut info) = self.info(id).await?;
        info.tags.note = note;
        self.put_info(head, &info).await
    }

    pub async fn set_labels(&mut self, id: &RunId, labels: Labels) -> Result<()> {
        let (head, mut info) = self.info(id).await?;
        for (key, value) in &info.tags.labels {
            let sql = Sql::new("DELETE FROM run_facets WHERE facet = $1 AND run = $2");
            self.execute(sql.bind(Facet::Label(key, value).text()).bind(head.seq)).await?;
        }
        let facets = labels.iter().map(|(key, value)| Facet::Label(key, value).text());
        self.add_facets(head, facets.collect()).await?;
        info.tags.labels = labels;
        self.put_info(head, &info).await
    }

    /// Stores a run that has ended anew, as under another date or cluster. What was derived from it
    /// is made again. It stays pinned or accepted.
    pub async fn replace_run(&mut self, run: &Run, now: Timestamp) -> Result<()> {
        let (id, old) = (&run.info.id, self.head(&run.info.id).await?);
        let pin = Sql::new("SELECT seq FROM baselines WHERE run = $1").bind(old.seq);
        let is_pinned = self.value::<i64>(pin).await?.is_some();
        let accepted = Sql::new("SELECT seq FROM runs WHERE seq = $1 AND standing = $2");
        let accepted = accepted.bind(old.seq).bind(Standing::Accepted.as_str());
        let is_accepted = self.value::<i64>(accepted).await?.is_some();
        self.remove_run(id).await?;
        self.create_run(run, now).await?;
        if is_accepted {
            self.accept(id).await?;
        }
        if is_pinned { self.pin_baseline(id).await } else { Ok(()) }
    }

    /// Deletes a run that has ended, with all that was derived from it.
    pub async fn delete_run(&mut self, id: &RunId) -> Result<()> {
        self.remove_run(id).await?;
        self.execute(Sql::new("DELETE FROM idempotency_keys WHERE run_id = $1").bind(id))
            .await
            .map(drop)
    }

    async fn remove_run(&mut self, id: &RunId) -> Result<()> {
        let head = self.head(id).await?;
        if !head.state.has_ended() {
            return Err(Error::Conflict(format!("run {id} has not ended: cancel it first")));
        }
        self.renew_latest_before(head).await?;
        self.execute(Sql::new("DELETE FROM measurements WHERE run = $1").bind(head.seq)).await?;
        self.execute(Sql::new("DELETE FROM runs WHERE seq = $1").bind(head.seq)).await?;
        self.heads.remove(id);
        self.announce(Change::Run(id.clone()));
        Ok(())
    }

    pub async fn has_run(&mut self, id: &RunId) -> Result<bool> {
        match self.head(id).await {
            Err(Error::NotFound(_)) => Ok(false),
            found => found.map(|_| true),
        }
    }

    pub(crate) async fn head(&mut self, id: &RunId) -> Result<Head> {
        if let Some(head) = self.heads.get(id) {
            return Ok(*head);
        }
        Ok(self.info(id).await?.0)
    }

    pub(crate) async fn info(&mut self, id: &RunId) -> Result<(Head, RunInfo)> {
        let sql = Sql::new("SELECT seq, at, body FROM runs WHERE id = $1").bind(id);
        let HeadRow { seq, at, body } = self.optional(sql).await?.ok_or_else(|| no_such_run(id))?;
        let info: RunInfo = serde_json::from_str(&body)?;
        let head = Head { seq, at: Timestamp(at), state: info.state };
        self.heads.insert(id.clone(), head);
        Ok((head, info))
    }

    pub(crate) async fn put_info(&mut self, head: Head, info: &RunInfo) -> Result<()> {
        let sql = Sql::new("UPDATE runs SET state = $1, body = $2 WHERE seq = $3");
        self.execute(sql.bind(info.state.as_str()).bind(json(info)?).bind(head.seq)).await?;
        self.heads.insert(info.id.clone(), Head { state: info.state, ..head });
        self.announce(Change::Run(info.id.clone()));
        Ok(())
    }

    pub(crate) async fn put_document(
        &mut self,
        head: Head,
        kind: &str,
        document: &(impl Serialize + Sync),
    ) -> Result<()> {
        let sql = Sql::new(
            "INSERT INTO run_documents (run, kind, body) VALUES ($1, $2, $3)
             ON CONFLICT (run, kind) DO UPDATE SET body = excluded.body",
        );
        self.execute(sql.bind(head.seq).bind(kind).bind(json(document)?)).await.map(drop)
    }

    async fn add_hosts(&mut self, head: Head, run: &Run, ids: &[HostId]) -> Result<()> {
        let mut rows = Vec::new();
        for ((index, host), id) in (0u32..).zip(&run.hosts).zip(ids) {
            let inventory =
                host.inventory.as_ref().map(|inventory| self.document(inventory)).transpose()?;
            rows.push([
                head.seq.into(),
                index.into(),
                key(&host.name).into(),
                run.cluster_of(host).map(key).into(),
                id.into(),
                inventory.into(),
                json(&RunHost { inventory: None, enrolled_as: None, ..host.clone() })?.into(),
            ]);
        }
        let insert = "INSERT INTO run_hosts (run, idx, name, cluster, host_id, inventory_id, body)";
        self.insert(insert, rows, "").await?;
        self.note_host_names(head).await
    }

    async fn add_facets(&mut self, head: Head, facets: BTreeSet<String>) -> Result<()> {
        let rows = facets.into_iter().map(|facet| [facet.into(), head.at.into(), head.seq.into()]);
        self.insert("INSERT INTO run_facets (facet, at, run)", rows.collect(), IF_NEW)
            .await
            .map(drop)
    }

    /// Sums up a run that has just ended, and drops what only resuming needs.
    async fn conclude(&mut self, head: Head, info: RunInfo) -> Result<()> {
        self.forget_indices(head.seq);
        self.flush_measurements().await?;
        self.flush_entries().await?;
        // Steps from one case in the index to the next, where DISTINCT would read every row.
        let measured = Sql::new(
            "WITH RECURSIVE found (id) AS (
                SELECT (SELECT case_id FROM measurements WHERE run = $1 ORDER BY case_id LIMIT 1)
                UNION ALL
                SELECT (SELECT case_id FROM measurements WHERE run = $1 AND case_id > found.id
                        ORDER BY case_id LIMIT 1)
                FROM found WHERE found.id IS NOT NULL)
             SELECT DISTINCT benchmark FROM cases WHERE id IN (SELECT id FROM found)",
        );
        let measured = BTreeSet::from_iter(self.column::<String>(measured.bind(head.seq)).await?);
        let facets = measured.iter().map(|name| Facet::Benchmark(name).text()).collect();
        self.add_facets(head, facets).await?;

        self.announce(Change::Ended(info.id.clone()));
        let outline = Run { measurements: self.endings(head.seq).await?, ..Run::new(info) };
        let summary = Sql::new("UPDATE runs SET")
            .and_some("benchmarks = ?,", (!measured.is_empty()).then_some(json(&measured)?))
            .and_bind("verdict = ?", outline.verdict().as_str())
            .and_bind("WHERE seq = ?", head.seq);
        self.execute(summary).await?;

        let plan = Sql::new("DELETE FROM run_documents WHERE run = $1 AND kind = $2");
        self.execute(plan.bind(head.seq).bind(PLAN)).await?;
        let progress = Sql::new("DELETE FROM run_progress WHERE run = $1");
        self.execute(progress.bind(head.seq)).await.map(drop)
    }
}

/// The run's tag, or else the cluster that all its hosts are in.
pub(crate) fn sole_cluster(run: &Run) -> Option<&str> {
    let first =
        run.hosts.first().map_or(run.info.tags.cluster.as_deref(), |host| run.cluster_of(host));
    first.filter(|_| run.hosts.iter().all(|host| run.cluster_of(host) == first))
}

/// The benchmarks and presets that the spec names.
fn named_benchmarks(run: &Run) -> BTreeSet<&str> {
    run.spec.iter().flat_map(|spec| spec.names()).map(String::as_str).collect()
}

fn facets(run: &Run, host_ids: &[HostId], benchmarks: &BTreeSet<&str>) -> BTreeSet<String> {
    let tags = &run.info.tags;
    let clusters = run.hosts.iter().filter_map(|host| run.cluster_of(host));
    (clusters.chain(tags.cluster.as_deref()).map(Facet::Cluster))
        .chain(run.hosts.iter().map(|host| Facet::Host(&host.name)))
        .chain(host_ids.iter().map(Facet::HostId))
        .chain(benchmarks.iter().map(|name| Facet::Benchmark(name)))
        .chain(tags.commit.as_deref().map(Facet::Commit))
        .chain(tags.labels.iter().map(|(key, value)| Facet::Label(key, value)))
        .map(Facet::text)
        .collect()
}
