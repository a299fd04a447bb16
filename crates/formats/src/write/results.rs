//! The results of many runs as one table for analysis. Unlike a run's own CSV, it is not read back.

use std::io;
use std::sync::Arc;

use fabricbench_model::{Measurement, RunInfo, Timestamp};

use super::csv::{MOST_COLUMNS, commonest_first, headline_cells, leading_cells, text};
use crate::run_table::{HEADLINE, LEADING, column_of};

const OF_THE_RUN: [&str; 4] = ["started_at", "cluster", "run_name", "commit"];

#[derive(Clone)]
pub struct ResultTable {
    /// The commonest, which have a column each.
    labels: Arc<[String]>,
    has_other_labels: bool,
}

impl ResultTable {
    pub fn of(runs: &[RunInfo]) -> Self {
        let mut keys =
            commonest_first(runs.iter().flat_map(|run| run.tags.labels.keys()).map(String::as_str));
        let labels = keys.by_ref().take(MOST_COLUMNS).map(str::to_owned).collect();
        Self { labels, has_other_labels: keys.next().is_some() }
    }

    pub fn header(&self) -> io::Result<Vec<u8>> {
        let fixed = OF_THE_RUN.into_iter().chain(LEADING).chain(["case"]).chain(HEADLINE);
        let labels = self.labels.iter().map(|key| column_of("label.", key));
        let others = self.has_other_labels.then(|| "other_labels".to_owned());
        written([fixed.map(String::from).chain(labels).chain(others).collect()])
    }

    pub fn rows<'a>(
        &self,
        run: &RunInfo,
        results: impl Iterator<Item = &'a Measurement>,
    ) -> io::Result<Vec<u8>> {
        let known = |own: Option<&String>| own.map(|own| text(own)).unwrap_or_default();
        let before = [
            // In whole seconds, since pandas parses a column only if all its times have one form.
            run.started_at
                .map(|time| Timestamp(time.0 - time.0.rem_euclid(1000)).to_string())
                .unwrap_or_default(),
            known(run.tags.cluster.as_ref()),
            known(run.tags.name.as_ref()),
            known(run.tags.commit.as_ref()),
            text(run.id.as_str()),
            run.origin.kind.to_string(),
        ];
        let mut others = run.tags.labels.clone();
        let mut after =
            Vec::from_iter(self.labels.iter().map(|key| known(others.remove(key).as_ref())));
        after.extend(self.has_other_labels.then_some(serde_json::to_string(&others)?));
        written(results.map(|result| {
            let case = [text(&result.case.curve().to_string())];
            [&before[..], &leading_cells(result), &case, &headline_cells(result), &after].concat()
        }))
    }
}

fn written(rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<Vec<u8>> {
    let mut table = csv::Writer::from_writer(Vec::new());
    for row in rows {
        table.write_record(row)?;
    }
    table.into_inner().map_err(csv::IntoInnerError::into_error)
}
