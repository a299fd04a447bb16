//! Values that many rows share, each kept once under a hash of its content.
//!
//! Entries are never changed or deleted. Ids have 64 bits: among a million entries, the chance that
//! any two share one is 3 in 100 million.

use std::mem::take;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fabricbench_model::{Case, Observed, Placement};
use foldhash::{HashMap, HashMapExt, HashSet};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::sql::{Arg, Sql, json, key};
use crate::{Error, Result, Store, Tx};

const MOST_KNOWN: usize = 400_000;
const IDS_A_QUERY: usize = 5000;
/// Keeps the text that joins them far below the databases' limit of a gigabyte.
const ENTRIES_A_TEXT: usize = 256;
pub(crate) const IF_NEW: &str = "ON CONFLICT DO NOTHING";

pub(crate) fn content_id(parts: &[&str]) -> i64 {
    let hash =
        parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0]));
    hash.finalize()[..8].iter().fold(0, |id, byte| id << 8 | i64::from(*byte))
}

pub(crate) fn case_id(benchmark: &str, case: &Case) -> Result<i64> {
    Ok(content_id(&["case", &json(case)?, benchmark]))
}

fn curve_id(benchmark: &str, case: &Case) -> Result<i64> {
    case_id(benchmark, &case.curve())
}

/// Ids that are certainly stored. Forgetting one costs only a redundant insert.
#[derive(Default)]
pub(crate) struct Known(Mutex<HashSet<i64>>);

impl Known {
    fn lock(&self) -> MutexGuard<'_, HashSet<i64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn learn(&self, committed: &Pending) {
        let mut known = self.lock();
        if known.len() + committed.ids.len() > MOST_KNOWN {
            known.clear();
        }
        known.extend(committed.ids.iter().take(MOST_KNOWN));
    }
}

/// The entries that a transaction has met for the first time.
#[derive(Default)]
pub(crate) struct Pending {
    ids: HashSet<i64>,
    /// Spares encoding and hashing what many rows repeat.
    recent_cases: HashMap<Case, (String, i64)>,
    recent_observed: HashMap<Observed, i64>,
    documents: Vec<[Arg; 2]>,
    cases: Vec<[Arg; 5]>,
    placements: Vec<[Arg; 2]>,
    placement_hosts: Vec<[Arg; 2]>,
}

impl Tx {
    fn is_new(&mut self, id: i64) -> bool {
        !self.store.0.known.lock().contains(&id) && self.entries.ids.insert(id)
    }

    pub(crate) fn document(&mut self, value: &impl Serialize) -> Result<i64> {
        let body = json(value)?;
        let id = content_id(&["document", &body]);
        if self.is_new(id) {
            self.entries.documents.push([id.into(), body.into()]);
        }
        Ok(id)
    }

    pub(crate) fn observed(&mut self, observed: &Observed) -> Result<i64> {
        if let Some(id) = self.entries.recent_observed.get(observed) {
            return Ok(*id);
        }
        let id = self.document(observed)?;
        self.entries.recent_observed.insert(observed.clone(), id);
        Ok(id)
    }

    pub(crate) fn case(&mut self, benchmark: &str, case: &Case) -> Result<i64> {
        if let Some((_, id)) =
            self.entries.recent_cases.get(case).filter(|(own, _)| own == benchmark)
        {
            return Ok(*id);
        }
        let id = case_id(benchmark, case)?;
        self.entries.recent_cases.insert(case.clone(), (benchmark.to_owned(), id));
        if self.is_new(id) {
            self.entries.cases.push([
                id.into(),
                key(benchmark).into(),
                curve_id(benchmark, case)?.into(),
                case.size().and_then(|size| i64::try_from(size.0).ok()).into(),
                json(case)?.into(),
            ]);
        }
        Ok(id)
    }

    pub(crate) fn placement(&mut self, placement: &Placement) -> Result<i64> {
        let body = json(placement)?;
        let id = content_id(&["placement", &body]);
        if self.is_new(id) {
            self.entries.placements.push([id.into(), body.into()]);
            let hosts = placement.hosts.iter().map(|host| [key(host).into(), id.into()]);
            self.entries.placement_hosts.extend(hosts);
        }
        Ok(id)
    }

    pub(crate) async fn flush_entries(&mut self) -> Result<()> {
        let Pending { documents, cases, placements, placement_hosts, .. } = &mut self.entries;
        let (documents, cases) = (take(documents), take(cases));
        let (placements, placement_hosts) = (take(placements), take(placement_hosts));
        self.insert("INSERT INTO documents (id, body)", documents, IF_NEW).await?;
        self.insert("INSERT INTO cases (id, benchmark, curve_id, size_bytes, body)", cases, IF_NEW)
            .await?;
        self.insert("INSERT INTO placements (id, body)", placements, IF_NEW).await?;
        self.insert("INSERT INTO placement_hosts (host, placement_id)", placement_hosts, IF_NEW)
            .await
            .map(drop)
    }
}

/// Entries that were read, by id.
pub(crate) struct Entries<T>(HashMap<i64, T>);

impl<T> Entries<T> {
    pub fn get(&self, id: i64) -> Result<&T> {
        self.0.get(&id).ok_or_else(|| Error::Internal(format!("dictionary entry {id} is missing")))
    }
}

#[derive(sqlx_macros::FromRow)]
pub(crate) struct CaseRow {
    pub id: i64,
    pub benchmark: String,
    pub body: String,
}

/// Each id once.
pub(crate) fn distinct(ids: impl IntoIterator<Item = i64>) -> Vec<i64> {
    ids.into_iter().collect::<HashSet<_>>().into_iter().collect()
}

impl Store {
    /// Reads from `documents` or `placements`.
    pub(crate) async fn entries<T: DeserializeOwned>(
        &self,
        table: &'static str,
        ids: Vec<i64>,
    ) -> Result<Entries<T>> {
        let mut entries = HashMap::with_capacity(ids.len());
        for ids in ids.chunks(ENTRIES_A_TEXT) {
            // As one text, since a row costs the driver more than its JSON costs to read.
            let joined = "string_agg('[' || id || ',' || body || ']', '')";
            let sql = Sql::new(format!("SELECT COALESCE({joined}, '') FROM {table} WHERE id"));
            for text in sql.among(ids).column::<String>(self.reader()).await? {
                for entry in serde_json::Deserializer::from_str(&text).into_iter() {
                    let (id, value) = entry?;
                    entries.insert(id, value);
                }
            }
        }
        Ok(Entries(entries))
    }

    /// Each case with its benchmark.
    pub(crate) async fn cases(&self, ids: Vec<i64>) -> Result<Entries<(String, Case)>> {
        let mut entries = HashMap::new();
        for ids in ids.chunks(IDS_A_QUERY) {
            let sql = Sql::new("SELECT id, benchmark, body FROM cases WHERE id").among(ids);
            for CaseRow { id, benchmark, body } in sql.all(self.reader()).await? {
                entries.insert(id, (benchmark, serde_json::from_str(&body)?));
            }
        }
        Ok(Entries(entries))
    }
}
