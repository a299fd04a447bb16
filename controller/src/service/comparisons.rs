//! Compares stored runs and whole clusters, for the API and the pages alike.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use fabricbench_analysis::compare::{MAX_SIDES, period};
use fabricbench_analysis::digest::Digest;
use fabricbench_analysis::hosts::Roster;
use fabricbench_analysis::scorecard::{Expected, Source, scorecard};
use fabricbench_analysis::shifts::telling_size;
use fabricbench_analysis::{self as analysis, Comparison, Matching, Scorecard, SeriesKey};
use fabricbench_diagnosis::Assessment;
use fabricbench_model::listing::RunSummary;
use fabricbench_model::text::counted;
use fabricbench_model::{Bytes, HostId, Outcome, Run, RunId, Timestamp};
use fabricbench_store::Detail;
use fabricbench_store::dashboard::Revision;
use fabricbench_web::backend::{Comparing, NO_CLUSTER, RunCurve, SURVEYED_RUNS, Scope, Side};

use super::gate::{MEASUREMENT_BYTES, MOST_MEASUREMENTS, too_many};
use super::{Error, Result, Service, blocking};

/// Up to so many measurements, a run's samples are read too. They tell how well a lone result is
/// known; in a larger run, its hosts and devices tell that.
const WITH_SAMPLES: u32 = 2_000;
const MOST_RUNS_A_SIDE: usize = 2_000;

/// The results that stand for one side. Equal values give equal comparisons.
#[derive(Clone, PartialEq)]
pub(crate) struct Chosen {
    label: String,
    cluster: Option<String>,
    runs: Vec<Share>,
    /// The cluster's agents, whose latest results count however old they are.
    members: HashSet<HostId>,
    open_findings: usize,
}

#[derive(Clone, PartialEq)]
struct Share {
    summary: RunSummary,
    revision: Revision,
    /// The series that count on all its hosts. Absent if all do.
    whole: Option<BTreeSet<String>>,
}

impl Chosen {
    pub fn measurements(&self) -> u64 {
        self.runs.iter().map(|share| u64::from(share.summary.outcomes.total())).sum()
    }

    /// Whether a result of these hosts is the cluster's, and whether they are all its agents.
    fn holds(&self, roster: &Roster, hosts: &[String]) -> (bool, bool) {
        let cluster = roster.cluster_of_group(hosts).unwrap_or(NO_CLUSTER);
        let is_in = self.cluster.as_deref().is_none_or(|own| own == cluster);
        (
            is_in,
            is_in
                && !hosts.is_empty()
                && hosts.iter().all(|name| self.members.contains(&roster.id(name))),
        )
    }
}

fn check_size(sides: &[Chosen]) -> Result<()> {
    let total: u64 = sides.iter().map(Chosen::measurements).sum();
    if total > MOST_MEASUREMENTS { Err(too_many()) } else { Ok(()) }
}

impl Share {
    fn is_whole(&self, series: &SeriesKey) -> bool {
        self.whole.as_ref().is_none_or(|whole| whole.contains(&series.key()))
    }
}

impl Service {
    /// The first run is the reference.
    pub async fn compare(&self, ids: &[RunId], across: Vec<String>) -> Result<Comparison> {
        let comparing = Comparing {
            sides: ids.iter().cloned().map(Side::Run).collect(),
            ..Comparing::default()
        };
        let chosen = self.choose(&comparing, |run| run.info.id.to_string()).await?;
        self.compare_chosen(chosen, &across).await
    }

    /// Each of `given` is a cluster's name or, if no cluster has it, several with commas between.
    pub(crate) async fn cluster_names(&self, given: &[String]) -> Result<Vec<String>> {
        let known =
            if given.is_empty() { Vec::new() } else { self.store().summed_clusters().await? };
        Ok(fabricbench_web::backend::cluster_names(given.iter().map(String::as_str), &known))
    }

    /// `label` names a side that is one run.
    pub(crate) async fn choose(
        &self,
        comparing: &Comparing,
        label: fn(&RunSummary) -> String,
    ) -> Result<Vec<Chosen>> {
        let Comparing { sides, period, across } = comparing;
        if sides.len() > MAX_SIDES || sides.len() < 1 + usize::from(across.is_empty()) {
            let sides = counted(sides.len(), "side");
            return Err(Error::bad_request(format!(
                "cannot compare {sides}: give 2 to {MAX_SIDES} runs or clusters"
            )));
        }
        if period.since.zip(period.until).is_some_and(|(since, until)| since >= until) {
            return Err(Error::bad_field("until", "the period ends before it starts"));
        }
        let mut all: Vec<Chosen> = Vec::new();
        for side in sides {
            all.push(match side {
                Side::Cluster(name) => self.choose_in(name, *period).await?,
                Side::Run(id) => {
                    let share = self.share(id, None).await?;
                    Chosen {
                        label: label(&share.summary),
                        cluster: None,
                        runs: vec![share],
                        members: HashSet::new(),
                        open_findings: 0,
                    }
                }
            });
        }
        if period.until.is_none() && all.iter().any(|own| own.cluster.is_some()) {
            let open = self.store().open_finding_records().await?;
            let clusters = || open.iter().map(|own| own.cluster.as_deref().unwrap_or(NO_CLUSTER));
            for own in &mut all {
                own.open_findings =
                    clusters().filter(|name| own.cluster.as_deref() == Some(name)).count();
            }
        }
        let labels = Vec::from_iter(all.iter().map(|own| own.label.clone()));
        for own in all.iter_mut().filter(|own| own.cluster.is_none()) {
            let id = own.runs[0].summary.info.id.as_str();
            if own.label != id && labels.iter().filter(|other| **other == own.label).count() > 1 {
                own.label = format!("{} {id}", own.label);
            }
        }
        Ok(all)
    }

    async fn share(&self, id: &RunId, whole: Option<BTreeSet<String>>) -> Result<Share> {
        Ok(Share {
            summary: self.store().summary(id).await?,
            revision: self.store().revision(id).await?,
            whole,
        })
    }

    async fn choose_in(&self, cluster: &str, period: period::Period) -> Result<Chosen> {
        let candidates = self.store().candidates_of(cluster, period).await?;
        if candidates.is_empty() {
            let when = if period == Default::default() { "yet" } else { "in that period" };
            return Err(Error::bad_request(format!(
                "the cluster `{cluster}` has no results {when}"
            )));
        }
        let current = period::current(&candidates, period);
        let is_current = |own: &period::Candidate| {
            current.get(&own.run).is_some_and(|all| all.contains(&*own.series))
        };
        let owned = |series: &HashSet<&str>| series.iter().map(|key| (*key).to_owned()).collect();
        let mut wanted: BTreeMap<RunId, BTreeSet<String>> =
            current.iter().map(|(run, series)| ((*run).clone(), owned(series))).collect();
        let mut members = HashSet::new();
        if period == Default::default() && !candidates.iter().all(is_current) {
            members.extend(self.store().members_of(cluster).await?);
            for (run, _) in self.store().latest_runs_of_members(cluster).await? {
                wanted.entry(run).or_default();
            }
        }
        for series in BTreeSet::from_iter(candidates.iter().map(|own| &own.series)) {
            for run in self.rest_of_curve(cluster, series, period).await? {
                wanted.entry(run).or_default().insert(series.clone());
            }
        }
        if wanted.len() > MOST_RUNS_A_SIDE {
            return Err(Error::bad_request(format!(
                "`{cluster}` has more than {MOST_RUNS_A_SIDE} runs to compare: choose a shorter period"
            )));
        }
        let mut runs = Vec::new();
        for (id, whole) in wanted {
            runs.push(self.share(&id, Some(whole)).await?);
        }
        Ok(Chosen {
            label: cluster.to_owned(),
            cluster: Some(cluster.to_owned()),
            runs,
            members,
            open_findings: 0,
        })
    }

    /// The earlier runs that have sizes of a series which its latest runs lack: those of the same
    /// sweep, and the latest that has its large sizes, however old.
    async fn rest_of_curve(
        &self,
        cluster: &str,
        series: &str,
        period: period::Period,
    ) -> Result<Vec<RunId>> {
        let scope = fabricbench_store::dashboard::Scope::Cluster(cluster);
        let mut runs: Vec<RunCurve> = self.store().trend(scope, series, SURVEYED_RUNS).await?;
        runs.retain(|run| {
            Some(run.at) >= period.since && period.until.is_none_or(|end| run.at < end)
        });
        let size = telling_size(runs.iter().filter_map(RunCurve::largest_size).collect());
        let full = runs.iter().position(|run| run.largest_size() >= size);
        let start = period.since.or(runs.first().map(|run| Timestamp(run.at.0 - period::SWEEP_MS)));
        let mut seen = HashSet::new();
        let adds_a_size = |(newer, run): &(usize, RunCurve)| {
            let known = seen.len();
            seen.extend(run.points.iter().map(|point| point.size));
            *newer > 0 && (Some(*newer) == full || seen.len() > known && Some(run.at) >= start)
        };
        Ok(runs.into_iter().enumerate().filter(adds_a_size).map(|(_, run)| run.run).collect())
    }

    /// It reads only digests, and so is quick at any size.
    pub(crate) async fn scorecard(&self, sides: &[Chosen]) -> Result<Scorecard> {
        check_size(sides)?;
        let read = self.read_each(sides, Self::sources).await?;
        let mut scorecard = blocking(move || {
            let sides = read.iter().map(|(label, runs)| {
                let source = |(run, digest, expected)| Source { run, digest, expected };
                (
                    label.as_str(),
                    runs.iter()
                        .map(|(run, digest, expected)| source((run, &**digest, &expected[..])))
                        .collect(),
                )
            });
            scorecard(&Vec::from_iter(sides))
        })
        .await?;
        scorecard
            .sides
            .iter_mut()
            .zip(sides)
            .for_each(|(side, own)| side.open_findings = own.open_findings);
        Ok(scorecard)
    }

    /// Each on a task of its own, since decoding rows keeps a core busy.
    async fn read_each<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        sides: &[Chosen],
        read: fn(Self, Chosen) -> F,
    ) -> Result<Vec<T>> {
        let tasks = sides.iter().map(|side| tokio::spawn(read(self.clone(), side.clone())));
        futures::future::try_join_all(tasks).await?.into_iter().collect()
    }

    async fn sources(
        self,
        side: Chosen,
    ) -> Result<(String, Vec<(Run, Arc<Digest>, Vec<Expected>)>)> {
        let mut sources = Vec::new();
        for share in &side.runs {
            let id = &share.summary.info.id;
            let (run, mut digest) = (self.store().roster(id).await?, self.digest(id).await?);
            if side.cluster.is_some() {
                let roster = Roster::of(&run);
                let (are_in, are_members): (Vec<_>, Vec<_>) =
                    digest.groups.iter().map(|hosts| side.holds(&roster, hosts)).unzip();
                if are_in.contains(&false) {
                    digest = Arc::new(digest.part(|_| false, &are_in));
                }
                if !digest.curves.iter().all(|curve| share.is_whole(&curve.name)) {
                    digest = Arc::new(digest.part(|series| share.is_whole(series), &are_members));
                }
            }
            let assessments = self.assessments(&share.summary).await?;
            sources.push((
                run,
                digest,
                assessments.iter().filter_map(Assessment::expected).collect(),
            ));
        }
        Ok((side.label, sources))
    }

    /// Case by case, and with the scorecard unless it is across a setting.
    pub(crate) async fn compare_chosen(
        &self,
        sides: Vec<Chosen>,
        across: &[String],
    ) -> Result<Comparison> {
        check_size(&sides)?;
        let scorecard = if across.is_empty() { Some(self.scorecard(&sides).await?) } else { None };
        let measurements: u64 = sides.iter().map(Chosen::measurements).sum();
        let turn = self.heavy_turn_for(Bytes(measurements * MEASUREMENT_BYTES)).await?;
        let loaded = self.read_each(&sides, Self::results).await?;
        let matching = Matching { across: across.to_vec(), catalog: self.catalog() };
        let compare = move || {
            let columns = sides
                .iter()
                .zip(&loaded)
                .map(|(side, runs)| analysis::Side::latest(&side.label, runs));
            (analysis::compare(&Vec::from_iter(columns), &matching), loaded)
        };
        let (comparison, loaded) = turn.run(compare).await?;
        // Freeing large runs takes about as long as comparing them.
        tokio::task::spawn_blocking(move || drop(loaded));
        Ok(Comparison { scorecard, ..comparison? })
    }

    async fn results(self, side: Chosen) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        for share in &side.runs {
            let is_small = share.summary.outcomes.total() <= WITH_SAMPLES;
            let detail = if is_small { Detail::Everything } else { Detail::Figures };
            let mut run = self.store().run(&share.summary.info.id, detail).await?;
            if let Some(name) = &side.cluster {
                Scope::Cluster(name.clone()).in_analysis().trim(&mut run);
                let mut results = std::mem::take(&mut run.measurements);
                let (roster, has_whole) =
                    (Roster::of(&run), share.whole.iter().any(|all| !all.is_empty()));
                results.retain(|result| {
                    let is_whole = match result.outcome {
                        Outcome::Ok => share.is_whole(&SeriesKey::of(result)),
                        _ => has_whole,
                    };
                    is_whole || side.holds(&roster, &result.placement.hosts).1
                });
                run.measurements = results;
            }
            runs.push(run);
        }
        Ok(runs)
    }
}
