//! A quick and suspicious reading of one rail's results. It only chooses what to test next, so a
//! healthy host that it suspects costs nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fabricbench_analysis::stats::{grouped, percentile};

/// How far below the better pairs a pair may be before it is tested again.
const SUSPICIOUS: f64 = 0.06;

#[derive(Debug, Default)]
pub struct Tally {
    /// Each pair that met, the lower position first, with the logarithm of its lowest speed.
    pairs: BTreeMap<(usize, usize), f64>,
    visits: HashMap<usize, usize>,
}

impl Tally {
    /// A test that failed has no speed.
    pub fn add(&mut self, (a, b): (usize, usize), speed: Option<f64>) {
        let speed = speed.unwrap_or(f64::MIN);
        let lowest = self.pairs.entry((a.min(b), a.max(b))).or_insert_with(|| {
            [a, b].into_iter().for_each(|host| *self.visits.entry(host).or_default() += 1);
            speed
        });
        *lowest = lowest.min(speed);
    }

    pub fn have_met(&self, a: usize, b: usize) -> bool {
        self.pairs.contains_key(&(a.min(b), a.max(b)))
    }

    pub fn partners(&self, host: usize) -> usize {
        self.visits.get(&host).copied().unwrap_or(0)
    }

    /// The hosts that are untested, or that were slow with a partner which is not slow throughout;
    /// the slowest first. `class` says which pairs are comparable, and leaves some out.
    pub fn suspects<C: std::hash::Hash + Eq + Clone>(
        &self,
        hosts: &BTreeSet<usize>,
        class: impl Fn(usize, usize) -> Option<C>,
    ) -> Vec<usize> {
        let mut deficits = Vec::new();
        for (_, pairs) in
            grouped(&self.pairs, |((a, b), _)| class(*a, *b)).iter().filter(|c| c.0.is_some())
        {
            let better = percentile(pairs.iter().map(|(_, speed)| **speed), 90).unwrap_or_default();
            deficits.extend(pairs.iter().map(|(pair, speed)| (**pair, better - **speed)));
        }
        let mut least: HashMap<usize, f64> = HashMap::new();
        for (host, deficit) in deficits.iter().flat_map(|((a, b), by)| [(*a, *by), (*b, *by)]) {
            least.entry(host).and_modify(|least| *least = least.min(deficit)).or_insert(deficit);
        }
        let always_slow = |host: usize| least.get(&host).is_none_or(|least| *least > SUSPICIOUS);
        let mut suspects: BTreeSet<usize> =
            hosts.iter().copied().filter(|h| always_slow(*h)).collect();
        for ((a, b), _) in deficits.iter().filter(|(_, deficit)| *deficit > SUSPICIOUS) {
            if !always_slow(*a) && !always_slow(*b) {
                suspects.extend([a, b].into_iter().filter(|host| hosts.contains(host)));
            }
        }
        let mut suspects = Vec::from_iter(suspects);
        let deficit = |host: &usize| least.get(host).copied().unwrap_or(f64::MAX);
        suspects.sort_by(|a, b| deficit(b).total_cmp(&deficit(a)));
        suspects
    }
}
