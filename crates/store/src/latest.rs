//! The latest bandwidth of each link, at a cost that does not grow with history.

use std::collections::BTreeMap;

use fabricbench_model::{
    Bandwidth, Case, Flag, Measurement, OriginKind, Outcome, Placement, Run, Timestamp,
};

use crate::dictionary::{curve_id, distinct};
use crate::sql::Sql;
use crate::{Result, Store, Tx};

#[derive(Debug, Clone, PartialEq)]
pub struct Latest {
    pub benchmark: String,
    /// With the largest size that its run measured.
    pub case: Case,
    pub placement: Placement,
    pub cluster: Option<String>,
    pub at: Timestamp,
    pub bandwidth: Bandwidth,
}

/// The bandwidth, if it says something about hardware.
fn real_bandwidth(one: &Measurement) -> Option<Bandwidth> {
    let unreal = [Flag::Simulated, Flag::SharedGpu, Flag::SingleRank, Flag::Biased];
    let is_real = one.outcome == Outcome::Ok && !unreal.iter().any(|flag| one.has(*flag));
    one.bandwidth_gbs.filter(|rate| is_real && rate.0.is_finite())
}

impl Tx {
    /// Takes the figures of a stored run as the latest, where no later run has given any.
    pub async fn note_latest(&mut self, run: &Run) -> Result<()> {
        if run.info.origin.kind == OriginKind::Simulated {
            return Ok(());
        }
        let head = self.head(&run.info.id).await?;
        let mut largest = BTreeMap::new();
        for one in &run.measurements {
            let Some(rate) = real_bandwidth(one) else { continue };
            let series = (self.placement(&one.placement)?, curve_id(&one.benchmark, &one.case)?);
            let kept = largest.entry(series).or_insert((one, rate));
            if one.case.size() >= kept.0.case.size() {
                *kept = (one, rate);
            }
        }
        let mut rows = Vec::new();
        for ((placement, curve), (one, rate)) in largest {
            let case = self.case(&one.benchmark, &one.case)?;
            let ids = [placement, curve, case, head.seq, head.at.0].map(Into::into);
            let [placement, curve, case, run, at] = ids;
            rows.push([placement, curve, case, run, at, rate.0.into()]);
        }
        let if_later = "ON CONFLICT (placement_id, curve_id) DO UPDATE
            SET case_id = excluded.case_id, run = excluded.run, at = excluded.at,
                bandwidth_gbs = excluded.bandwidth_gbs
            WHERE excluded.at >= latest.at";
        self.insert("INSERT INTO latest", rows, if_later).await.map(drop)
    }
}

impl Store {
    /// The newest `limit` of those measured since a time, newest first.
    pub async fn latest(&self, since: Timestamp, limit: u32) -> Result<Vec<Latest>> {
        let sql = Sql::new(
            "SELECT l.case_id, l.placement_id, r.cluster, l.at, l.bandwidth_gbs
             FROM runs r JOIN latest l ON l.run = r.seq WHERE r.at >= $1 ORDER BY r.at DESC LIMIT $2",
        );
        type Row = (i64, i64, Option<String>, i64, f64);
        let rows: Vec<Row> = sql.bind(since).bind(limit).all(self.reader()).await?;
        let cases = self.cases(distinct(rows.iter().map(|row| row.0))).await?;
        let placements = distinct(rows.iter().map(|row| row.1));
        let placements = self.entries::<Placement>("placements", placements).await?;
        let latest = |(case, placement, cluster, at, rate): Row| {
            let (benchmark, case) = cases.get(case)?.clone();
            let placement = placements.get(placement)?.clone();
            Ok(Latest {
                benchmark,
                case,
                placement,
                cluster,
                at: Timestamp(at),
                bandwidth: Bandwidth(rate),
            })
        };
        rows.into_iter().map(latest).collect()
    }
}
