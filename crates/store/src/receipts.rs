//! Idempotency keys. Each lasts as long as the run that it made.

use fabricbench_model::RunId;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::sql::{Sql, json};
use crate::{Error, Result, Tx, secret};

/// A caller's key, and the request that came with it.
#[derive(Debug, Clone)]
pub struct Receipt {
    id: String,
    request: String,
}

impl Receipt {
    pub fn new(caller: &str, key: &str, request: &impl Serialize) -> Result<Self> {
        let mut hash = Sha256::new();
        serde_json::to_writer(&mut hash, request)?;
        Ok(Self { id: secret::hash(json(&(caller, key))?), request: secret::hex(&hash.finalize()) })
    }
}

#[derive(sqlx_macros::FromRow)]
struct KeyRow {
    request: String,
    run: String,
}

impl Tx {
    /// The run that an earlier request with this key made. If none did, the key now stands for `id`.
    pub async fn claim(&mut self, receipt: &Receipt, id: &RunId) -> Result<Option<RunId>> {
        let earlier = Sql::new(
            "SELECT k.request, r.id AS run FROM idempotency_keys k JOIN runs r ON r.id = k.run_id
             WHERE k.id = $1",
        );
        match self.optional(earlier.bind(receipt.id.as_str())).await? {
            Some(KeyRow { request, run }) if request == receipt.request => Ok(Some(RunId(run))),
            Some(KeyRow { run, .. }) => Err(Error::Conflict(format!(
                "this idempotency key made run {run} from another request: give each its own key"
            ))),
            None => {
                let row = [receipt.id.as_str().into(), receipt.request.as_str().into(), id.into()];
                let replace = "ON CONFLICT (id) DO UPDATE
                               SET request = excluded.request, run_id = excluded.run_id";
                self.insert(
                    "INSERT INTO idempotency_keys (id, request, run_id)",
                    vec![row],
                    replace,
                )
                .await
                .map(|_| None)
            }
        }
    }
}
