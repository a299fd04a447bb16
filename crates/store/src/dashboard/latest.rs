//! The latest result of each series in each place, at a cost that does not grow with history.

use std::collections::BTreeMap;

use fabricbench_analysis::hosts::Roster;
use fabricbench_analysis::series::speaks_of_hardware;
use fabricbench_analysis::stats::median;
use fabricbench_analysis::{SeriesKey, headline};
use fabricbench_model::{Bandwidth, Case, HostId, Measurement, Placement, Run, Timestamp};

use crate::dictionary::{content_id, distinct};
use crate::runs::Head;
use crate::sql::{Arg, Sql, json};
use crate::{Change, Result, Store, Tx};

#[derive(Debug, Clone, PartialEq)]
pub struct Latest {
    pub series: SeriesKey,
    /// With the largest size that its run measured.
    pub case: Case,
    pub placement: Placement,
    /// Of the placement's hosts.
    pub host_ids: Vec<HostId>,
    pub cluster: Option<String>,
    pub at: Timestamp,
    /// In the series' metric.
    pub headline: f64,
    /// For a collective, the algorithm bandwidth.
    pub bandwidth: Option<Bandwidth>,
}

#[derive(sqlx_macros::FromRow)]
struct LatestRow {
    at: i64,
    cluster: Option<String>,
    series_id: i64,
    case_id: i64,
    placement_id: i64,
    hosts_id: i64,
    headline: f64,
    bandwidth_gbs: Option<f64>,
}

impl Tx {
    /// Takes the figures of a stored run as the latest, where no later run has given any. A place
    /// that the run measured several times at one size has their median.
    pub async fn note_latest(&mut self, run: &Run) -> Result<()> {
        let (head, roster) = (self.head(&run.info.id).await?, Roster::of(run));
        let mut links: BTreeMap<i64, Vec<(&Measurement, f64)>> = BTreeMap::new();
        let host_ids = |result: &Measurement| {
            Vec::from_iter(result.placement.hosts.iter().map(|name| roster.id(name)))
        };
        for result in run.measurements.iter().filter(|result| speaks_of_hardware(result)) {
            // A link that has slowed to a printed zero must not keep its last good figure.
            let metric = headline::metric_of(result);
            let Some(value) = headline::recorded(metric, result) else { continue };
            let (series, hosts) = (SeriesKey::of(result).key(), json(&host_ids(result))?);
            let cluster = roster.cluster("").filter(|_| result.placement.hosts.is_empty());
            let place = [&*hosts, cluster.unwrap_or_default(), &result.placement.slots()];
            links
                .entry(content_id(&[&[&*series], &place[..]].concat()))
                .or_default()
                .push((result, value));
        }
        let mut rows: Vec<[Arg; 10]> = Vec::new();
        for (link, mut results) in links {
            let largest = results.iter().map(|(result, _)| result.case.size()).max();
            results.retain(|(result, _)| Some(result.case.size()) == largest);
            let (result, _) = results[0];
            let rates = results.iter().filter_map(|(result, _)| Some(result.bandwidth_gbs?.0));
            rows.push([
                link.into(),
                head.seq.into(),
                head.at.into(),
                roster.cluster_of_group(&result.placement.hosts).into(),
                self.document(&SeriesKey::of(result))?.into(),
                self.case(&result.benchmark, &result.case)?.into(),
                self.placement(&result.placement)?.into(),
                self.document(&host_ids(result))?.into(),
                median(results.iter().map(|(_, value)| *value)).into(),
                median(rates).into(),
            ]);
        }
        let insert = "INSERT INTO dashboard_latest (link, run, at, cluster, series_id, case_id,
            placement_id, hosts_id, headline, bandwidth_gbs)";
        let if_later = "ON CONFLICT (link) DO UPDATE
            SET run = excluded.run, at = excluded.at, cluster = excluded.cluster,
                series_id = excluded.series_id, case_id = excluded.case_id,
                placement_id = excluded.placement_id, headline = excluded.headline,
                bandwidth_gbs = excluded.bandwidth_gbs
            WHERE (excluded.at, excluded.run) >= (dashboard_latest.at, dashboard_latest.run)";
        self.insert(insert, rows, if_later).await.map(drop)
    }

    /// Has those runs summed up again whose results become the latest once this one is deleted.
    pub(crate) async fn renew_latest_before(&mut self, deleted: Head) -> Result<()> {
        let sql = Sql::new(
            "DELETE FROM dashboard_runs WHERE run IN (
                 SELECT (SELECT t.run FROM dashboard_trends t
                         WHERE t.scope = c.scope AND t.curve = c.curve AND t.run <> $1
                         ORDER BY t.at DESC, t.run DESC LIMIT 1)
                 FROM dashboard_curves c WHERE c.run = $1 OR c.run IS NULL)",
        );
        if self.execute(sql.bind(deleted.seq)).await? > 0 {
            self.announce(Change::Sums);
        }
        Ok(())
    }
}

impl Store {
    /// The newest `limit` of those measured since a time, newest first.
    pub async fn latest(&self, since: Timestamp, limit: u32) -> Result<Vec<Latest>> {
        let sql = Sql::new(
            "SELECT l.at, l.cluster, l.series_id, l.case_id, l.placement_id, l.hosts_id, l.headline,
                    l.bandwidth_gbs
             FROM runs r JOIN dashboard_latest l ON l.run = r.seq
             WHERE r.at >= $1 ORDER BY r.at DESC LIMIT $2",
        );
        let rows: Vec<LatestRow> = sql.bind(since).bind(limit).all(self.reader()).await?;
        let ids = |column: fn(&LatestRow) -> i64| distinct(rows.iter().map(column));
        let cases = self.cases(ids(|row| row.case_id)).await?;
        let series = self.entries::<SeriesKey>("documents", ids(|row| row.series_id)).await?;
        let hosts = self.entries::<Vec<HostId>>("documents", ids(|row| row.hosts_id)).await?;
        let placements =
            self.entries::<Placement>("placements", ids(|row| row.placement_id)).await?;
        let latest = |row: LatestRow| {
            Ok(Latest {
                series: series.get(row.series_id)?.clone(),
                case: cases.get(row.case_id)?.1.clone(),
                placement: placements.get(row.placement_id)?.clone(),
                host_ids: hosts.get(row.hosts_id)?.clone(),
                cluster: row.cluster,
                at: Timestamp(row.at),
                headline: row.headline,
                bandwidth: row.bandwidth_gbs.map(Bandwidth),
            })
        };
        rows.into_iter().map(latest).collect()
    }
}
