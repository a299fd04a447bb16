//! What a tuning comes to, and the nccl.conf that holds it.

use fabricbench_model::text::counted;
use fabricbench_model::tuning::{self, Gain, Outcome, RangeGain, Tuning};
use fabricbench_model::{Flag, Verdict};

use super::confirm::Decision;
use super::{DEFAULTS, RESERVE, Stage, Tuner, race};

impl Tuner {
    /// Why the defaults could not be measured, if that ended it.
    pub fn failure(&self) -> Option<&str> {
        if let Stage::Failed(why) = &self.stage { Some(why) } else { None }
    }

    pub fn was_cancelled(&self) -> bool {
        matches!(self.stage, Stage::Cancelled)
    }

    /// `hosts` is for the file's comment.
    pub fn answer(&self, hosts: &str) -> Tuning {
        let (gain, ranges) = (self.confirmation.gain(), self.confirmation.by_range(&self.cases));
        let (outcome, summary) = self.outcome(gain);
        let [simulated, shared_gpu] =
            [Flag::Simulated, Flag::SharedGpu].map(|own| self.cases.flags.contains(&own));
        let marks = [(simulated, " (simulated)"), (shared_gpu, " (on a shared GPU)")];
        let summary =
            summary + &String::from_iter(marks.into_iter().filter(|own| own.0).map(|own| own.1));
        let notes = self.notes(outcome, &ranges);

        let tried =
            self.trials.iter().filter(|own| own.failure.is_some() || !own.scores.is_empty());
        let mut trials = Vec::from_iter(tried.map(|own| tuning::Trial {
            settings: own.settings.clone(),
            launches: own.scores.len(),
            ratio: race::gain(own, &self.trials[DEFAULTS]).map(f64::exp),
            failure: own.failure.clone(),
        }));
        let rank = |own: &tuning::Trial| own.ratio.filter(|_| own.failure.is_none()).unwrap_or(0.0);
        trials.sort_by(|a, b| rank(b).total_cmp(&rank(a)));

        let settings = self.trials[self.leader].settings.clone();
        let nccl_conf = (outcome == Outcome::Gain).then(|| {
            let comments = [format!("From fabricbench tune on {hosts}."), format!("{summary}.")];
            let each = ranges
                .iter()
                .map(|own| format!("{}, {}: {}", own.benchmark, own.sizes(), own.gain));
            let comments = comments.into_iter().chain(each).chain(notes.iter().cloned());
            // NCCL reads a line in pieces of 4,095 bytes, and takes each for a line of its own.
            let comments = comments.map(|text| {
                fabricbench_model::text::clipped(&text.replace(char::is_control, " "), 1000)
            });
            let lines = settings.iter().map(|(name, value)| format!("{name}={value}\n"));
            comments.map(|text| format!("# {text}\n")).chain(lines).collect()
        });
        Tuning {
            outcome,
            verdict: if outcome == Outcome::Undecided {
                Verdict::Inconclusive
            } else {
                Verdict::Pass
            },
            summary,
            settings,
            gain,
            ranges,
            pairs: self.confirmation.pairs(),
            nccl_conf,
            trials,
            launches: self.launches,
            simulated,
            shared_gpu,
            notes,
        }
    }

    fn outcome(&self, gain: Option<Gain>) -> (Outcome, String) {
        let leader = &self.trials[self.leader];
        let (name, gain) =
            (tuning::show(&leader.settings), gain.map(|gain| gain.to_string()).unwrap_or_default());
        let tried =
            self.trials[1..].iter().filter(|own| own.failure.is_some() || !own.scores.is_empty());
        let (tried, pairs) =
            (counted(tried.count(), "other configuration"), self.confirmation.pairs());
        let undecided = |why: String| (Outcome::Undecided, format!("Undecided: {why}"));
        let best = |why: String| match self.was_cut_short {
            true => undecided(format!("the budget ran out after {tried}, with no gain found")),
            false => (Outcome::DefaultsBest, format!("The defaults are best: {why}")),
        };
        match (&self.stage, self.confirmation.decision(), &leader.failure) {
            (Stage::Cancelled, ..) => undecided("it was cancelled".to_owned()),
            (Stage::Skipped(why) | Stage::Failed(why), ..) => undecided(why.clone()),
            (.., Some(why)) => undecided(format!("{name} won the search, and then failed: {why}")),
            _ if self.trials.len() == 1 => {
                undecided("no value that was given differs from the site's".to_owned())
            }
            _ if self.leader == DEFAULTS => {
                best(format!("of {tried}, none is 2% faster and fit for a job"))
            }
            (_, Decision::Confirmed, _) => (
                Outcome::Gain,
                format!("{name} gains {gain} over the defaults, in {pairs} pairs of fresh runs"),
            ),
            (_, Decision::NoGain, _) => {
                best(format!("{name} won the search, but gave {gain} in fresh runs"))
            }
            (_, Decision::TooNoisy, _) => undecided(format!(
                "{name} gave {gain}, and the runs differ too much to confirm that"
            )),
            (_, Decision::Open, _) => {
                undecided(format!("the budget ran out before {name} was confirmed"))
            }
        }
    }

    fn notes(&self, outcome: Outcome, ranges: &[RangeGain]) -> Vec<String> {
        let (mut notes, site) = (Vec::new(), &self.space.site);
        let mut of_site = site.clone();
        if self.cases.flags.contains(&Flag::SharedGpu) {
            // The workers set these themselves, to share the GPU.
            of_site.retain(|name, _| !["NCCL_IB_DISABLE", "NCCL_SOCKET_IFNAME"].contains(&&**name));
        }
        if !of_site.is_empty() {
            notes.push(format!(
                "The defaults include what the site sets: {}.",
                tuning::show(&of_site)
            ));
        }
        if outcome == Outcome::Gain {
            let settings = &self.trials[self.leader].settings;
            notes.extend(settings.keys().filter(|name| site.contains_key(*name)).map(|name| {
                format!("The site sets {name} too. If it is in the environment, unset it: that wins over nccl.conf.")
            }));
            notes.extend(ranges.iter().filter(|own| own.gain.high < 1.0).map(|own| {
                format!("It makes {} slower at {}: {}.", own.benchmark, own.sizes(), own.gain)
            }));
            notes.extend(settings.keys().any(|name| name.contains("NCHANNELS") || name.contains("CTAS")).then(|| {
                "Each channel takes a multiprocessor from compute, which this gain does not count.".to_owned()
            }));
        }
        if self.cases.is_incomplete {
            notes.push("The step's total is incomplete, so the gain is of the traffic that could be replayed.".to_owned());
        }
        if self.was_cut_short {
            let each = self.spent_s / self.launches.max(1) as f64;
            let whole = each * (2 * self.trials.len() + RESERVE) as f64;
            notes.push(format!(
                "The budget of {} s cut the search short. A launch takes {each:.1} s here, so give it about {:.0} min.",
                self.budget_s(),
                (whole.max(2.0 * self.budget_s() as f64) / 60.0).ceil()
            ));
        }
        notes
    }
}
