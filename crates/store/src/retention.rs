//! Drops the samples of old runs. Medians, percentiles and bandwidths stay.

use fabricbench_model::{Part, RunId, Timestamp};

use crate::sql::{Sql, json};
use crate::{Result, Store, Tx};

const CAVEAT: &str = "The samples were dropped for their age; the figures are as they were.";
/// In one transaction, so that agents' results never wait long.
const ROWS_AT_ONCE: u32 = 2000;

#[derive(sqlx_macros::FromRow)]
struct OldRun {
    seq: i64,
    id: String,
}

#[derive(sqlx_macros::FromRow)]
struct PartsRow {
    idx: i64,
    parts: Option<String>,
}

impl Store {
    /// Thins every reviewed run from before a time, but pinned baselines. Returns how many.
    pub async fn thin_samples(&self, before: Timestamp) -> Result<usize> {
        let old = Sql::new(
            "SELECT seq, id FROM runs WHERE thinned = 0 AND at < $1 AND findings IS NOT NULL
                AND seq NOT IN (SELECT run FROM baselines)",
        );
        let old: Vec<OldRun> = old.bind(before).all(self.reader()).await?;
        for OldRun { seq: run, id } in &old {
            let (mut first, mut had_samples) = (Some(0), false);
            while let Some(from) = first {
                let mut tx = self.write().await?;
                first = tx.thin_from(*run, from, &mut had_samples).await?;
                if first.is_none() {
                    tx.mark_thinned(&id.as_str().into(), had_samples).await?;
                }
                tx.commit().await?;
            }
        }
        Ok(old.len())
    }
}

impl Tx {
    /// Returns the index to go on from.
    async fn thin_from(
        &mut self,
        run: i64,
        first: i64,
        had_samples: &mut bool,
    ) -> Result<Option<i64>> {
        let rows = Sql::new(
            "SELECT idx, parts FROM measurements WHERE run = $1 AND idx >= $2 ORDER BY idx LIMIT $3",
        );
        let rows: Vec<PartsRow> = self.all(rows.bind(run).bind(first).bind(ROWS_AT_ONCE)).await?;
        let Some(&PartsRow { idx: last, .. }) = rows.last() else { return Ok(None) };
        for PartsRow { idx: index, parts } in rows {
            let mut parts: Vec<Part> = serde_json::from_str(parts.as_deref().unwrap_or("[]"))?;
            if parts.iter().any(|part| !part.samples_us.is_empty()) {
                parts.iter_mut().for_each(|part| part.samples_us.clear());
                let sql =
                    Sql::new("UPDATE measurements SET parts = $1 WHERE run = $2 AND idx = $3");
                *had_samples |=
                    self.execute(sql.bind(json(&parts)?).bind(run).bind(index)).await? > 0;
            }
        }
        let sql = Sql::new(
            "UPDATE measurements SET samples = NULL
             WHERE run = $1 AND idx BETWEEN $2 AND $3 AND samples IS NOT NULL",
        );
        *had_samples |= self.execute(sql.bind(run).bind(first).bind(last)).await? > 0;
        Ok(Some(last + 1))
    }

    async fn mark_thinned(&mut self, id: &RunId, had_samples: bool) -> Result<()> {
        let (head, mut info) = self.info(id).await?;
        info.caveats.extend(had_samples.then(|| CAVEAT.to_owned()));
        self.put_info(head, &info).await?;
        self.execute(Sql::new("UPDATE runs SET thinned = 1 WHERE seq = $1").bind(head.seq))
            .await
            .map(drop)
    }
}
