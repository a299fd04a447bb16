//! Carries a stored search through its rounds. It begins by playing the journal back, so a start
//! and a resumption after a restart are the same.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use fabricbench_analysis::hosts::Roster;
use fabricbench_analysis::tuning::Tuner;
use fabricbench_api::{ErrorCode, Launch};
use fabricbench_diagnosis::{Brief, Conclusion, Round, Search, history_filters, since_accepted};
use fabricbench_model::access::{Caller, Role};
use fabricbench_model::search::{OpenFinding, SearchRecord, SearchState};
use fabricbench_model::tracking::FindingRecord;
use fabricbench_model::tuning::{TUNING_LABEL, TuningRequest};
use fabricbench_model::{HostId, Run, RunId, RunState, Tags, Verdict, hostlist};
use fabricbench_store::{Attempt, Detail, SearchProgress};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::trouble::Trouble;
use super::{Error, Result, Service, new_run_id};
use crate::now;

const RETRY_PAUSE: Duration = Duration::from_secs(3);
const PRESENCE_PAUSE: Duration = Duration::from_millis(200);
/// Beyond the agents' timeout, how long a round waits for hosts, as after a restart.
const GRACE: Duration = Duration::from_secs(10);
/// Earlier runs of each benchmark: those of three searches.
const HISTORY_RUNS: u32 = 12;
/// Of each benchmark's earlier runs. Each takes about 1 kB.
const HISTORY_MEASUREMENTS: u32 = 50_000;

/// Is told when the first round is launched, or why it was refused.
type Started = Option<oneshot::Sender<Result<()>>>;

fn remaining(search: &Search) -> BTreeSet<String> {
    search.remaining_hosts().cloned().collect()
}

fn is_passing(error: &Error) -> bool {
    matches!(error.0.code, ErrorCode::Unavailable | ErrorCode::RateLimited)
}

impl Service {
    /// Goes on in the background, until the search ends or the controller stops.
    pub(crate) fn drive(&self, id: String, mut started: Started) {
        let service = self.clone();
        tokio::spawn(self.stopping().clone().run_until_cancelled_owned(async move {
            while let Err(error) = service.drive_to_the_end(&id, &mut started).await {
                tracing::warn!(search = id, %error, "the search will be tried again");
                drop(started.take());
                sleep(RETRY_PAUSE).await;
            }
        }));
    }

    async fn drive_to_the_end(&self, id: &str, started: &mut Started) -> Result<()> {
        let Some(SearchProgress { hosts, journal }) = self.store().search_progress(id).await?
        else {
            return Ok(());
        };
        let mut driver = Driver {
            service: self,
            record: self.search(id).await?,
            ids: hosts
                .iter()
                .filter_map(|host| Some((host.id.clone()?, host.name.clone())))
                .collect(),
            journal,
            started,
        };
        let concluded = async {
            let brief = Brief::read(&driver.record.request)?;
            if let Some(request) = driver.record.request.tuning.clone() {
                return driver.tune(&request).await;
            }
            let runs = driver.rounds(Search::new(id, hosts, brief.options.clone())).await?;
            driver.conclude(brief, runs).await
        };
        match concluded.await {
            Err(error) if !is_passing(&error) => driver.fail(error).await,
            ended => ended,
        }
    }
}

struct Driver<'a> {
    service: &'a Service,
    record: SearchRecord,
    /// With the names that the hosts had at the start.
    ids: Vec<(HostId, String)>,
    journal: Vec<Attempt>,
    started: &'a mut Started,
}

impl Driver<'_> {
    async fn rounds(&mut self, mut search: Search) -> Result<Vec<Run>> {
        for number in 0.. {
            let lost = match self.journal.get(number) {
                Some(attempt) => attempt.lost.clone(),
                None if search.runs().iter().any(|run| run.info.state == RunState::Cancelled) => {
                    self.absent(&remaining(&search))
                }
                None => self.await_hosts(&remaining(&search)).await,
            };
            search.keep_to(|name| !lost.iter().any(|lost| lost == name));
            let (turn, round) =
                (self.service.heavy_turn().await?, move || (search.next_round(), search));
            let (round, planner) = turn.run(round).await?;
            drop(turn);
            search = planner;
            let Some(round) = round else { break };
            if number == self.journal.len() {
                self.journal.push(Attempt { lost, run: new_run_id(), refused_for: Vec::new() });
                self.save().await?;
            }
            self.launch(number, &round, &remaining(&search)).await?;
            let Attempt { run, refused_for, .. } = self.journal[number].clone();
            if refused_for.is_empty() {
                search.record(self.await_round(run).await?);
            } else {
                search.keep_to(|name| !refused_for.iter().any(|lost| lost == name));
                search.replan(&round);
            }
        }
        Ok(search.into_runs())
    }

    /// Its figures compare only on the same hosts, so it cannot go on without one.
    async fn tune(&mut self, request: &TuningRequest) -> Result<()> {
        let names = Vec::from_iter(self.ids.iter().map(|(_, name)| name.clone()));
        let (mut tuner, hosts) = (Tuner::new(request), BTreeSet::from_iter(names.clone()));
        for number in 0.. {
            let Some(mut round) = tuner.next_round() else { break };
            round.spec.hosts.names.clone_from(&names);
            let labels = [(TUNING_LABEL.to_owned(), self.record.id.clone())].into();
            let tags = Tags { name: Some(round.name), labels, ..Tags::default() };
            if number == self.journal.len() {
                self.journal.push(Attempt {
                    lost: Vec::new(),
                    run: new_run_id(),
                    refused_for: Vec::new(),
                });
                self.save().await?;
            }
            self.launch(number, &Round { spec: round.spec, tags }, &hosts).await?;
            let Attempt { run, refused_for, .. } = self.journal[number].clone();
            if !refused_for.is_empty() {
                let lost = hostlist::compress(&refused_for);
                self.record.lost = refused_for;
                return Err(Error::conflict(format!(
                    "it lost {lost}, and its figures compare only on the same hosts"
                )));
            }
            tuner.record(&self.await_round(run).await?);
        }
        if let Some(why) = tuner.failure() {
            return Err(Error::conflict(format!(
                "a run with settings that should work has failed: {why}"
            )));
        }
        let conclusion = Conclusion::Tuning(Box::new(tuner.answer(&self.record.hosts)));
        let state =
            if tuner.was_cancelled() { SearchState::Cancelled } else { SearchState::Complete };
        let (verdict, summary) = (Some(conclusion.verdict()), Some(conclusion.summary()));
        self.end(SearchRecord { state, verdict, summary, ..self.record.clone() }, Some(&conclusion))
            .await
    }

    /// Those of the hosts that it still counts on which cannot take a run under their names.
    fn absent(&self, remaining: &BTreeSet<String>) -> Vec<String> {
        let online = self.service.engine().online_names(self.record.request.hosts.include_paused);

        let is_absent = |(id, name): &&(HostId, String)| {
            remaining.contains(name) && online.get(id) != Some(name)
        };
        self.ids.iter().filter(is_absent).map(|(_, name)| name.clone()).collect()
    }

    /// Returns those that did not come back.
    async fn await_hosts(&self, remaining: &BTreeSet<String>) -> Vec<String> {
        let deadline = Instant::now() + self.service.0.agent_timeout + GRACE;
        loop {
            let absent = self.absent(remaining);
            if absent.is_empty() || Instant::now() >= deadline {
                return absent;
            }
            sleep(PRESENCE_PAUSE).await;
        }
    }

    /// Leaves the attempt with either a run or the hosts that it was refused for.
    async fn launch(
        &mut self,
        number: usize,
        round: &Round,
        remaining: &BTreeSet<String>,
    ) -> Result<()> {
        let Attempt { run, refused_for, .. } = &self.journal[number];
        match self.service.store().summary(run).await {
            Err(fabricbench_store::Error::NotFound(_)) if refused_for.is_empty() => {}
            Err(fabricbench_store::Error::NotFound(_)) | Ok(_) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        if self.record.rounds.contains(run) {
            return Err(Error::conflict(format!("its round {run} was deleted")));
        }
        self.await_hosts(remaining).await;
        let (request, Round { mut spec, mut tags }) = (&self.record.request, round.clone());
        spec.hosts.include_paused = request.hosts.include_paused;
        if let Some(name) = &request.environment {
            spec.options.environments = vec![name.clone()];
        }
        spec.options.scratch.clone_from(&request.scratch);
        tags.cluster = request.cluster.clone().or(request.hosts.cluster.clone());
        let caller = Caller::new(self.record.started_by.clone(), Role::Runner);
        let launched =
            self.service.launch_as(&caller, run.clone(), Launch { spec, tags }, None).await;
        let mut absent = self.absent(remaining);
        absent.retain(|name| round.spec.hosts.names.contains(name));
        match launched {
            Err(error) if !is_passing(&error) && !absent.is_empty() => {
                self.journal[number].refused_for = absent;
                self.save().await
            }
            launched => launched.map(drop),
        }
    }

    async fn await_round(&mut self, id: RunId) -> Result<Run> {
        let service = self.service;
        if !self.record.rounds.contains(&id) {
            self.record.rounds.push(id.clone());
            self.save().await?;
        }
        drop(self.started.take());
        if let Some(name) = service.store().search_cancelled_by(&self.record.id).await? {
            service.cancel(&Caller::new(name, Role::Runner), &id).await?;
        }
        service.engine().wait(&id).await;
        let run = service.store().run(&id, Detail::Everything).await?;
        match run.info.state.has_ended() {
            true => Ok(run),
            false => Err(Error::unavailable("the controller is stopping")),
        }
    }

    async fn save(&self) -> Result<()> {
        let mut tx = self.service.store().write().await?;
        tx.advance_search(&self.record, &self.journal).await?;
        Ok(tx.commit().await?)
    }

    async fn conclude(&mut self, brief: Brief, runs: Vec<Run>) -> Result<()> {
        let is_cancelled = runs.iter().any(|run| run.info.state == RunState::Cancelled);
        let state = if is_cancelled { SearchState::Cancelled } else { SearchState::Complete };
        let lost = self.journal.iter().flat_map(|own| own.lost.iter().chain(&own.refused_for));
        let lost = Vec::from_iter(BTreeSet::from_iter(lost.cloned()));
        let open_findings = self.open_findings(&runs).await?;
        let record = SearchRecord { state, lost, open_findings, ..self.record.clone() };
        let turn = self.service.heavy_turn().await?;
        let history = match brief.order.is_some() || record.request.no_history {
            true => Vec::new(),
            false => self.history(&runs).await?,
        };
        let judged = record.clone();
        let draw = move || {
            Conclusion::draw(&brief, &judged, &Vec::from_iter(&runs), Vec::from_iter(&history))
        };
        let conclusion = turn.run(draw).await?.map_err(Error::bad_request)?;
        drop(turn);
        let (verdict, summary) = (Some(conclusion.verdict()), Some(conclusion.summary()));
        self.end(SearchRecord { verdict, summary, ..record }, Some(&conclusion)).await
    }

    /// Those that accuse one of its hosts, once its own rounds have closed what they can.
    async fn open_findings(&self, runs: &[Run]) -> Result<Vec<OpenFinding>> {
        let (store, Some(last)) = (self.service.store(), runs.last()) else {
            return Ok(Vec::new());
        };
        self.service.await_review(&store.summary(&last.info.id).await?).await?;
        let mut names = HashMap::new();
        for run in runs {
            let roster = Roster::of(run);
            names.extend(run.hosts.iter().map(|host| (roster.id(&host.name), &host.name)));
        }
        let of_host = |record: FindingRecord| {
            let counts = record.accuses_one_host() && record.simulated == last.info.is_simulated();
            let host = names.get(&record.in_hosts.first()?.id).filter(|_| counts)?.to_string();
            Some(OpenFinding { id: record.id, host, summary: record.finding.summary })
        };
        Ok(store.open_finding_records().await?.into_iter().filter_map(of_host).collect())
    }

    /// The latest complete runs of the same benchmarks, from before these, on one of their hosts.
    async fn history(&self, runs: &[Run]) -> Result<Vec<Run>> {
        let (store, mut ids) = (self.service.store(), BTreeSet::new());
        for filter in history_filters(runs) {
            let mut measurements = 0;
            for earlier in since_accepted(store.runs(&filter, None, HISTORY_RUNS).await?.items) {
                measurements += earlier.outcomes.total();
                if measurements <= HISTORY_MEASUREMENTS
                    && !self.record.rounds.contains(&earlier.info.id)
                {
                    ids.insert(earlier.info.id);
                }
            }
        }
        let mut history = Vec::new();
        for id in &ids {
            match store.run(id, Detail::Parts).await {
                Err(fabricbench_store::Error::NotFound(_)) => {}
                run => history.push(run?),
            }
        }
        Ok(history)
    }

    async fn fail(&mut self, error: Error) -> Result<()> {
        tracing::warn!(search = self.record.id, %error, "the search failed");
        let record = SearchRecord {
            state: SearchState::Failed,
            reason: Some(error.to_string()),
            verdict: Some(Verdict::Broken),
            ..self.record.clone()
        };
        self.end(record, None).await?;
        if let Some(started) = self.started.take() {
            let _ = started.send(Err(error));
        }
        Ok(())
    }

    async fn end(&self, record: SearchRecord, conclusion: Option<&Conclusion>) -> Result<()> {
        let record = SearchRecord { finished_at: Some(now()), ..record };
        let mut tx = self.service.store().write().await?;
        tx.end_search(&record, conclusion).await?;
        tx.commit().await?;
        if let Some((last, trouble)) =
            record.rounds.last().zip(Trouble::of_search(&record, conclusion))
        {
            self.service.alert(last, trouble).await;
        }
        Ok(())
    }
}
