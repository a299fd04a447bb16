//! What coordination needs to carry a run across a restart of the controller.

use std::collections::BTreeMap;
use std::io::{BufReader, BufWriter};

use base64::prelude::{BASE64_STANDARD, Engine};
use fabricbench_model::{Outcome, Plan, Run, RunId, Timestamp};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Serialize;

use crate::listing::{RunRow, SELECT_RUNS};
use crate::runs::PLAN;
use crate::sql::{Sql, json};
use crate::{Error, Result, Store, Tx};

/// A run that is queued or running.
#[derive(Debug, Clone, PartialEq)]
pub struct Unfinished {
    /// Without its measurements.
    pub run: Run,
    pub queued_at: Timestamp,
    /// Empty if none was stored.
    pub plan: Plan,
    pub progress: BTreeMap<String, serde_json::Value>,
    /// The cases that have a measurement, by index.
    pub stored: Vec<(u32, Outcome)>,
}

/// Gzipped, in base64. A plan repeats itself so much that its plain JSON would take several times
/// the memory of the plan.
fn packed(plan: &Plan) -> Result<String> {
    let mut writer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
    serde_json::to_writer(&mut writer, plan)?;
    let bytes = writer.into_inner().map_err(Into::into).and_then(GzEncoder::finish);
    Ok(BASE64_STANDARD.encode(bytes.map_err(serde_json::Error::io)?))
}

fn unpacked(text: String) -> Result<Plan> {
    let bytes = BASE64_STANDARD.decode(text).map_err(|error| Error::Internal(error.to_string()))?;
    Ok(serde_json::from_reader(BufReader::new(GzDecoder::new(&bytes[..])))?)
}

impl Tx {
    /// Keeps the plan until the run ends.
    pub async fn set_plan(&mut self, id: &RunId, plan: &Plan) -> Result<()> {
        let head = self.head(id).await?;
        self.put_document(head, PLAN, &packed(plan)?).await
    }

    /// Keeps a value under a name, in place of any earlier one, until the run ends.
    pub async fn put_progress(
        &mut self,
        id: &RunId,
        name: &str,
        value: &(impl Serialize + Sync),
    ) -> Result<()> {
        self.put_all_progress(id, &BTreeMap::from([(name.to_owned(), value)])).await
    }

    /// Like [`Self::put_progress`], with many values to a statement.
    pub async fn put_all_progress(
        &mut self,
        id: &RunId,
        values: &BTreeMap<String, impl Serialize + Sync>,
    ) -> Result<()> {
        let head = self.head(id).await?;
        if head.state.has_ended() {
            return Ok(());
        }
        let mut rows = Vec::new();
        for (name, value) in values {
            rows.push([head.seq.into(), name.as_str().into(), json(value)?.into()]);
        }
        let replace = "ON CONFLICT (run, name) DO UPDATE SET body = excluded.body";
        self.insert("INSERT INTO run_progress (run, name, body)", rows, replace).await.map(drop)
    }
}

#[derive(sqlx_macros::FromRow)]
struct ProgressRow {
    name: String,
    body: String,
}

#[derive(sqlx_macros::FromRow)]
struct OutcomeRow {
    idx: i64,
    outcome: String,
}

impl Store {
    /// In the order in which they were queued.
    pub async fn unfinished(&self) -> Result<Vec<Unfinished>> {
        let sql = Sql::new(SELECT_RUNS)
            .and("FROM runs r WHERE r.state IN ('queued', 'running') ORDER BY r.seq");
        let mut runs = Vec::new();
        for row in sql.all::<RunRow>(self.reader()).await? {
            runs.push(Unfinished {
                run: self.outline_of(&row).await?,
                queued_at: Timestamp(row.at),
                plan: self
                    .run_document(row.seq, PLAN)
                    .await?
                    .map(unpacked)
                    .transpose()?
                    .unwrap_or_default(),
                progress: self.progress(row.seq).await?,
                stored: self.outcomes(row.seq).await?,
            });
        }
        Ok(runs)
    }

    async fn progress(&self, run: i64) -> Result<BTreeMap<String, serde_json::Value>> {
        let sql = Sql::new("SELECT name, body FROM run_progress WHERE run = $1").bind(run);
        let rows: Vec<ProgressRow> = sql.all(self.reader()).await?;
        rows.into_iter().map(|row| Ok((row.name, serde_json::from_str(&row.body)?))).collect()
    }

    async fn outcomes(&self, run: i64) -> Result<Vec<(u32, Outcome)>> {
        let sql = Sql::new("SELECT idx, outcome FROM measurements WHERE run = $1 ORDER BY idx");
        let rows: Vec<OutcomeRow> = sql.bind(run).all(self.reader()).await?;
        rows.into_iter().map(|row| Ok((row.idx as u32, row.outcome.parse()?))).collect()
    }
}
