//! Reads a part of a run's measurements, for analyses that would not fit in memory with them all.

use std::collections::HashMap;

use fabricbench_model::{Bytes, Case, Measurement, Run, RunId};

use crate::dictionary::CaseRow;
use crate::sql::{Sql, key};
use crate::{Detail, Result, Store, taken};

/// Some of the cases that have ever been stored.
#[derive(Debug, Clone)]
pub struct CaseSet(Vec<i64>);

#[derive(sqlx_macros::FromRow)]
struct SizeRow {
    curve_id: i64,
    size_bytes: Option<i64>,
    id: i64,
}

impl Store {
    pub async fn find_cases(
        &self,
        benchmark: &str,
        wanted: impl Fn(&Case) -> bool,
    ) -> Result<CaseSet> {
        let sql = Sql::new("SELECT id, benchmark, body FROM cases WHERE benchmark = $1")
            .bind(key(benchmark));
        let mut ids = Vec::new();
        for CaseRow { id, body, .. } in sql.all(self.reader()).await? {
            ids.extend(wanted(&serde_json::from_str(&body)?).then_some(id));
        }
        Ok(CaseSet(ids))
    }

    /// The figures of these cases in a run, on all hosts or on the one that had this name in it.
    pub async fn figures(
        &self,
        id: &RunId,
        cases: &CaseSet,
        host: Option<&str>,
    ) -> Result<Vec<Measurement>> {
        let on_host = "AND EXISTS (SELECT 1 FROM placement_hosts p
                       WHERE p.host = ? AND p.placement_id = m.placement_id)";
        let row = self.run_row(id).await?;
        let sql = Sql::new(Detail::Figures.select())
            .and_bind("WHERE m.run = ? AND m.case_id", row.seq)
            .among(&cases.0)
            .and_some(on_host, host.map(key));
        Ok(self
            .measurements(&row, sql, Detail::Figures)
            .await?
            .into_iter()
            .map(|(_, measurement)| measurement)
            .collect())
    }

    /// The indices that have a measurement, in order.
    pub async fn measured_indices(&self, id: &RunId) -> Result<Vec<u32>> {
        let answer = taken::query(self.run_row(id).await?.seq).value(self.reader()).await?;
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
        let row = self.run_row(id).await?;
        let sql = Sql::new(detail.select())
            .and_bind("WHERE m.run = ? AND m.idx", row.seq)
            .among(&Vec::from_iter(indices.iter().copied().map(i64::from)))
            .and("ORDER BY m.idx");
        self.measurements(&row, sql, detail).await
    }

    /// A run with only the largest size of each curve, and any wrong data.
    pub async fn peaks(&self, id: &RunId, detail: Detail) -> Result<Run> {
        self.thinned(id, detail, None).await
    }

    /// Its [peaks](Self::peaks), and one in so many of its other good results: the same ones in every
    /// run, spread over all cases and places.
    pub async fn thinned(&self, id: &RunId, detail: Detail, one_in: Option<u32>) -> Result<Run> {
        // The ids are hashes of 64 bits, whose whole sum would overflow.
        let sample = "OR (m.outcome = 'ok' AND (m.case_id / 2 + m.placement_id / 2) % ? = 0)";
        let row = self.run_row(id).await?;
        let cases = Sql::new(
            "SELECT curve_id, size_bytes, id FROM cases
             WHERE id IN (SELECT case_id FROM measurements WHERE run = $1 AND outcome = 'ok')",
        );
        let mut cases: Vec<SizeRow> = cases.bind(row.seq).all(self.reader()).await?;
        cases.sort_unstable_by_key(|case| (case.size_bytes, case.id));
        let largest: HashMap<i64, i64> =
            cases.into_iter().map(|case| (case.curve_id, case.id)).collect();
        let sql = Sql::new(detail.select())
            .and_bind("WHERE m.run = ? AND (m.outcome = 'wrong-data' OR m.case_id", row.seq)
            .among(&largest.into_values().collect::<Vec<_>>())
            .and_some(sample, one_in.map(i64::from))
            .and(") ORDER BY m.idx");
        let measurements = self
            .measurements(&row, sql, detail)
            .await?
            .into_iter()
            .map(|(_, measurement)| measurement);
        Ok(Run { measurements: measurements.collect(), ..self.outline_of(&row).await? })
    }

    /// About the memory that it takes to read a run, with room for a report or a file made of it.
    pub async fn memory_of(&self, id: &RunId, detail: Detail) -> Result<Bytes> {
        let bulk = match detail {
            Detail::Figures => "",
            _ => "+ 8 * COALESCE(OCTET_LENGTH(parts), 0) + 5 * COALESCE(OCTET_LENGTH(samples), 0)",
        };
        let sql = Sql::new("SELECT CAST(COALESCE(SUM(CAST(2000 AS BIGINT)").and(bulk).and_bind(
            "), 0) AS BIGINT) FROM measurements WHERE run = ?",
            self.run_row(id).await?.seq,
        );
        Ok(Bytes(sql.value::<i64>(self.reader()).await?.unwrap_or(0) as u64))
    }
}
