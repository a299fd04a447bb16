//! Findings as they belong to parts, with their state and history.

use std::collections::{HashMap, HashSet};

use fabricbench_model::listing::Page;
use fabricbench_model::tracking::{FindingFilter, FindingRecord, FindingState, Tracked};
use fabricbench_model::{FindingId, FindingKind, HostId, RunId, Timestamp};

use crate::dictionary::IF_NEW;
use crate::health::EnrolledHost;
use crate::sql::{Sql, json, key};
use crate::{Change, Error, Result, Store, Tx};

const SELECT_TRACKED: &str = "SELECT body, trail FROM finding_records";

#[derive(sqlx_macros::FromRow)]
struct TrackedRow {
    body: String,
    trail: String,
}

impl TrackedRow {
    fn tracked(self, hosts: &Enrolled) -> Result<Tracked> {
        let record = with_present_names(serde_json::from_str(&self.body)?, hosts);
        Ok(Tracked { record, trail: serde_json::from_str(&self.trail)? })
    }
}

#[derive(sqlx_macros::FromRow)]
struct KeyRow {
    seq: i64,
    device: Option<String>,
    host_id: Option<String>,
}

type Enrolled = HashMap<HostId, EnrolledHost>;

fn with_present_names(mut record: FindingRecord, hosts: &Enrolled) -> FindingRecord {
    for host in &mut record.in_hosts {
        hosts.get(&host.id).into_iter().for_each(|enrolled| enrolled.rename(host));
    }
    record.name_hosts();
    record
}

fn no_such_finding(id: &FindingId) -> Error {
    Error::NotFound(format!("there is no finding `{id}`: `fabricbench findings list` has the ids"))
}

fn by_id(id: &FindingId) -> Result<Sql> {
    let seq: i64 = id.as_str().parse().map_err(|_| no_such_finding(id))?;
    Ok(Sql::new(SELECT_TRACKED).and_bind("WHERE seq = ?", seq))
}

impl Tx {
    pub async fn tracked(&mut self, id: &FindingId) -> Result<Tracked> {
        let row: Option<TrackedRow> = self.optional(by_id(id)?).await?;
        row.ok_or_else(|| no_such_finding(id))?.tracked(&self.enrolments().await?)
    }

    /// The findings that a run of this time may change, oldest first: those about one of these
    /// hosts or devices, and those that name no host.
    pub async fn findings_about(
        &mut self,
        at: Timestamp,
        hosts: &HashSet<HostId>,
        devices: &HashSet<String>,
    ) -> Result<Vec<Tracked>> {
        let keys = Sql::new(
            "SELECT f.seq, f.device, h.host_id FROM finding_records f
             LEFT JOIN finding_hosts h ON h.finding = f.seq WHERE f.live_until >= $1",
        );
        let mut keys: Vec<KeyRow> = self.all(keys.bind(at)).await?;
        keys.retain(|row| {
            row.device.as_ref().is_some_and(|device| devices.contains(device))
                || row.host_id.as_deref().is_none_or(|id| hosts.contains(&id.into()))
        });
        let wanted = crate::dictionary::distinct(keys.iter().map(|row| row.seq));
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let sql = Sql::new(SELECT_TRACKED).and("WHERE seq").among(&wanted).and("ORDER BY seq");
        let (rows, enrolled): (Vec<TrackedRow>, _) =
            (self.all(sql).await?, self.enrolments().await?);
        rows.into_iter().map(|row| row.tracked(&enrolled)).collect()
    }

    /// Stores a finding. A new one gets its id.
    pub async fn put_tracked(&mut self, tracked: &mut Tracked) -> Result<()> {
        let Tracked { record, trail } = tracked;
        if record.id.as_str().is_empty() {
            record.id = FindingId(self.next("findings").await?.to_string());
        }
        let seq: i64 = record.id.as_str().parse().map_err(|_| no_such_finding(&record.id))?;
        let is_over = record.state == FindingState::Resolved;
        let live_until = record.closed_at.filter(|_| is_over).unwrap_or(Timestamp(i64::MAX));
        let identity = &record.finding.identity;
        let is_named = record.finding.kind != FindingKind::Undetermined;
        let folded = |text: &Option<String>| {
            text.as_ref().filter(|_| is_named).map(|text| key(&text.to_lowercase()))
        };
        let row = [
            seq.into(),
            record.state.as_str().into(),
            live_until.into(),
            record.cluster.as_deref().map(key).into(),
            trail.device.as_deref().into(),
            folded(&identity.serial).into(),
            folded(&identity.uuid).into(),
            json(record)?.into(),
            json(trail)?.into(),
        ];
        self.insert(
            "INSERT INTO finding_records
                (seq, state, live_until, cluster, device, serial, uuid, body, trail)",
            vec![row],
            "ON CONFLICT (seq) DO UPDATE SET state = excluded.state,
                live_until = excluded.live_until, cluster = excluded.cluster,
                device = excluded.device, serial = excluded.serial, uuid = excluded.uuid,
                body = excluded.body, trail = excluded.trail",
        )
        .await?;
        self.execute(Sql::new("DELETE FROM finding_hosts WHERE finding = $1").bind(seq)).await?;
        let hosts = record.in_hosts.iter();
        let hosts = hosts
            .map(|host| [seq.into(), (&host.id).into(), host.cluster.as_deref().map(key).into()]);
        self.announce(Change::Findings);
        self.insert(
            "INSERT INTO finding_hosts (finding, host_id, cluster)",
            hosts.collect(),
            IF_NEW,
        )
        .await
        .map(drop)
    }

    /// Gives an enrolled host the findings that it had under its cluster and name.
    pub(crate) async fn hand_over_findings(&mut self, old: &HostId, new: &HostId) -> Result<()> {
        let sql = Sql::new(SELECT_TRACKED)
            .and_bind("WHERE seq IN (SELECT finding FROM finding_hosts WHERE host_id = ?)", old);
        for row in self.all::<TrackedRow>(sql).await? {
            let mut tracked = row.tracked(&Enrolled::new())?;
            tracked.change_host_id(old, new);
            self.put_tracked(&mut tracked).await?;
        }
        Ok(())
    }

    /// Notes that the findings which an earlier release stored for a run have their records.
    /// Returns whether they had none.
    pub async fn mark_tracked(&mut self, id: &RunId) -> Result<bool> {
        let sql = Sql::new("DELETE FROM untracked_runs WHERE run = $1");
        let sql = sql.bind(self.head(id).await?.seq);
        Ok(self.execute(sql).await? > 0)
    }
}

impl Store {
    pub async fn tracked(&self, id: &FindingId) -> Result<Tracked> {
        let row: Option<TrackedRow> = by_id(id)?.optional(self.reader()).await?;
        row.ok_or_else(|| no_such_finding(id))?.tracked(&self.enrolments().await?)
    }

    /// The newest first. `cursor` is the `next` of the page before.
    pub async fn finding_records(
        &self,
        filter: &FindingFilter,
        cursor: Option<&str>,
        limit: u32,
    ) -> Result<Page<FindingRecord>> {
        let before = cursor.map(str::parse::<i64>).transpose().map_err(|_| {
            Error::Invalid("the cursor is not one that this list gave: start again".to_owned())
        })?;
        let mut sql = Sql::new("SELECT body FROM finding_records f WHERE 1 = 1")
            .and_some("AND f.seq < ?", before)
            .and_some("AND f.state = ?", filter.state.map(FindingState::as_str))
            .and_some(
                "AND (f.serial = ? OR f.uuid = ?)",
                filter.part.as_ref().map(|part| key(&part.to_lowercase())),
            )
            .and_some(
                "AND EXISTS (SELECT 1 FROM finding_records own
                    LEFT JOIN finding_hosts fh ON fh.finding = own.seq
                    LEFT JOIN hosts h ON h.id = fh.host_id
                    WHERE own.seq = f.seq AND ? = CASE WHEN fh.host_id IS NULL THEN own.cluster
                        ELSE COALESCE(h.assigned_cluster, h.cluster, fh.cluster) END)",
                filter.cluster.as_deref().map(key),
            );
        if let Some(ids) = &filter.host_ids {
            sql = sql.and("AND f.seq IN (SELECT finding FROM finding_hosts WHERE 1 = 0");
            sql = ids.iter().fold(sql, |sql, id| sql.and_bind("OR host_id = ?", id)).and(")");
        }
        let sql = sql.and_bind("ORDER BY f.seq DESC LIMIT ?", i64::from(limit) + 1);
        let mut items: Vec<FindingRecord> = sql.documents(self.reader()).await?;
        let has_more = items.len() > limit as usize;
        items.truncate(limit as usize);
        let next = items.last().filter(|_| has_more).map(|last| last.id.to_string());
        if !items.is_empty() {
            let hosts = self.enrolments().await?;
            items = items.into_iter().map(|record| with_present_names(record, &hosts)).collect();
        }
        Ok(Page { items, next })
    }

    /// All that are open, newest first.
    pub async fn open_finding_records(&self) -> Result<Vec<FindingRecord>> {
        let filter = FindingFilter { state: Some(FindingState::Open), ..FindingFilter::default() };
        Ok(self.finding_records(&filter, None, u32::MAX).await?.items)
    }

    /// Whether any finding could change when a host's inventory does.
    pub async fn has_live_findings(&self) -> Result<bool> {
        let sql = Sql::new("SELECT seq FROM finding_records WHERE live_until = $1 LIMIT 1");
        Ok(sql.bind(i64::MAX).value::<i64>(self.reader()).await?.is_some())
    }

    /// The runs whose findings an earlier release stored and that have no records yet, oldest first.
    pub async fn untracked_runs(&self, limit: u32) -> Result<Vec<RunId>> {
        let sql = Sql::new(
            "SELECT r.id FROM untracked_runs u JOIN runs r ON r.seq = u.run
             ORDER BY r.at, r.seq LIMIT $1",
        );
        Ok(sql.bind(limit).column(self.reader()).await?.into_iter().map(RunId).collect())
    }
}
