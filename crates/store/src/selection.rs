//! Reads a part of a run's measurements, for analyses that would not fit in memory with them all.

use std::collections::HashMap;

use fabricbench_model::{Case, Measurement, Run, RunId};

use crate::sql::{Sql, key};
use crate::{Detail, Result, Store, taken};

/// Some of the cases that have ever been stored.
#[derive(Debug, Clone)]
pub struct CaseSet(Vec<i64>);

impl Store {
    pub async fn find_cases(
        &self,
        benchmark: &str,
        wanted: impl Fn(&Case) -> bool,
    ) -> Result<CaseSet> {
        let sql = Sql::new("SELECT id, body FROM cases WHERE benchmark = $1").bind(key(benchmark));
        let mut ids = Vec::new();
        for (id, body) in sql.all::<(i64, String)>(self.reader()).await? {
            ids.extend(wanted(&serde_json::from_str(&body)?).then_some(id));
        }
        Ok(CaseSet(ids))
    }

    /// The figures of these cases in a run, on one host or on all.
    pub async fn figures(
        &self,
        id: &RunId,
        cases: &CaseSet,
        host: Option<&str>,
    ) -> Result<Vec<Measurement>> {
        let on_host = "AND EXISTS (SELECT 1 FROM placement_hosts p
                       WHERE p.host = ? AND p.placement_id = m.placement_id)";
        let sql = Sql::new(Detail::Figures.select())
            .and_bind("WHERE m.run = ? AND m.case_id", self.run_row(id).await?.seq)
            .among(&cases.0)
            .and_some(on_host, host.map(key));
        Ok(self.measurements(sql, Detail::Figures).await?.into_iter().map(|(_, one)| one).collect())
    }

    /// The indices that have a measurement, in order.
    pub async fn measured_indices(&self, id: &RunId) -> Result<Vec<u32>> {
        let answer = taken::query(self.run_row(id).await?.seq).optional(self.reader()).await?;
        let mut indices = taken::read(answer)?;
        indices.sort_unstable();
        Ok(indices)
    }

    pub async fn measurements_at(
        &self,
        id: &RunId,
        indices: &[u32],
        detail: Detail,
    ) -> Result<Vec<(u32, Measurement)>> {
        let sql = Sql::new(detail.select())
            .and_bind("WHERE m.run = ? AND m.idx", self.run_row(id).await?.seq)
            .among(&Vec::from_iter(indices.iter().copied().map(i64::from)))
            .and("ORDER BY m.idx");
        self.measurements(sql, detail).await
    }

    /// A run with only the largest size of each curve, and any wrong data.
    pub async fn peaks(&self, id: &RunId, detail: Detail) -> Result<Run> {
        let row = self.run_row(id).await?;
        let cases = Sql::new(
            "SELECT curve_id, size_bytes, id FROM cases
             WHERE id IN (SELECT case_id FROM measurements WHERE run = $1 AND outcome = 'ok')",
        );
        let mut cases: Vec<(i64, Option<i64>, i64)> =
            cases.bind(row.seq).all(self.reader()).await?;
        cases.sort_unstable();
        let largest: HashMap<i64, i64> =
            cases.into_iter().map(|(curve, _, id)| (curve, id)).collect();
        let sql = Sql::new(detail.select())
            .and_bind("WHERE m.run = ? AND (m.outcome = 'wrong-data' OR m.case_id", row.seq)
            .among(&largest.into_values().collect::<Vec<_>>())
            .and(") ORDER BY m.idx");
        let measurements = self.measurements(sql, detail).await?.into_iter().map(|(_, one)| one);
        Ok(Run { measurements: measurements.collect(), ..self.outline_of(&row).await? })
    }
}
